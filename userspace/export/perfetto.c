#include "export/perfetto.h"

#include <errno.h>
#include <sched.h>

#include "base/array.h"
#include "base/error.h"
#include "base/text.h"
#include "export/perfetto_packets.h"
#include "export/protobuf.h"
#include "export/spool.h"
#include "export/trace.h"

enum {
    PERFETTO_CPUS_MAX = 1024,
    BUNDLE_BYTES = 16384,
};

struct perfetto {
    struct packets packets;
    struct trace *trace;
    GString *bundles[PERFETTO_CPUS_MAX]; /* each CPU's events that are not written yet */
    bool too_many_cpus, has_samples;
    struct intern *named;     /* of struct trace_thread */
    struct intern *instances; /* tid and start */
    GHashTable *first_starts; /* by tid */
    GArray *sampled;          /* by the view's definitions: whether it has been named */
};

static void write_bundle(struct perfetto *export, uint32_t cpu, bool lost_events)
{
    GString *bytes = export->bundles[cpu];
    protobuf_append(bytes, &(Pb__Perfetto__Bundle){MESSAGE(bundle), .has_cpu = true, .cpu = cpu,
                                                   .has_lost_events = lost_events,
                                                   .lost_events = lost_events}
                                .base);
    PUT_PACKET(&export->packets, .has_ftrace_events = true,
               .ftrace_events = {bytes->len, (uint8_t *)bytes->str});
    g_string_truncate(bytes, 0);
}

static GString *bundle_of(struct perfetto *export, uint32_t cpu)
{
    return export->bundles[cpu] = export->bundles[cpu] ?: g_string_new(NULL);
}

static void put_event(struct perfetto *export, uint32_t cpu, Pb__Perfetto__Event *event)
{
    GString *bytes = bundle_of(export, cpu);
    protobuf_append(bytes, &(Pb__Perfetto__Bundle){MESSAGE(bundle), .event = event}.base);
    if (bytes->len >= BUNDLE_BYTES)
        write_bundle(export, cpu, false);
}

#define PUT_EVENT(export, cpu, ...) \
    put_event(export, cpu, &(Pb__Perfetto__Event){MESSAGE(event), __VA_ARGS__})

/* Perfetto tells the owners of a tid apart if each but the first is preceded by a release. */
static void release_tid(struct perfetto *export, const struct trace_thread *thread, uint32_t cpu)
{
    uint32_t known = intern_count(export->instances);
    if (intern_add(export->instances, (uint64_t[]){thread->tid, thread->start_ns}) <= known)
        return;
    uint64_t *first_ns = g_hash_table_lookup(export->first_starts, GUINT_TO_POINTER(thread->tid));
    if (!first_ns) {
        g_hash_table_insert(export->first_starts, GUINT_TO_POINTER(thread->tid),
                            g_memdup2(&thread->start_ns, sizeof(thread->start_ns)));
        return;
    }
    /* Samples come after events, so owners do not come in order. */
    PUT_EVENT(export, cpu, MAX(*first_ns, thread->start_ns) - 1, 0,
              .sched_process_free =
                  &(Pb__Perfetto__ProcessFree){MESSAGE(process_free), thread->tid});
    *first_ns = MIN(*first_ns, thread->start_ns);
}

static void put_names(struct perfetto *export, const struct trace_thread *named, uint32_t cpu,
                      uint64_t time_ns)
{
    intern_add(export->named, named);
    release_tid(export, named, cpu);
    Pb__Perfetto__Process process = {MESSAGE(process), named->pid, named->parent_pid,
                                     (char *)named->process_name};
    Pb__Perfetto__Thread thread = {MESSAGE(thread), named->tid, (char *)named->name, named->pid};
    PUT_PACKET(&export->packets, .has_timestamp = true, .timestamp = time_ns,
               .process_tree =
                   &(Pb__Perfetto__ProcessTree){MESSAGE(process_tree), &process, &thread});
}

/* Perfetto takes the new task's process, or its parent, from the event's pid. */
static void put_new_task(struct perfetto *export, const struct trace_event *event)
{
    const struct trace_thread *thread = event->thread;
    bool forked = thread->tid == thread->pid;
    uint32_t maker = forked ? thread->parent_pid : thread->pid;
    Pb__Perfetto__NewTask task = {MESSAGE(new_task), thread->tid, (char *)thread->name,
                                  forked ? 0 : CLONE_THREAD};
    PUT_EVENT(export, event->cpu, event->time_ns,
              event->current->pid == maker ? event->current->tid : maker, .task_newtask = &task);
}

