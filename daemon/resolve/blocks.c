#include "resolve/blocks.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"
#include "resolve/kernel_roles.h"
#include "resolve/sleeper_copy.h"
#include "sched_events.h"

/*
 * Reading the stacks of threads that are still blocked holds up a query, and everything else. The
 * longest blocked come first; those that are left out are read another time, or when they return.
 */
#define OLD_SLEEPER_NS NS_PER_S
#define COPYING_TIME_NS (500 * NS_PER_MS)

enum {
    MOST_YOUNG_SLEEPERS = 128
};

struct waking {
    uint64_t time_ns;
    uint64_t window_start_ns; /* of the recording that the stack's number is in */
    enum rec_waker kind;
    struct task_info task;
    uint32_t stack;
    bool truncated;
};

struct ongoing_block {
    uint64_t written_until_ns;
    uint64_t copied_ns;
    struct sample_record *sample; /* with the whole stack, and no room beyond it */
};

struct blocks {
    /* Both by the blocked thread's tid. */
    GHashTable *wakings, *ongoing;
    uint64_t pruned_ns;
    struct kernel_roles roles;
};

static void ongoing_free(void *data)
{
    g_free(((struct ongoing_block *)data)->sample);
    g_free(data);
}

struct blocks *blocks_new(void)
{
    struct blocks *blocks = g_new0(struct blocks, 1);
    blocks->wakings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    blocks->ongoing = g_hash_table_new_full(NULL, NULL, NULL, ongoing_free);
    return blocks;
}

void blocks_free(struct blocks *blocks)
{
    if (!blocks)
        return;
    g_hash_table_unref(blocks->wakings);
    g_hash_table_unref(blocks->ongoing);
    g_free(blocks);
}

static struct kernel_roles *roles_of(struct pipeline *pipeline)
{
    pipeline->blocks->roles.symbols = pipeline->kernel;
    return &pipeline->blocks->roles;
}

void blocks_add_waker(struct pipeline *pipeline, const struct sample_record *sample)
{
    struct process *process = pipeline_process(pipeline, sample);
    struct walked_stack stack;
    pipeline_walk(pipeline, process, sample, &stack);
    kernel_stack_trim_tracing(roles_of(pipeline), &stack);
    enum rec_waker kind = kernel_stack_find_waker(roles_of(pipeline), &stack);
    if (kind == REC_WAKER_THREAD && sample->task.tid == THREAD_IDLE)
        kind = REC_WAKER_INTERRUPT;
    if (kind == REC_WAKER_THREAD && sample->task.tid == THREAD_OUTSIDE)
        kind = REC_WAKER_OUTSIDE;

    struct waking *waking = g_new(struct waking, 1);
    *waking =
        (struct waking){sample->woken_ns,         pipeline->window.start_ns, kind, sample->task, 0,
                        stack.end != UNWIND_WHOLE};
    if (kind != REC_WAKER_UNKNOWN && kind != REC_WAKER_OUTSIDE)
        waking->stack = pipeline_name(pipeline, process, sample, &stack);
    g_hash_table_insert(pipeline->blocks->wakings, GUINT_TO_POINTER(sample->woken_tid), waking);
}

static void add_waker(struct pipeline *pipeline, const struct sample_record *sample,
                      struct rec_block *block)
{
    void *tid = GUINT_TO_POINTER(sample->task.tid);
    const struct waking *waking = g_hash_table_lookup(pipeline->blocks->wakings, tid);
    if (waking && waking->time_ns == sample->woken_ns) {
        block->waker = waking->kind;
        if (waking->kind == REC_WAKER_THREAD)
            block->waker_thread =
                identities_thread(pipeline->identities, &waking->task, waking->time_ns);
        if (waking->window_start_ns == pipeline->window.start_ns) {
            block->waker_stack = waking->stack;
            block->waker_truncated = waking->truncated;
        }
    }
    g_hash_table_remove(pipeline->blocks->wakings, tid);
}

