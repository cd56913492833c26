#include "export/trace.h"

#include <errno.h>
#include <string.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/error.h"
#include "base/text.h"

enum {
    FIRST_STAND_IN = 1 << 22, /* the kernel's PID_MAX_LIMIT */
    DEFAULT_PRIORITY = 120,
    STATE_RUNNABLE = 0,
    STATE_SLEEPING = 1,
    STATE_UNINTERRUPTIBLE = 2,
    STATE_DEAD = 0x10,
};

enum holder {
    HOLDER_UNKNOWN,
    HOLDER_LOST,
    HOLDER_OUTSIDE,
    HOLDER_UNSELECTED,
    HOLDER_IDLE,
    HOLDER_THREAD, /* plus its definition */
};

/* There is one for each tid, whoever has that at the time. */
struct task {
    struct trace_thread thread;
    uint32_t view, definition; /* where that came from */
    uint32_t cpu;
    bool has_cpu, running, named;
};

struct cpu {
    uint32_t number;
    uint32_t holder; /* what the view's events say, also outside the time that is written */
    struct task *current;
    struct task stand_ins[HOLDER_THREAD];
};

struct trace {
    trace_event_fn *write;
    void *context;
    GPtrArray *cpus;
    GHashTable *tasks; /* by tid */
    GStringChunk *names;
    struct intern *boots, *processes;
    GArray *parents; /* by process */
    int64_t boottime_offset_ns;
    uint64_t written_ns; /* the latest time in the trace */
    uint64_t traced_ns;  /* the end of the latest span; 0 before the first */
    bool has_threads;

    const struct view *view;
    uint32_t views;
    GPtrArray *by_definition;
    GArray *first_cpus; /* 1 + the CPU, by definition */
    const struct rec_traced *span, *spans_end;
    bool in_span;
};

struct trace *trace_new(trace_event_fn *write, void *context)
{
    struct trace trace = {
        .write = write,
        .context = context,
        .cpus = g_ptr_array_new_with_free_func(g_free),
        .tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .names = g_string_chunk_new(4096),
        .boots = intern_new(INTERN_ANY_SIZE),
        .processes = intern_new(sizeof(uint64_t[2])),
        .parents = array_of_numbers(),
        .by_definition = g_ptr_array_new(),
        .first_cpus = array_of_numbers(),
    };
    return g_memdup2(&trace, sizeof(trace));
}

void trace_free(struct trace *trace)
{
    g_ptr_array_unref(trace->cpus);
    g_hash_table_unref(trace->tasks);
    g_string_chunk_free(trace->names);
    intern_free(trace->boots);
    intern_free(trace->processes);
    g_array_unref(trace->parents);
    g_ptr_array_unref(trace->by_definition);
    g_array_unref(trace->first_cpus);
    g_free(trace);
}

uint64_t trace_time(const struct trace *trace, uint64_t time_ns)
{
    return time_ns + MAX(trace->boottime_offset_ns, 0);
}

static const char *keep_name(struct trace *trace, const char *bytes)
{
    g_autofree char *text = text_printable(label_name(bytes));
    return g_string_chunk_insert_const(trace->names, text);
}

struct trace_thread trace_describe(struct trace *trace, uint32_t definition)
{
    const struct rec_thread *thread = recording_thread(trace->view->recording, definition);
    uint32_t process =
        intern_add(trace->processes, (uint64_t[]){thread->pid, thread->process_start_ns});
    if (process >= trace->parents->len)
        *array_number_at(trace->parents, process) = thread->parent_pid;
    return (struct trace_thread){
        .start_ns = trace_time(trace, thread->start_ns),
        .name = keep_name(trace, thread->name),
        .process_name = keep_name(trace, thread->process_name),
        .pid = thread->pid,
        .tid = thread->tid,
        .parent_pid = *array_number_at(trace->parents, process),
        .priority = thread->priority,
    };
}

