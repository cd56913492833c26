#include "process/processes.h"

#include "base/array.h"
#include "base/clock.h"
#include "process/procfs.h"

/* The kernel reports no unmapping, so processes are checked for it in turn. */
#define CHECK_AGAIN_NS (2 * NS_PER_S)
#define MOST_CHECK_PAUSE_NS (60 * NS_PER_S)
#define CHECK_NS_PER_PROCESS (50 * NS_PER_MS)
#define FIRST_HABIT_PAUSE_NS (100 * NS_PER_MS)

enum {
    CHECKS_AT_ONCE = 16,
    FEW_MAPPINGS = 64,
};

struct processes {
    struct errands *errands;
    GHashTable *by_pid;
    /* By pid, for those that may have ended: when they were seen to have, or 0. */
    GHashTable *ending;
    uint64_t events_lost_until_ns;
};

static void process_free(void *data)
{
    struct process *process = data;
    mappings_unref(process->mappings);
    g_clear_pointer(&process->childrens_mappings, mappings_unref);
    jit_reader_free(process->jit.reader);
    g_free(process->jit.jvm.problem);
    g_free(process);
}

struct processes *processes_new(struct errands *errands)
{
    struct processes *processes = g_new0(struct processes, 1);
    processes->errands = errands;
    processes->by_pid = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    processes->ending = g_hash_table_new(NULL, NULL);
    return processes;
}

void processes_free(struct processes *processes)
{
    if (!processes)
        return;
    g_hash_table_unref(processes->by_pid);
    g_hash_table_unref(processes->ending);
    g_free(processes);
}

static struct process *find(const struct processes *processes, uint32_t pid)
{
    return g_hash_table_lookup(processes->by_pid, GUINT_TO_POINTER(pid));
}

static void suspect_ending(struct processes *processes, uint32_t pid)
{
    g_hash_table_insert(processes->ending, GUINT_TO_POINTER(pid), NULL);
}

static struct process *put(struct processes *processes, uint32_t pid, struct mappings *mappings,
                           uint64_t complete_since_ns)
{
    struct process *process = g_new(struct process, 1);
    *process =
        (struct process){.pid = pid, .mappings = mappings, .complete_since_ns = complete_since_ns};
    g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(pid), process);
    return process;
}

static struct mappings *bequeath_mappings(struct process *parent)
{
    if (!parent->childrens_mappings)
        parent->childrens_mappings = parent->shares_mappings ? mappings_ref(parent->mappings)
                                                             : mappings_copy(parent->mappings);
    return mappings_ref(parent->childrens_mappings);
}

/* Comes before any change to them. */
static void unshare_mappings(struct process *process)
{
    g_clear_pointer(&process->childrens_mappings, mappings_unref);
    if (!process->shares_mappings)
        return;
    g_autoptr(mappings_t) shared = process->mappings;
    process->mappings = mappings_copy(shared);
    process->shares_mappings = false;
}

struct maps_job {
    pid_t tid;
    uint64_t stack_start;
    struct mappings *mappings;
};

static void read_maps(void *data)
{
    struct maps_job *job = data;
    job->mappings = procfs_read_mappings(job->tid, &job->stack_start);
}

static void discard_maps(void *data)
{
    g_autofree struct maps_job *job = data;
    g_clear_pointer(&job->mappings, mappings_unref);
}

/* A process that hangs with its address space locked would hang the reader too. */
static struct mappings *read_mappings(struct processes *processes, uint32_t tid,
                                      uint64_t *stack_start)
{
    struct maps_job *job = g_new(struct maps_job, 1);
    *job = (struct maps_job){.tid = (pid_t)tid};
    if (!errands_run(processes->errands, read_maps, job, discard_maps))
        return NULL;
    struct mappings *mappings = job->mappings;
    *stack_start = job->stack_start;
    g_free(job);
    return mappings;
}

/* If wanted_stack_start is not 0, only that run of a program will do. */
static struct process *read_process(struct processes *processes, uint32_t pid, uint32_t tid,
                                    uint64_t wanted_stack_start)
{
    uint64_t stack_start = 0;
    g_autoptr(mappings_t) mappings = read_mappings(processes, tid, &stack_start);
    if (!mappings || (wanted_stack_start && stack_start != wanted_stack_start))
        return NULL;
    struct process *process =
        put(processes, pid, g_steal_pointer(&mappings), clock_ns(CLOCK_MONOTONIC));
    process->instance.stack_start = stack_start;
    if (tid != pid || g_hash_table_contains(processes->ending, GUINT_TO_POINTER(pid)))
        suspect_ending(processes, pid);
    return process;
}

void processes_scan(struct processes *processes)
{
    g_autoptr(GArray) pids = procfs_list_processes();
    array_each (pid_t, pid, pids)
        read_process(processes, *pid, *pid, 0);
}

