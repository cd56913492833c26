#include "analysis/lanes.h"

#include "analysis/activities.h"
#include "analysis/labels.h"
#include "base/amounts.h"
#include "base/array.h"

enum {
    SPANS_MOST = 500000
};

struct cpu {
    uint32_t row;
    bool busy;
    uint32_t thread; /* a definition */
    uint64_t since_ns;
};

struct thread {
    uint32_t definition; /* 0 until it has an event */
    enum lane_state state;
    uint64_t since_ns;
};

struct pass {
    struct lanes *lanes;
    const struct view *view;
    GArray *traced;       /* struct rec_traced */
    unsigned next_traced; /* the one that events are in */
    GArray *cpus;         /* by the kernel's number */
    uint32_t *identities;
    struct thread *threads; /* by identity */
};

enum lane_state lane_state_of(enum rec_state state)
{
    if (state == REC_SLEEPING || state == REC_UNINTERRUPTIBLE)
        return LANE_BLOCKED;
    if (state == REC_WAITING)
        return LANE_WAITING;
    return state == REC_RUNNING ? LANE_RUNNING : LANE_UNKNOWN;
}

struct lanes *lanes_new(void)
{
    struct lanes *lanes = g_new(struct lanes, 1);
    *lanes = (struct lanes){spans_new(SPANS_MOST),       spans_new(SPANS_MOST),
                            spans_new(SPANS_MOST),       array_of(struct range),
                            intern_new(INTERN_ANY_SIZE), g_ptr_array_new(),
                            task_table_new(TASK_THREAD)};
    return lanes;
}

void lanes_free(struct lanes *lanes)
{
    spans_clear(&lanes->cpus);
    spans_clear(&lanes->threads);
    spans_clear(&lanes->wakeups);
    g_array_unref(lanes->traced);
    intern_free(lanes->cpu_names);
    g_ptr_array_unref(lanes->tasks);
    task_table_free(lanes->table);
    g_free(lanes);
}

static uint32_t task_number(struct pass *pass, uint32_t thread, uint64_t time_ns)
{
    if (!thread)
        return 0;
    const struct task *task = task_table_see(pass->lanes->table, thread, time_ns);
    if (task->number >= pass->lanes->tasks->len)
        g_ptr_array_set_size(pass->lanes->tasks, (int)task->number + 1);
    pass->lanes->tasks->pdata[task->number] = (void *)task;
    return task->number;
}

static struct cpu *cpu_of(struct pass *pass, uint32_t number)
{
    if (number >= pass->cpus->len)
        g_array_set_size(pass->cpus, number + 1);
    struct cpu *cpu = &g_array_index(pass->cpus, struct cpu, number);
    if (!cpu->row) {
        g_autofree char *name = g_strdup_printf(
            "%s CPU %u", label_name(recording_header(pass->view->recording)->host), number);
        cpu->row = intern_add_sized(pass->lanes->cpu_names, name, strlen(name) + 1);
    }
    return cpu;
}

/* A span on the recording's clock. */
struct stretch {
    uint64_t start_ns, end_ns, amount;
    uint32_t row, what;
};

/* Adds the part that lies both between two times and in the view. */
static void add_part(struct pass *pass, struct spans *spans, struct stretch whole,
                     uint64_t since_ns, uint64_t until_ns)
{
    since_ns = MAX(since_ns, MAX(whole.start_ns, pass->view->since_ns));
    until_ns = MIN(until_ns, MIN(whole.end_ns, pass->view->until_ns));
    if (since_ns < until_ns)
        spans_add(spans, (struct span){view_wall_clock(pass->view, since_ns), until_ns - since_ns,
                                       share_of(whole.amount, until_ns - since_ns,
                                                whole.end_ns - whole.start_ns),
                                       whole.row, whole.what});
}

static void add_untraced(struct pass *pass, struct spans *spans, struct stretch whole)
{
    uint64_t since_ns = 0;
    array_each (struct rec_traced, traced, pass->traced) {
        add_part(pass, spans, whole, since_ns, traced->start_ns);
        since_ns = MAX(since_ns, traced->end_ns);
    }
    add_part(pass, spans, whole, since_ns, UINT64_MAX);
}

static void on_activity(void *context, const struct rec_activity *part)
{
    struct pass *pass = context;
    uint32_t row = task_number(pass, part->thread, part->start_ns);
    const uint64_t amounts[] = {part->run_ns, part->wait_ns, part->blocked_ns};
    for (enum lane_state state = 0; state < LANE_UNKNOWN; state++)
        add_untraced(pass, &pass->lanes->threads,
                     (struct stretch){part->start_ns, part->end_ns, amounts[state], row, state});
}

static void on_cpu_activity(void *context, const struct rec_cpu_activity *activity)
{
    struct pass *pass = context;
    add_untraced(pass, &pass->lanes->cpus,
                 (struct stretch){activity->start_ns, activity->end_ns,
                                  activity->busy_ns + activity->outside_ns,
                                  cpu_of(pass, activity->cpu)->row, 0});
}

/* The instant of a wakeup. */
static struct stretch wakeup(struct pass *pass, uint64_t time_ns, uint32_t thread, uint32_t waker)
{
    return (struct stretch){time_ns, time_ns + 1, 1, task_number(pass, thread, time_ns),
                            task_number(pass, waker, time_ns)};
}