/* A kind of stand-in is a process, with a thread for each CPU. */
static struct cpu *cpu_at(struct trace *trace, uint32_t number)
{
    static const char *const names[] = {"[not traced]", "[events lost]", "[outside]",
                                        "[not selected]", "swapper"};
    if (number >= trace->cpus->len)
        g_ptr_array_set_size(trace->cpus, (int)number + 1);
    if (trace->cpus->pdata[number])
        return trace->cpus->pdata[number];
    struct cpu *cpu = trace->cpus->pdata[number] = g_new0(struct cpu, 1);
    cpu->number = number;
    for (uint32_t kind = 0; kind < HOLDER_THREAD; kind++) {
        struct trace_thread *thread = &cpu->stand_ins[kind].thread;
        thread->name = thread->process_name = names[kind];
        thread->priority = DEFAULT_PRIORITY;
        if (kind != HOLDER_IDLE) {
            thread->pid = FIRST_STAND_IN + kind * REC_CPUS_MAX;
            thread->tid = thread->pid + number;
        }
    }
    cpu->current = &cpu->stand_ins[HOLDER_IDLE];
    return cpu;
}

/* Recorded times are 64 ns apart, which leaves room to keep equal ones in their order. */
static void emit(struct trace *trace, const struct cpu *cpu, struct trace_event event)
{
    event.time_ns = trace->written_ns =
        MAX(trace_time(trace, event.time_ns), trace->written_ns + 1);
    event.cpu = cpu->number;
    event.current = &cpu->current->thread;
    trace->write(trace->context, &event);
}

static void introduce(struct trace *trace, const struct cpu *cpu, uint64_t time_ns,
                      struct task *task)
{
    if (!task->named)
        emit(trace, cpu, (struct trace_event){TRACE_NAME, time_ns, .thread = &task->thread});
    task->named = true;
}

/* An unknown state is written as sleep: as runnable, it would look like a long wait for a CPU. */
static uint32_t kernel_state(const struct task *task, enum rec_state state)
{
    if (!task->definition)
        return task->thread.tid ? STATE_SLEEPING : STATE_RUNNABLE;
    switch (state) {
    case REC_RUNNING:
    case REC_WAITING:
        return STATE_RUNNABLE;
    case REC_UNINTERRUPTIBLE:
        return STATE_UNINTERRUPTIBLE;
    case REC_EXITED:
        return STATE_DEAD;
    default:
        return STATE_SLEEPING;
    }
}

static void switch_to(struct trace *trace, struct cpu *cpu, uint64_t time_ns, struct task *next,
                      enum rec_state left_in)
{
    if (next->thread.tid)
        introduce(trace, cpu, time_ns, next);
    if (next == cpu->current)
        return;
    emit(trace, cpu,
         (struct trace_event){TRACE_SWITCH, time_ns, .thread = &next->thread,
                              .left_in = kernel_state(cpu->current, left_in)});
    cpu->current->running = false;
    cpu->current = next;
    next->running = next->has_cpu = true;
    next->cpu = cpu->number;
}

/* For a task that turns up elsewhere before its CPU has told of its leaving. */
static void evict(struct trace *trace, const struct task *task, uint64_t time_ns,
                  enum rec_state left_in)
{
    struct cpu *cpu = cpu_at(trace, task->cpu);
    switch_to(trace, cpu, time_ns, &cpu->stand_ins[HOLDER_UNKNOWN], left_in);
}

static void redefine(struct trace *trace, struct task *task, uint32_t definition, uint64_t time_ns)
{
    struct trace_thread thread = trace_describe(trace, definition);
    if (thread.start_ns != task->thread.start_ns) {
        if (task->running)
            evict(trace, task, time_ns, REC_EXITED);
        task->has_cpu = false;
    }
    task->named &= memcmp(&thread, &task->thread, sizeof(thread)) == 0;
    task->thread = thread;
    task->view = trace->views;
    task->definition = definition;
    trace->has_threads = true;
}