/* Returns whether the events that follow will tell all about the pid's new program. */
static bool begin_anew(struct processes *processes, uint32_t pid, uint64_t now_ns)
{
    g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(pid));
    g_hash_table_remove(processes->ending, GUINT_TO_POINTER(pid));
    return now_ns >= processes->events_lost_until_ns;
}

void processes_fork(struct processes *processes, uint32_t parent_pid, uint32_t pid, uint64_t now_ns)
{
    if (!begin_anew(processes, pid, now_ns) || !parent_pid)
        return;
    struct process *parent = find(processes, parent_pid);
    if (!parent)
        parent = read_process(processes, parent_pid, parent_pid, 0);
    if (!parent)
        return;
    struct process *child = put(processes, pid, bequeath_mappings(parent), now_ns);
    child->instance.stack_start = parent->instance.stack_start;
    child->shares_mappings = true;
}

void processes_exec(struct processes *processes, uint32_t pid, uint64_t now_ns)
{
    if (begin_anew(processes, pid, now_ns))
        put(processes, pid, mappings_new(), now_ns);
}

struct process *processes_map(struct processes *processes, uint32_t pid, struct mapping *mapping)
{
    struct process *process = find(processes, pid);
    if (!process) {
        g_ref_string_release(mapping->path);
        return NULL;
    }
    unshare_mappings(process);
    process->check_pause_ns = 0;
    /* A JVM that is loaded into a program has its own ways with frames. */
    bool changes_habit = process->jit.habit && runtime_of_file(mapping->path) == RUNTIME_JVM &&
                         process->jit.runtime != RUNTIME_JVM;
    if (changes_habit)
        process->jit.habit = FRAMES_UNKNOWN;
    struct taught_table *table = &process->table;
    if (mappings_add(process->mappings, mapping) || changes_habit)
        table->stale_up_to_version = table->version;
    if (table->stale_up_to_version <= table->wrong_up_to_version)
        return NULL;
    table->wrong_up_to_version = table->stale_up_to_version;
    return process;
}

void processes_leader_exit(struct processes *processes, uint32_t pid)
{
    if (find(processes, pid))
        suspect_ending(processes, pid);
}

void processes_forget(struct processes *processes,
                      bool lets_go(struct process *process, void *context), void *context)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, processes->by_pid);
    for (void *process; g_hash_table_iter_next(&each, NULL, &process);)
        if (lets_go(process, context))
            g_hash_table_iter_remove(&each);
}

static bool may_have_missed_events(struct process *process, void *until_ns)
{
    return process->complete_since_ns < *(const uint64_t *)until_ns;
}

void processes_lose_events(struct processes *processes, uint64_t until_ns)
{
    processes->events_lost_until_ns = MAX(processes->events_lost_until_ns, until_ns);
    processes_forget(processes, may_have_missed_events, &until_ns);
}

static bool is_instance(const struct process *process, const struct program_instance *instance)
{
    const struct program_instance *own = &process->instance;
    if (process->sampled)
        return own->process_start_ns == instance->process_start_ns &&
               own->exec_count == instance->exec_count;
    return !own->stack_start || own->stack_start == instance->stack_start;
}

struct mappings *processes_known_mappings(const struct processes *processes,
                                          const struct sample_record *sample)
{
    const struct process *process = find(processes, sample->task.pid);
    return process && is_instance(process, &sample->instance) ? process->mappings : NULL;
}

struct process *processes_for_sample(struct processes *processes,
                                     const struct sample_record *sample)
{
    const struct task_info *task = &sample->task;
    struct process *process = find(processes, task->pid);
    if (!process || !is_instance(process, &sample->instance)) {
        process = read_process(processes, task->pid, task->pid, sample->instance.stack_start);
        if (!process && task->tid != task->pid)
            process = read_process(processes, task->pid, task->tid, sample->instance.stack_start);
    }
    if (process) {
        unshare_mappings(process);
        process->sampled = true;
        process->sampled_ns = sample->header.time_ns;
        process->instance = sample->instance;
        if (process->code_pages != sample->code_pages)
            process->check_pause_ns = 0;
        process->code_pages = sample->code_pages;
    }
    return process;
}

struct mapping *processes_find_leaf(struct processes *processes, struct process *process,
                                    uint64_t address, uint64_t now_ns)
{
    struct mapping *mapping = mappings_find(process->mappings, address);
    if (mapping || now_ns - process->looked_up_ns < NS_PER_S)
        return mapping;
    process->looked_up_ns = now_ns;
    uint64_t stack_start = 0;
    g_autoptr(mappings_t) present = read_mappings(processes, process->pid, &stack_start);
    mapping = stack_start == process->instance.stack_start ? mappings_find(present, address) : NULL;
    if (!mapping)
        return NULL;
    g_ref_string_acquire(mapping->path);
    mappings_add(process->mappings, mapping);
    return mappings_find(process->mappings, address);
}