static void on_block(void *context, const struct rec_block *block)
{
    struct pass *pass = context;
    if (block->waker != REC_WAKER_UNKNOWN && view_has_thread(pass->view, block->thread))
        add_untraced(pass, &pass->lanes->wakeups,
                     wakeup(pass, block->end_ns, block->thread, block->waker_thread));
}

static void add_traced(struct pass *pass, struct spans *spans, struct stretch whole)
{
    const struct rec_traced *traced =
        &g_array_index(pass->traced, struct rec_traced, pass->next_traced);
    add_part(pass, spans, whole, traced->start_ns, traced->end_ns);
}

static void enter_state(struct pass *pass, uint32_t definition, enum lane_state state,
                        uint64_t time_ns)
{
    if (!definition)
        return;
    struct thread *thread = &pass->threads[pass->identities[definition]];
    if (thread->definition && thread->state != LANE_UNKNOWN &&
        view_has_thread(pass->view, definition))
        add_traced(pass, &pass->lanes->threads,
                   (struct stretch){thread->since_ns, time_ns, time_ns - thread->since_ns,
                                    task_number(pass, definition, time_ns), thread->state});
    *thread = (struct thread){definition, state, time_ns};
}

static void leave_cpu(struct pass *pass, struct cpu *cpu, enum lane_state state, uint64_t time_ns)
{
    if (cpu->busy)
        add_traced(pass, &pass->lanes->cpus,
                   (struct stretch){cpu->since_ns, time_ns, time_ns - cpu->since_ns, cpu->row,
                                    task_number(pass, cpu->thread, time_ns)});
    enter_state(pass, cpu->thread, state, time_ns);
    *cpu = (struct cpu){.row = cpu->row};
}

static void end_traced(struct pass *pass)
{
    const struct rec_traced *traced =
        &g_array_index(pass->traced, struct rec_traced, pass->next_traced);
    array_each (struct cpu, cpu, pass->cpus)
        leave_cpu(pass, cpu, LANE_UNKNOWN, traced->end_ns);
    for (uint32_t i = 1; i <= recording_thread_count(pass->view->recording); i++)
        enter_state(pass, pass->threads[i].definition, LANE_UNKNOWN, traced->end_ns);
    struct range range = {view_wall_clock(pass->view, MAX(traced->start_ns, pass->view->since_ns)),
                          view_wall_clock(pass->view, MIN(traced->end_ns, pass->view->until_ns))};
    if (range.since_ns < range.until_ns)
        g_array_append_val(pass->lanes->traced, range);
    pass->next_traced++;
}

static void on_waking(struct pass *pass, const struct rec_event *event, const struct cpu *cpu)
{
    struct thread *thread = &pass->threads[pass->identities[event->thread]];
    if (!thread->definition)
        *thread = (struct thread){event->thread,
                                  event->kind == REC_EVENT_NEW ? LANE_UNKNOWN : LANE_BLOCKED, 0};
    /* A waking can come before its sleeper has left the CPU. */
    if (thread->state != LANE_RUNNING)
        enter_state(pass, event->thread, LANE_WAITING, event->time_ns);
    if (view_has_thread(pass->view, event->thread))
        add_traced(pass, &pass->lanes->wakeups,
                   wakeup(pass, event->time_ns, event->thread, cpu->thread));
}

static void on_event(void *context, const struct rec_event *event)
{
    struct pass *pass = context;
    while (pass->next_traced < pass->traced->len &&
           event->time_ns >=
               g_array_index(pass->traced, struct rec_traced, pass->next_traced).end_ns)
        end_traced(pass);
    if (pass->next_traced == pass->traced->len || event->kind == REC_EVENT_MIGRATE)
        return;
    struct cpu *cpu = cpu_of(pass, event->cpu);
    if (event->kind == REC_EVENT_WAKING || event->kind == REC_EVENT_NEW) {
        if (event->thread)
            on_waking(pass, event, cpu);
        return;
    }
    leave_cpu(pass, cpu,
              event->kind == REC_EVENT_SWITCH ? lane_state_of(event->left_in) : LANE_UNKNOWN,
              event->time_ns);
    if (event->kind == REC_EVENT_GAP)
        return;
    *cpu = (struct cpu){cpu->row, event->thread || event->outside, event->thread, event->time_ns};
    enter_state(pass, event->thread, LANE_RUNNING, event->time_ns);
}

void lanes_add(struct lanes *lanes, const struct view *view)
{
    g_autoptr(GArray) traced = view_traced(view);
    g_autoptr(GArray) cpus = g_array_new(false, true, sizeof(struct cpu));
    struct pass pass = {lanes, view, traced, .cpus = cpus};
    g_autofree uint32_t *identities = pass.identities = view_thread_identities(view);
    g_autofree struct thread *threads = pass.threads =
        g_new0(struct thread, recording_thread_count(view->recording) + 1);
    const struct rec_header *header = recording_header(view->recording);
    for (uint32_t i = 0; i < header->cpu_count; i++)
        cpu_of(&pass, header->cpus[i].cpu);

    task_table_begin(lanes->table, view);
    view_visit_activities(view, on_activity, &pass);
    recording_visit(view->recording,
                    &(struct rec_visitor){
                        .cpu_activity = on_cpu_activity, .block = on_block, .event = on_event},
                    &pass);
    while (pass.next_traced < traced->len)
        end_traced(&pass);
}

void lanes_finish(struct lanes *lanes)
{
    spans_finish(&lanes->cpus);
    spans_finish(&lanes->threads);
    spans_finish(&lanes->wakeups);
}