static void write_block(struct pipeline *pipeline, struct rec_block *block, uint64_t written_ns)
{
    uint64_t from_ns = MAX(MAX(block->start_ns, written_ns), pipeline->window.start_ns);
    block->from_ns = MIN(from_ns, block->end_ns);
    rec_writer_block(pipeline->window.writer, block);
    uint64_t *count = pipeline->window.unflushed.count;
    count[HEALTH_BLOCKS_TOTAL]++;
    count[HEALTH_BLOCKS_TRUNCATED] += block->truncated || !block->stack;
}

void blocks_add(struct pipeline *pipeline, const struct sample_record *sample)
{
    struct process *process = pipeline_process(pipeline, sample);
    struct walked_stack stack;
    pipeline_walk(pipeline, process, sample, &stack);
    kernel_stack_trim_nudge(roles_of(pipeline), &stack);
    struct rec_block block = {
        .thread = identities_thread(pipeline->identities, &sample->task, sample->header.time_ns),
        .stack = pipeline_name(pipeline, process, sample, &stack),
        .truncated = stack.end != UNWIND_WHOLE,
        .uninterruptible = sample->uninterruptible,
        .start_ns = sample->blocked_ns,
        .end_ns = sample->woken_ns,
        .weight_ns = sample->weight_ns,
    };
    add_waker(pipeline, sample, &block);

    void *tid = GUINT_TO_POINTER(sample->task.tid);
    const struct ongoing_block *ongoing = g_hash_table_lookup(pipeline->blocks->ongoing, tid);
    if (ongoing && ongoing->sample->blocked_ns == sample->blocked_ns) {
        block.uninterruptible = ongoing->sample->uninterruptible;
        block.weight_ns = 0;
    }
    write_block(pipeline, &block, ongoing ? ongoing->written_until_ns : 0);
    g_hash_table_remove(pipeline->blocks->ongoing, tid);
}

/* The thread must still be in the block that it was in at until_ns. */
static struct sample_record *copy_stack(struct pipeline *pipeline, const struct task_info *task,
                                        uint64_t until_ns)
{
    struct sleeper_copy *copy = sleeper_copy_take(pipeline->programs, pipeline->errands, task->tid);
    if (!copy)
        return NULL;
    struct sample_record *sample = &copy->sample;
    struct sample_record *whole = NULL;
    if (sample->task.start_ns == task->start_ns && sample->blocked_ns <= until_ns) {
        sample->header = copy->registers.header = (struct record_header){.time_ns = until_ns};
        pipeline->copy = copy->copy;
        for (unsigned i = 0; i < copy->python_codes->len; i++)
            python_codes_add(pipeline->python_codes, copy->python_codes->pdata[i]);
        struct walked_stack stack;
        pipeline_walk(pipeline, pipeline_process(pipeline, sample), sample, &stack);
        pipeline->copy.registers = NULL;
        sample->frame_count = stack.count;
        sample->end = stack.end;
        memcpy(sample->frames, stack.frames, stack.count * sizeof(*stack.frames));
        whole = g_memdup2(sample, (char *)&sample->frames[stack.count] - (char *)sample);
    }
    sleeper_copy_free(copy);
    return whole;
}

/* Its files are closed if its process had to be read anew, and Python code can be forgotten. */
static bool can_be_named(const struct pipeline *pipeline, const struct sample_record *sample)
{
    for (uint32_t i = 0; i < sample->frame_count; i++) {
        uint64_t frame = sample->frames[i];
        if (frame_kind(frame) == FRAME_FILE && !code_files_find(pipeline->files, frame_file(frame)))
            return false;
        if (frame_kind(frame) == FRAME_INTERPRETED &&
            !python_codes_find(pipeline->python_codes, frame))
            return false;
    }
    return true;
}