static struct task *task_of(struct trace *trace, uint32_t definition, uint64_t time_ns)
{
    void **slot = &trace->by_definition->pdata[definition];
    if (!*slot) {
        void *tid = GUINT_TO_POINTER(recording_thread(trace->view->recording, definition)->tid);
        if (!g_hash_table_contains(trace->tasks, tid))
            g_hash_table_insert(trace->tasks, tid, g_new0(struct task, 1));
        *slot = g_hash_table_lookup(trace->tasks, tid);
    }
    struct task *task = *slot;
    if (task->view != trace->views || task->definition != definition)
        redefine(trace, task, definition, time_ns);
    return task;
}

static void show_holder(struct trace *trace, struct cpu *cpu, uint64_t time_ns,
                        enum rec_state left_in)
{
    struct task *next = cpu->holder < HOLDER_THREAD
                            ? &cpu->stand_ins[cpu->holder]
                            : task_of(trace, cpu->holder - HOLDER_THREAD, time_ns);
    if (next->running && next != cpu->current)
        evict(trace, next, time_ns, REC_WAITING);
    if (cpu->holder == HOLDER_LOST && next != cpu->current)
        emit(trace, cpu, (struct trace_event){TRACE_LOSS, .time_ns = time_ns});
    switch_to(trace, cpu, time_ns, next, left_in);
}

static void end_tracing(struct trace *trace)
{
    for (unsigned i = 0; i < trace->cpus->len; i++) {
        struct cpu *cpu = trace->cpus->pdata[i];
        if (cpu)
            switch_to(trace, cpu, trace->traced_ns, &cpu->stand_ins[HOLDER_UNKNOWN], REC_UNKNOWN);
    }
}

static void enter_span(struct trace *trace)
{
    if (trace->in_span)
        return;
    trace->in_span = true;
    if (trace->traced_ns && trace->traced_ns < trace->span->start_ns)
        end_tracing(trace);
    for (unsigned i = 0; i < trace->cpus->len; i++)
        if (trace->cpus->pdata[i])
            show_holder(trace, trace->cpus->pdata[i], trace->span->start_ns, REC_UNKNOWN);
}

static void leave_spans_before(struct trace *trace, uint64_t time_ns)
{
    for (; trace->span != trace->spans_end && trace->span->end_ns <= time_ns; trace->span++) {
        enter_span(trace);
        trace->in_span = false;
        trace->traced_ns = trace->span->end_ns;
    }
}

static uint32_t holder_of(const struct trace *trace, const struct rec_event *event)
{
    if (event->kind == REC_EVENT_GAP)
        return HOLDER_LOST;
    if (!event->thread)
        return event->outside ? HOLDER_OUTSIDE : HOLDER_IDLE;
    return view_has_thread(trace->view, event->thread) ? HOLDER_THREAD + event->thread
                                                       : HOLDER_UNSELECTED;
}

static void show_runnable(struct trace *trace, const struct cpu *cpu, const struct rec_event *event)
{
    struct task *task = task_of(trace, event->thread, event->time_ns);
    if (!task->running && (event->kind == REC_EVENT_NEW || !task->has_cpu)) {
        uint32_t first = *array_number_at(trace->first_cpus, event->thread);
        task->cpu = event->kind == REC_EVENT_NEW ? event->target_cpu
                    : first                      ? first - 1
                                                 : cpu->number;
        task->has_cpu = true;
    }
    struct trace_event shown = {TRACE_WAKING,
                                event->time_ns,
                                .thread = &task->thread,
                                .thread_cpu = task->cpu,
                                .target_cpu = event->target_cpu,
                                .thread_is_running = task->running};
    if (event->kind == REC_EVENT_NEW && !task->named) {
        shown.kind = TRACE_NEW;
        emit(trace, cpu, shown);
    }
    introduce(trace, cpu, event->time_ns, task);
    if (event->kind != REC_EVENT_MIGRATE) {
        if (shown.kind != TRACE_NEW)
            emit(trace, cpu, shown);
    } else if (!task->running && task->cpu != event->target_cpu) {
        shown.kind = TRACE_MIGRATE;
        emit(trace, cpu, shown);
        task->cpu = event->target_cpu;
    }
}

