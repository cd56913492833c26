#include "analysis/diff_changes.h"

#include <math.h>
#include <string.h>

#include "base/array.h"
#include "symbols/interrupts.h"

/* The chance of flagging anything at all when nothing changed. */
#define FALSE_ALARM 0.01
/* Runs of one program differ at least so much in a function's odds, however long they are. */
#define LEAST_DRIFT 0.02
/*
 * And in its share, by this part of it, within these bounds. Code that waits for memory runs at a
 * speed that its process's layout and the neighbours decide, which nothing within one run shows.
 */
#define JITTER 0.1
#define LEAST_JITTER 0.001
#define MOST_JITTER 0.0025
/* Of the share of interrupts, which others cause, and which they take from every function. */
#define INTERRUPT_JITTER 0.01
/* Tests that come this close to the best explain the data equally well. */
#define NEAR_TIE 0.85
/* What nearly everything runs under changes its share only by changing its name. */
#define MOST_WITH_CALLEES 0.9
/* Of a squared standard normal. */
#define MEDIAN_SQUARE 0.455
/* What a value is worth to a variance that is estimated by a median. */
#define MEDIAN_EFFICIENCY 0.37
/* Scatter counts as drift once it is this many standard deviations above what sampling gives. */
#define DRIFT_DEVIATIONS 2
/* Drift has heavy tails, like Student's t with this freedom: layout hits a few functions hard. */
#define DRIFT_FREEDOM 3

enum {
    LEAST_SAMPLES = 10,  /* on both sides together, for a test */
    DRIFT_SAMPLES = 100, /* on each side, to tell of drift */
    DRIFT_FUNCTIONS = 8,
    MOST_FLAGGED = 200,
};

/* Each function has two: one of its own time and, after it, one with its callees. */
struct test {
    double ns[SIDES];
    double left_ns[SIDES];    /* in the stacks that no flagged function accounts for */
    double dispersion[SIDES]; /* its variance between batches, over that of independent samples */
    double in_interrupts;     /* the part of its time */
    double z;
    double alpha; /* its part of FALSE_ALARM */
    uint32_t depth;
    bool eligible, flagged;
};

struct study {
    const struct diff *diff;
    uint32_t node_count, test_count;
    struct node {
        uint32_t parent, name;
        bool function, outermost; /* of the frames of its name on the stack */
        bool in_interrupt, explained;
    } * nodes;
    struct test *tests;
    double *own_ns, *sums; /* scratch, by node and by test */
    double left_ns[SIDES], batches[SIDES];
    double drift; /* a variance of log odds */
};

const char *verdict_name(enum verdict verdict)
{
    return (const char *[]){"costlier", "cheaper", "noise"}[verdict];
}

static void describe_nodes(struct study *study)
{
    const struct call_tree *tree = study->diff->tree;
    for (uint32_t number = 1; number <= study->node_count; number++) {
        struct node *node = &study->nodes[number];
        *node = (struct node){call_tree_parent(tree, number), call_tree_node_name(tree, number),
                              .outermost = true};
        const char *text = call_tree_text(tree, node->name);
        node->function =
            node->parent && !g_str_equal(text, "[truncated]") && !g_str_equal(text, "[missed]");
        node->in_interrupt = study->nodes[node->parent].in_interrupt ||
                             (is_interrupt_entry(text) && g_str_has_suffix(text, "_[k]"));
        uint32_t depth = 0;
        for (const struct node *up = &study->nodes[node->parent]; node->outermost && up->parent;
             up = &study->nodes[up->parent], depth++)
            node->outermost = up->name != node->name;
        struct test *total = &study->tests[2 * (size_t)node->name + 1];
        total->depth = MAX(total->depth, depth);
    }
}

/* Sets sums from some weights, without the explained stacks, and returns the time in all. */
static double sum_up(struct study *study, const struct diff_weight *weights, size_t count)
{
    double *ns = memset(study->own_ns, 0, (study->node_count + 1) * sizeof(*ns));
    memset(study->sums, 0, study->test_count * sizeof(*study->sums));
    for (size_t i = 0; i < count; i++) {
        const struct node *node = &study->nodes[weights[i].node];
        double weight = node->explained ? 0 : (double)weights[i].ns;
        ns[weights[i].node] += weight;
        study->sums[2 * (size_t)node->name] += node->function ? weight : 0;
    }
    for (uint32_t number = study->node_count; number; number--) {
        const struct node *node = &study->nodes[number];
        ns[node->parent] += ns[number];
        if (node->function && node->outermost)
            study->sums[2 * (size_t)node->name + 1] += ns[number];
    }
    return ns[0];
}