static void write_event(void *context, const struct trace_event *event)
{
    struct perfetto *export = context;
    const struct trace_thread *current = event->current, *thread = event->thread;
    if (event->cpu >= PERFETTO_CPUS_MAX) {
        export->too_many_cpus = true;
    } else if (event->kind == TRACE_SWITCH) {
        Pb__Perfetto__Switch message = {
            MESSAGE(switch),
            (char *)current->name,
            current->tid,
            current->priority,
            event->left_in,
            (char *)thread->name,
            thread->tid,
            thread->priority
        };
        PUT_EVENT(export, event->cpu, event->time_ns, current->tid, .sched_switch = &message);
    } else if (event->kind == TRACE_WAKING) {
        /* No common_flags: they would say whether it came from an interrupt, which is not known. */
        Pb__Perfetto__Waking message = {MESSAGE(waking), (char *)thread->name, thread->tid,
                                        thread->priority, event->thread_cpu};
        PUT_EVENT(export, event->cpu, event->time_ns, current->tid, .sched_waking = &message);
    } else if (event->kind == TRACE_NEW) {
        put_new_task(export, event);
    } else if (event->kind == TRACE_NAME) {
        put_names(export, thread, event->cpu, event->time_ns);
    } else if (event->kind == TRACE_LOSS) {
        bundle_of(export, event->cpu);
        write_bundle(export, event->cpu, true);
    }
}

static void write_sample(void *context, const struct stack_time *time)
{
    struct perfetto *export = context;
    export->has_samples = true;
    uint64_t time_ns = trace_time(export->trace, time->start_ns);
    if (!(*array_number_at(export->sampled, time->thread))++) {
        struct trace_thread named = trace_describe(export->trace, time->thread);
        if (!intern_find(export->named, &named))
            put_names(export, &named, time->cpu % PERFETTO_CPUS_MAX, time_ns);
    }
    const struct rec_thread *thread =
        recording_thread(export->packets.code->recording, time->thread);
    Pb__Perfetto__PerfSample sample = {MESSAGE(perf_sample), .cpu = time->cpu, .pid = thread->pid,
                                       .tid = thread->tid};
    packets_set_stack(&export->packets, time, &sample);
    PUT_PACKET(&export->packets, .has_timestamp = true, .timestamp = time_ns,
               .perf_sample = &sample);
}

static void *perfetto_new(G_GNUC_UNUSED const struct export_options *options, GError **error)
{
    FILE *spool = spool_open(error);
    if (!spool)
        return NULL;
    struct perfetto *export = g_new0(struct perfetto, 1);
    export->packets = packets_begin(spool);
    export->trace = trace_new(write_event, export);
    export->named = intern_new(sizeof(struct trace_thread));
    export->instances = intern_new(sizeof(uint64_t[2]));
    export->first_starts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    export->sampled = array_of_numbers();
    return export;
}

static void perfetto_free(void *context)
{
    struct perfetto *export = context;
    fclose(export->packets.out);
    packets_clear(&export->packets);
    trace_free(export->trace);
    for (uint32_t cpu = 0; cpu < PERFETTO_CPUS_MAX; cpu++)
        if (export->bundles[cpu])
            g_string_free(export->bundles[cpu], true);
    intern_free(export->named);
    intern_free(export->instances);
    g_hash_table_unref(export->first_starts);
    g_array_unref(export->sampled);
    g_free(export);
}

/* Perfetto reads a switch's state by the kernel's version. */
static void put_system_info(struct perfetto *export, const char *kernel)
{
    g_autofree char *release = text_printable(kernel ?: "6.1");
    Pb__Perfetto__Utsname name = {MESSAGE(utsname), "Linux", release};
    PUT_PACKET(&export->packets,
               .system_info = &(Pb__Perfetto__SystemInfo){MESSAGE(system_info), &name});
}

static void perfetto_add(void *context, const struct view *view)
{
    struct perfetto *export = context;
    if (!export->packets.begun)
        put_system_info(export, recording_header(view->recording)->kernel);
    if (!trace_add(export->trace, view))
        return;
    code_table_begin(export->packets.code, view);
    g_array_set_size(export->sampled, 0);
    view_visit_stack_times(view, STACKS_CPU, write_sample, export);
}

static bool perfetto_is_empty(const void *context)
{
    const struct perfetto *export = context;
    return !export->has_samples && trace_is_empty(export->trace);
}

static bool perfetto_finish(void *context, G_GNUC_UNUSED struct range covered, FILE *out,
                            GError **error)
{
    struct perfetto *export = context;
    if (!trace_finish(export->trace, error))
        return false;
    if (export->too_many_cpus)
        return fail(error, ERANGE,
                    "Perfetto takes CPUs 0 to %d, and this host has more; use --format schedviz",
                    PERFETTO_CPUS_MAX - 1);
    for (uint32_t cpu = 0; cpu < PERFETTO_CPUS_MAX; cpu++)
        if (export->bundles[cpu])
            write_bundle(export, cpu, false);
    return spool_check(export->packets.out, error) && spool_copy(export->packets.out, out, error);
}

const struct exporter perfetto_exporter = {perfetto_new, perfetto_add, perfetto_is_empty,
                                           perfetto_finish, perfetto_free};