static void follow_event(void *context, const struct rec_event *event)
{
    struct trace *trace = context;
    leave_spans_before(trace, event->time_ns);
    if (trace->span == trace->spans_end)
        return;
    struct cpu *cpu = cpu_at(trace, event->cpu);
    /* A span begins with who has each CPU, and that is shown as it is entered. */
    bool shown = event->time_ns >=
                 trace->span->start_ns + (event->kind == REC_EVENT_CURRENT && !trace->in_span);
    if (shown)
        enter_span(trace);
    if (event->kind == REC_EVENT_SWITCH || event->kind == REC_EVENT_CURRENT ||
        event->kind == REC_EVENT_GAP) {
        cpu->holder = holder_of(trace, event);
        if (shown)
            show_holder(trace, cpu, event->time_ns,
                        event->kind == REC_EVENT_SWITCH ? event->left_in : REC_UNKNOWN);
    } else if (shown && holder_of(trace, event) >= HOLDER_THREAD) {
        show_runnable(trace, cpu, event);
    }
}

/* A waking does not say which CPU the thread is on. For a thread's first, what follows tells. */
static void note_first_cpu(void *context, const struct rec_event *event)
{
    struct trace *trace = context;
    cpu_at(trace, event->cpu);
    if (event->kind == REC_EVENT_WAKING || event->time_ns < trace->span->start_ns)
        return;
    uint32_t *first = array_number_at(trace->first_cpus, event->thread);
    bool runs = event->kind == REC_EVENT_SWITCH || event->kind == REC_EVENT_CURRENT;
    *first = *first ?: 1 + (runs ? event->cpu : event->target_cpu);
}

bool trace_add(struct trace *trace, const struct view *view)
{
    if (view_boot(view, trace->boots) > 1)
        return false;
    const struct rec_header *header = recording_header(view->recording);
    trace->view = view;
    /* One offset for all views: theirs differ by the jitter of reading two clocks. */
    if (!trace->views++)
        trace->boottime_offset_ns = header->boottime_offset_ns;
    g_autoptr(GArray) spans = view_traced(view);
    if (!spans->len)
        return true;
    trace->span = &g_array_index(spans, struct rec_traced, 0);
    trace->spans_end = trace->span + spans->len;

    for (uint32_t i = 0; i < header->cpu_count; i++)
        cpu_at(trace, header->cpus[i].cpu);
    for (unsigned i = 0; i < trace->cpus->len; i++)
        if (trace->cpus->pdata[i])
            cpu_at(trace, i)->holder = HOLDER_UNKNOWN;
    g_array_set_size(trace->first_cpus, 0);
    recording_visit(view->recording, &(struct rec_visitor){.event = note_first_cpu}, trace);
    g_ptr_array_set_size(trace->by_definition, 0);
    g_ptr_array_set_size(trace->by_definition, (int)recording_thread_count(view->recording) + 1);
    recording_visit(view->recording, &(struct rec_visitor){.event = follow_event}, trace);
    leave_spans_before(trace, UINT64_MAX);
    return true;
}

bool trace_is_empty(const struct trace *trace)
{
    return !trace->has_threads;
}

bool trace_finish(struct trace *trace, GError **error)
{
    if (intern_count(trace->boots) > 1)
        return fail(error, EINVAL,
                    "a timeline is of one boot of one host, and this range has several; narrow it "
                    "with --since and --until, or with --from");
    if (!trace->traced_ns)
        return fail(error, ENODATA, "cannot make a timeline without scheduler events");
    end_tracing(trace);
    return true;
}