static void sum_what_is_left(struct study *study)
{
    for (enum side side = 0; side < SIDES; side++) {
        const GArray *weights = study->diff->sides[side].weights;
        study->left_ns[side] =
            sum_up(study, &g_array_index(weights, struct diff_weight, 0), weights->len);
        for (uint32_t i = 0; i < study->test_count; i++)
            study->tests[i].left_ns[side] = study->sums[i];
    }
}

/* Interrupts hit whoever has the CPU, so they say nothing about some of a host's threads. */
static void measure_times(struct study *study)
{
    struct test *end = study->tests + study->test_count;
    sum_what_is_left(study);
    for (struct test *test = study->tests; test < end; test++)
        memcpy(test->ns, test->left_ns, sizeof(test->ns));
    for (uint32_t number = 1; number <= study->node_count; number++)
        study->nodes[number].explained = study->nodes[number].in_interrupt;
    sum_what_is_left(study);
    for (struct test *test = study->tests; test < end; test++)
        test->in_interrupts =
            1 - (test->left_ns[0] + test->left_ns[1]) / MAX(test->ns[0] + test->ns[1], 1);
    if (study->diff->of_some_threads)
        return;
    for (uint32_t number = 1; number <= study->node_count; number++)
        study->nodes[number].explained = false;
    sum_what_is_left(study);
}

static double samples_in(const struct study *study, enum side side, double ns)
{
    return ns * (double)study->diff->sides[side].samples /
           (double)study->diff->sides[side].total_ns;
}

/* Real samples come in bursts and phases, which shows as scatter between the batches. */
static void measure_dispersion(struct study *study, enum side side)
{
    const GArray *all = study->diff->sides[side].weights;
    const struct diff_weight *weights = &g_array_index(all, struct diff_weight, 0);
    for (size_t first = 0, end = 0; first < all->len; first = end) {
        while (end < all->len && weights[end].batch == weights[first].batch)
            end++;
        double batch_ns = sum_up(study, weights + first, end - first);
        if (batch_ns == 0)
            continue;
        study->batches[side]++;
        for (uint32_t i = 0; i < study->test_count; i++) {
            double share = study->tests[i].left_ns[side] / study->left_ns[side];
            double off = study->sums[i] / batch_ns - share;
            if (share > 0 && share < 1)
                study->tests[i].dispersion[side] +=
                    samples_in(study, side, batch_ns) * off * off / (share * (1 - share));
        }
    }
    for (uint32_t i = 0; i < study->test_count; i++)
        study->tests[i].dispersion[side] /= MAX(study->batches[side] - 1, 1);
}