static struct ongoing_block *find_ongoing(struct pipeline *pipeline, const struct task_info *task,
                                          uint64_t since_ns, uint64_t until_ns, bool may_copy)
{
    void *tid = GUINT_TO_POINTER(task->tid);
    struct ongoing_block *ongoing = g_hash_table_lookup(pipeline->blocks->ongoing, tid);
    if (ongoing && since_ns <= ongoing->copied_ns && can_be_named(pipeline, ongoing->sample))
        return ongoing;
    struct sample_record *sample = may_copy ? copy_stack(pipeline, task, until_ns) : NULL;
    if (!sample)
        return NULL;
    struct ongoing_block fresh = {ongoing ? ongoing->written_until_ns : 0, until_ns, sample};
    ongoing = g_memdup2(&fresh, sizeof(fresh));
    g_hash_table_insert(pipeline->blocks->ongoing, tid, ongoing);
    return ongoing;
}

static void write_ongoing(struct pipeline *pipeline, struct ongoing_block *ongoing,
                          const struct blocked_thread *blocked, uint32_t thread, uint64_t until_ns)
{
    struct sample_record *sample = ongoing->sample;
    struct walked_stack stack;
    stack.end = sample->end;
    stack.count = sample->frame_count;
    memcpy(stack.frames, sample->frames, stack.count * sizeof(*stack.frames));
    sample->header.time_ns = until_ns;
    struct rec_block block = {
        .thread = thread,
        .stack = pipeline_name(pipeline, pipeline_process(pipeline, sample), sample, &stack),
        .truncated = stack.end != UNWIND_WHOLE,
        .uninterruptible = blocked->uninterruptible,
        .ongoing = true,
        .start_ns = sample->blocked_ns,
        .end_ns = until_ns,
    };
    write_block(pipeline, &block, MAX(ongoing->written_until_ns, blocked->since_ns));
    ongoing->written_until_ns = until_ns;
}

static gboolean is_over(void *tid G_GNUC_UNUSED, void *ongoing, void *window_start_ns)
{
    return ((struct ongoing_block *)ongoing)->written_until_ns < *(uint64_t *)window_start_ns;
}

static gboolean is_unclaimed(void *tid G_GNUC_UNUSED, void *waking, void *pruned_ns)
{
    return ((struct waking *)waking)->time_ns < *(uint64_t *)pruned_ns;
}

/* Once a window. A return can be lost, or be too brief for its stack to be taken. */
static void prune(struct blocks *blocks, uint64_t window_start_ns)
{
    if (blocks->pruned_ns == window_start_ns)
        return;
    g_hash_table_foreach_remove(blocks->ongoing, is_over, &window_start_ns);
    g_hash_table_foreach_remove(blocks->wakings, is_unclaimed, &blocks->pruned_ns);
    blocks->pruned_ns = window_start_ns;
}

static int longest_first(const void *a, const void *b)
{
    return order_of(((const struct blocked_thread *)a)->since_ns,
                    ((const struct blocked_thread *)b)->since_ns);
}

void blocks_add_ongoing(struct pipeline *pipeline, const struct sched_digest *digest,
                        const uint32_t *threads)
{
    prune(pipeline->blocks, pipeline->window.start_ns);
    g_array_sort(digest->blocked, longest_first);
    unsigned young = 0;
    int64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + COPYING_TIME_NS;
    array_each (struct blocked_thread, blocked, digest->blocked) {
        young += digest->end_ns - blocked->since_ns < OLD_SLEEPER_NS;
        bool may_copy = young <= MOST_YOUNG_SLEEPERS && clock_ns(CLOCK_MONOTONIC) < deadline_ns;
        const struct task_info *task =
            &g_array_index(digest->tasks, struct task_info, blocked->thread - 1);
        struct ongoing_block *ongoing =
            find_ongoing(pipeline, task, blocked->since_ns, digest->end_ns, may_copy);
        if (ongoing)
            write_ongoing(pipeline, ongoing, blocked, threads[blocked->thread], digest->end_ns);
    }
}