struct habit_job {
    enum runtime runtime;
    pid_t tid;
    uint64_t code_start, pc;
    enum frame_habit habit;
};

static void read_habit(void *data)
{
    struct habit_job *job = data;
    job->habit = frame_habit_read(job->runtime, job->tid, job->code_start, job->pc);
}

static enum runtime find_runtime(const struct process *process)
{
    enum runtime found = RUNTIME_NONE;
    array_each (struct mapping, mapping, process->mappings) {
        enum runtime runtime = runtime_of_file(mapping->path);
        if (found == RUNTIME_NONE || runtime == RUNTIME_JVM)
            found = runtime;
    }
    return found;
}

void processes_study_generated(struct processes *processes, struct process *process, uint32_t tid,
                               uint64_t pc)
{
    struct process_jit *jit = &process->jit;
    if (jit->habit > FRAMES_UNLINKED)
        return;
    /* The thread may have gone, or its code been no typical piece, so a no is not final. */
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    const struct mapping *code = mappings_find(process->mappings, pc);
    if (!code || (jit->habit && now_ns < jit->habit_read_ns + jit->habit_pause_ns))
        return;
    jit->habit_read_ns = now_ns;
    jit->habit_pause_ns = MAX(4 * jit->habit_pause_ns, FIRST_HABIT_PAUSE_NS);
    jit->runtime = find_runtime(process);
    process->table.incomplete = true;
    if ((jit->habit = frame_habit_of(jit->runtime)))
        return;
    struct habit_job *job = g_new(struct habit_job, 1);
    *job = (struct habit_job){jit->runtime, (pid_t)tid, code->start, pc, FRAMES_UNLINKED};
    jit->habit = FRAMES_UNLINKED;
    if (errands_run(processes->errands, read_habit, job, g_free)) {
        jit->habit = job->habit;
        g_free(job);
    }
}

/* Returns whether it was looked at. */
static bool check_for_unmapped(struct processes *processes, struct process *process,
                               uint64_t now_ns)
{
    uint64_t pause_ns =
        MAX(CHECK_AGAIN_NS, g_hash_table_size(processes->by_pid) * CHECK_NS_PER_PROCESS);
    pause_ns = MAX(pause_ns, process->check_pause_ns);
    bool piles_up = !process->shares_mappings &&
                    process->mappings->len > 2 * MAX(process->checked_mappings, FEW_MAPPINGS);
    if (!process->checked_ns)
        process->checked_ns = now_ns;
    if (!piles_up && (!process->sampled || now_ns < process->checked_ns + pause_ns))
        return false;
    process->checked_ns = now_ns;
    uint64_t code_kib = procfs_read_code_kib((pid_t)process->pid);
    if (code_kib == process->checked_code_kib &&
        process->mappings->len == process->checked_mappings) {
        process->check_pause_ns = MIN(4 * pause_ns, MOST_CHECK_PAUSE_NS);
        return true;
    }
    process->check_pause_ns = 0;
    process->checked_code_kib = code_kib;
    process->checked_mappings = process->mappings->len;
    uint64_t stack_start = 0;
    g_autoptr(mappings_t) present = read_mappings(processes, process->pid, &stack_start);
    if (present && (!process->instance.stack_start || stack_start == process->instance.stack_start))
        process->has_gone_mappings =
            mappings_mark_gone(process->mappings, present, clock_ns(CLOCK_MONOTONIC));
    return true;
}

static void forget_unmapped(struct processes *processes, uint64_t now_ns)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, processes->by_pid);
    unsigned checks = 0;
    for (void *value; g_hash_table_iter_next(&each, NULL, &value);) {
        struct process *process = value;
        if (!process->has_gone_mappings) {
            checks += checks < CHECKS_AT_ONCE && check_for_unmapped(processes, process, now_ns);
            continue;
        }
        unshare_mappings(process);
        unsigned before = process->mappings->len;
        process->has_gone_mappings = mappings_drop_gone(process->mappings, now_ns);
        process->checked_mappings -=
            MIN(before - process->mappings->len, process->checked_mappings);
        process->table.stale_up_to_version = process->table.version;
        process->table.incomplete = true;
    }
}

void processes_expire(struct processes *processes, uint64_t now_ns)
{
    forget_unmapped(processes, now_ns);
    GHashTableIter each;
    g_hash_table_iter_init(&each, processes->ending);
    for (void *pid, *ended_ns; g_hash_table_iter_next(&each, &pid, &ended_ns);) {
        if (!ended_ns) {
            if (procfs_has_ended(GPOINTER_TO_INT(pid)))
                g_hash_table_iter_replace(&each, GSIZE_TO_POINTER(clock_ns(CLOCK_MONOTONIC)));
        } else if (GPOINTER_TO_SIZE(ended_ns) <= now_ns) {
            g_hash_table_remove(processes->by_pid, pid);
            g_hash_table_iter_remove(&each);
        }
    }
}