static int compare_doubles(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(GArray *values)
{
    g_autoptr(GArray) sorted = g_array_copy(values);
    g_array_sort(sorted, compare_doubles);
    return g_array_index(sorted, double, (values->len - 1) / 2);
}

/* No batch shows what differs between whole runs, but the scatter of most functions does. */
static void measure_drift(struct study *study)
{
    g_autoptr(GArray) ratios = array_of(double);
    g_autoptr(GArray) variances = array_of(double);
    for (uint32_t i = 0; i < study->test_count; i += 2) {
        double base = samples_in(study, SIDE_BASE, study->tests[i].left_ns[SIDE_BASE]);
        double current = samples_in(study, SIDE_CURRENT, study->tests[i].left_ns[SIDE_CURRENT]);
        if (MIN(base, current) >= DRIFT_SAMPLES) {
            g_array_append_vals(ratios, &(double){log(current / base)}, 1);
            g_array_append_vals(variances, &(double){1 / base + 1 / current}, 1);
        }
    }
    if (ratios->len < DRIFT_FUNCTIONS)
        return;
    double middle = median(ratios);
    for (unsigned i = 0; i < ratios->len; i++) {
        double off = g_array_index(ratios, double, i) - middle,
               *variance = &g_array_index(variances, double, i);
        g_array_index(ratios, double, i) = off * off / MEDIAN_SQUARE / *variance;
        *variance = off * off / MEDIAN_SQUARE - *variance;
    }
    if (median(ratios) > 1 + DRIFT_DEVIATIONS * sqrt(2 / (MEDIAN_EFFICIENCY * ratios->len)))
        study->drift = MAX(median(variances), 0);
}

static double surprise(double seen, double expected)
{
    return seen > 0 && expected > 0 ? 2 * seen * log(seen / expected) : 0;
}

/* A likelihood-ratio test of equal shares, which holds at small counts, scaled for real noise. */
static double z_of(const struct study *study, const struct test *test)
{
    double part[SIDES], all[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        part[side] = samples_in(study, side, test->left_ns[side]);
        all[side] = samples_in(study, side, study->left_ns[side]);
    }
    if (all[0] < 1 || all[1] < 1)
        return 0;
    double pooled = (part[0] + part[1]) / (all[0] + all[1]);
    double deviance = 0, sampling = 0, scatter = 0, uncertainty = 0;
    for (enum side side = 0; side < SIDES; side++) {
        deviance += surprise(part[side], all[side] * pooled) +
                    surprise(all[side] - part[side], all[side] * (1 - pooled));
        /* A side that lacks the function says nothing of how it scatters. */
        double measured = test->dispersion[test->ns[side] > 0 ? side : !side] / all[side];
        sampling += 1 / all[side];
        scatter += measured;
        uncertainty += measured * measured / MAX(study->batches[side] - 1, 1);
    }
    double binomial = MAX(pooled * (1 - pooled), 1e-12);
    double drift = study->drift * binomial;
    uncertainty += drift * drift / DRIFT_FREEDOM;
    double jitter = CLAMP(JITTER * pooled, LEAST_JITTER, MOST_JITTER);
    if (!study->diff->of_some_threads)
        jitter = MAX(jitter, INTERRUPT_JITTER * fabs(test->in_interrupts - pooled));
    double least = MAX(LEAST_DRIFT * LEAST_DRIFT * binomial, jitter * jitter / binomial);
    double variance = MAX(scatter, sampling) + MAX(drift, least);
    double t_squared = MAX(deviance, 0) * sampling / variance;
    /* The scatter is itself an estimate: Welch's degrees of freedom, and from t to normal. */
    double freedom = variance * variance / MAX(uncertainty, 1e-6 * variance * variance);
    return copysign(sqrt(freedom * log1p(t_squared / freedom)),
                    part[1] / all[1] - part[0] / all[0]);
}

/* Bonferroni's correction: half of the risk is dealt out evenly, and half by size. */
static void choose_tests(struct study *study)
{
    double count = 0, all_samples = 0;
    for (uint32_t i = 0; i < study->test_count; i++) {
        struct test *test = &study->tests[i];
        double samples = 0, share = 0;
        for (enum side side = 0; side < SIDES; side++) {
            samples += samples_in(study, side, test->left_ns[side]);
            share = MAX(share, test->left_ns[side] / MAX(study->left_ns[side], 1));
        }
        bool adds_something =
            i % 2 == 0 || (share < MOST_WITH_CALLEES && (test->left_ns[0] > test[-1].left_ns[0] ||
                                                         test->left_ns[1] > test[-1].left_ns[1]));
        test->eligible = samples >= LEAST_SAMPLES && adds_something;
        test->z = z_of(study, test);
        test->alpha = test->eligible ? samples : 0;
        all_samples += test->alpha;
        count += test->eligible;
    }
    for (struct test *test = study->tests; test < study->tests + study->test_count; test++)
        if (test->eligible)
            test->alpha = FALSE_ALARM / 2 * (1 / count + test->alpha / all_samples);
}

/* Of two that explain the same: a rise before a fall, and then the narrower. */
static bool explains_better(const struct study *study, const struct test *a, const struct test *b)
{
    if ((a->z > 0) != (b->z > 0))
        return a->z > 0;
    double narrower = (b->left_ns[0] + b->left_ns[1]) - (a->left_ns[0] + a->left_ns[1]);
    if (narrower != 0)
        return narrower > 0;
    bool a_is_own = (a - study->tests) % 2 == 0, b_is_own = (b - study->tests) % 2 == 0;
    return a_is_own != b_is_own ? a_is_own : a->depth > b->depth;
}

static struct test *best_finding(struct study *study)
{
    double highest = 0;
    for (struct test *test = study->tests; test < study->tests + study->test_count; test++) {
        if (test->eligible) {
            test->z = z_of(study, test);
            highest = MAX(highest, fabs(test->z));
        }
    }
    struct test *best = NULL;
    for (struct test *test = study->tests; test < study->tests + study->test_count; test++)
        if (test->eligible && fabs(test->z) >= NEAR_TIE * highest &&
            erfc(fabs(test->z) / M_SQRT2) < test->alpha &&
            (!best || explains_better(study, test, best)))
            best = test;
    return best;
}

/* One function's change shifts the shares of all others, so those are judged without it. */
static void set_aside(struct study *study, struct test *test)
{
    uint32_t name = (test - study->tests) / 2;
    bool with_callees = (test - study->tests) % 2;
    test->flagged = true;
    study->tests[2 * (size_t)name].eligible = study->tests[2 * (size_t)name + 1].eligible = false;
    g_autofree bool *below = g_new0(bool, study->node_count + 1);
    for (uint32_t number = 1; number <= study->node_count; number++) {
        struct node *node = &study->nodes[number];
        below[number] =
            (node->function && node->name == name) || (with_callees && below[node->parent]);
        node->explained |= below[number];
    }
    sum_what_is_left(study);
}

static int compare_changes(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (a->verdict != b->verdict)
        return (int)a->verdict - (int)b->verdict;
    if (a->untested != b->untested)
        return a->untested - b->untested;
    double rises[] = {a->share[SIDE_CURRENT] - a->share[SIDE_BASE],
                      b->share[SIDE_CURRENT] - b->share[SIDE_BASE]};
    int order = compare_doubles(&rises[1], &rises[0]);
    return (a->verdict == VERDICT_CHEAPER ? -order : order) ?: strcmp(a->name, b->name);
}

static GArray *list_changes(const struct study *study)
{
    GArray *changes = array_of(struct change);
    for (uint32_t name = 1; name < study->test_count / 2; name++) {
        const struct test *own = &study->tests[2 * (size_t)name];
        const struct test *test = own[1].flagged ? &own[1] : own;
        struct change change = {call_tree_text(study->diff->tree, name), VERDICT_NOISE, test != own,
                                .z = test->z};
        change.untested = study->diff->of_some_threads && test->in_interrupts > 0.5;
        if (test->flagged)
            change.verdict = test->z > 0 ? VERDICT_COSTLIER : VERDICT_CHEAPER;
        for (enum side side = 0; side < SIDES; side++) {
            change.ns[side] = (uint64_t)test->ns[side];
            change.share[side] = test->ns[side] / (double)study->diff->sides[side].total_ns;
            change.rate[side] = diff_rate(&study->diff->sides[side], change.ns[side]);
        }
        if (change.ns[SIDE_BASE] || change.ns[SIDE_CURRENT])
            g_array_append_val(changes, change);
    }
    g_array_sort(changes, compare_changes);
    return changes;
}

GArray *diff_changes(const struct diff *diff)
{
    struct study study = {diff, call_tree_node_count(diff->tree),
                          .test_count = 2 * (call_tree_name_count(diff->tree) + 1)};
    g_autofree struct node *nodes = study.nodes = g_new0(struct node, study.node_count + 1);
    g_autofree struct test *tests = study.tests = g_new0(struct test, study.test_count);
    g_autofree double *own_ns = study.own_ns = g_new(double, study.node_count + 1);
    g_autofree double *sums = study.sums = g_new(double, study.test_count);
    describe_nodes(&study);
    measure_times(&study);
    for (enum side side = 0; side < SIDES; side++)
        measure_dispersion(&study, side);
    measure_drift(&study);

    choose_tests(&study);
    struct test *finding;
    for (int flagged = 0; flagged < MOST_FLAGGED && (finding = best_finding(&study)); flagged++)
        set_aside(&study, finding);
    return list_changes(&study);
}
