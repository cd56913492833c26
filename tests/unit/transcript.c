#include "transcript.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define ADD_NUMBERS(line, ...) \
    add_numbers(line, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / 8)

static void add_numbers(GString *line, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(line, " %" PRId64, (int64_t)numbers[i]);
}

static void add_text(GString *line, const char *text)
{
    g_autofree char *escaped = text ? g_strescape(text, NULL) : NULL;
    g_string_append_printf(line, " %s%s%s", text ? "\"" : "", text ? escaped : "-",
                           text ? "\"" : "");
}

static void end_line(void *lines, GString *line)
{
    g_ptr_array_add(lines, g_string_free(line, false));
}

void transcribe_header(void *lines, const struct rec_header *header)
{
    GString *line = g_string_new("header");
    add_text(line, header->host);
    add_text(line, header->boot_id);
    add_text(line, header->kernel);
    add_text(line, header->architecture);
    ADD_NUMBERS(line, header->start_ns, header->realtime_offset_ns, header->boottime_offset_ns,
                header->hz, header->sched, header->offcpu);
    for (uint32_t i = 0; i < header->cpu_count; i++) {
        const struct rec_cpu *cpu = &header->cpus[i];
        ADD_NUMBERS(line, cpu->cpu, cpu->core, cpu->package, cpu->node);
    }
    end_line(lines, line);
}

void transcribe_cgroup(void *lines, uint32_t number, const struct rec_cgroup *cgroup)
{
    GString *line = g_string_new("cgroup");
    ADD_NUMBERS(line, number);
    add_text(line, cgroup->path);
    add_text(line, cgroup->unit);
    add_text(line, cgroup->container_id);
    add_text(line, cgroup->container_name);
    add_text(line, cgroup->pod_uid);
    add_text(line, cgroup->pod_name);
    add_text(line, cgroup->pod_namespace);
    end_line(lines, line);
}

void transcribe_thread(void *lines, uint32_t number, const struct rec_thread *thread)
{
    GString *line = g_string_new("thread");
    ADD_NUMBERS(line, number, thread->pid, thread->tid, thread->parent_pid, thread->cgroup,
                thread->process_start_ns, thread->start_ns, thread->priority);
    add_text(line, thread->process_name);
    add_text(line, thread->name);
    end_line(lines, line);
}

void transcribe_module(void *lines, uint32_t number, const struct rec_module *module)
{
    GString *line = g_string_new("module");
    ADD_NUMBERS(line, number, module->code);
    add_text(line, module->path);
    add_text(line, module->build_id);
    end_line(lines, line);
}

void transcribe_location(void *lines, uint32_t number, const struct rec_location *location)
{
    GString *line = g_string_new("location");
    ADD_NUMBERS(line, number, location->module, location->offset, location->function_offset);
    for (uint32_t i = 0; i < location->frame_count; i++) {
        add_text(line, location->frames[i].function);
        add_text(line, location->frames[i].file);
        ADD_NUMBERS(line, location->frames[i].line);
    }
    end_line(lines, line);
}

void transcribe_stack(void *lines, uint32_t number, const struct rec_stack *stack)
{
    GString *line = g_string_new("stack");
    ADD_NUMBERS(line, number, stack->caller, stack->location);
    end_line(lines, line);
}

static void add_sample(void *lines, const char *title, const struct rec_sample *sample)
{
    GString *line = g_string_new(title);
    ADD_NUMBERS(line, sample->time_ns, sample->weight_ns, sample->thread, sample->cpu,
                sample->stack, sample->truncated);
    end_line(lines, line);
}

static void transcribe_sample(void *lines, const struct rec_sample *sample)
{
    add_sample(lines, "sample", sample);
}

static void transcribe_extra_sample(void *lines, const struct rec_sample *sample)
{
    add_sample(lines, "extra", sample);
}

static void add_holders(GString *line, const struct rec_holder *holders, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        ADD_NUMBERS(line, holders[i].kind, holders[i].thread, holders[i].ns);
}

static void transcribe_activity(void *lines, const struct rec_activity *activity)
{
    GString *line = g_string_new("activity");
    ADD_NUMBERS(line, activity->thread, activity->start_ns, activity->end_ns, activity->run_ns,
                activity->wait_ns, activity->blocked_ns, activity->unknown_ns, activity->switches,
                activity->preemptions, activity->migrations, activity->longest_wait_ns);
    for (uint32_t i = 0; i < activity->bucket_count; i++)
        ADD_NUMBERS(line, activity->buckets[i].bucket, activity->buckets[i].count);
    ADD_NUMBERS(line, activity->uninterruptible_ns, activity->quota_us, activity->quota_period_us,
                activity->state, activity->state_since_ns);
    add_holders(line, activity->holders, activity->holder_count);
    end_line(lines, line);
}

static void transcribe_wait(void *lines, const struct rec_wait *wait)
{
    GString *line = g_string_new("wait");
    ADD_NUMBERS(line, wait->thread, wait->cpu, wait->start_ns, wait->end_ns);
    add_holders(line, wait->holders, wait->holder_count);
    end_line(lines, line);
}

static void transcribe_cpu_activity(void *lines, const struct rec_cpu_activity *activity)
{
    GString *line = g_string_new("cpu");
    ADD_NUMBERS(line, activity->cpu, activity->start_ns, activity->end_ns, activity->busy_ns,
                activity->outside_ns, activity->idle_ns, activity->unknown_ns, activity->switches);
    end_line(lines, line);
}

static void transcribe_gap(void *lines, const struct rec_gap *gap)
{
    GString *line = g_string_new("gap");
    ADD_NUMBERS(line, gap->cpu, gap->start_ns, gap->end_ns);
    end_line(lines, line);
}

static void transcribe_remark(void *lines, const struct rec_remark *remark)
{
    GString *line = g_string_new("remark");
    ADD_NUMBERS(line, remark->thread);
    add_text(line, remark->text);
    end_line(lines, line);
}

static void transcribe_block(void *lines, const struct rec_block *block)
{
    GString *line = g_string_new("block");
    ADD_NUMBERS(line, block->thread, block->stack, block->truncated, block->uninterruptible,
                block->ongoing, block->start_ns, block->from_ns, block->end_ns, block->weight_ns,
                block->waker, block->waker_thread, block->waker_stack, block->waker_truncated);
    end_line(lines, line);
}

static void transcribe_steal(void *lines, const struct rec_steal *steal)
{
    GString *line = g_string_new("steal");
    ADD_NUMBERS(line, steal->cpu, steal->start_ns, steal->end_ns, steal->ns);
    end_line(lines, line);
}

static void transcribe_traced(void *lines, const struct rec_traced *traced)
{
    GString *line = g_string_new("traced");
    ADD_NUMBERS(line, traced->start_ns, traced->end_ns);
    end_line(lines, line);
}

static void transcribe_sched_event(void *lines, const struct rec_event *event)
{
    GString *line = g_string_new("event");
    ADD_NUMBERS(line, event->time_ns, event->cpu, event->kind, event->thread, event->outside,
                event->left_in, event->target_cpu);
    end_line(lines, line);
}

const struct rec_visitor transcribe_event = {
    .sample = transcribe_sample,
    .activity = transcribe_activity,
    .wait = transcribe_wait,
    .cpu_activity = transcribe_cpu_activity,
    .gap = transcribe_gap,
    .remark = transcribe_remark,
    .block = transcribe_block,
    .steal = transcribe_steal,
    .extra_sample = transcribe_extra_sample,
    .traced = transcribe_traced,
    .event = transcribe_sched_event,
};

GPtrArray *transcribe(struct recording *recording)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    transcribe_header(lines, recording_header(recording));
    recording_visit(recording, &transcribe_event, lines);
    for (uint32_t number = 1; number <= recording_thread_count(recording); number++) {
        const struct rec_thread *thread = recording_thread(recording, number);
        transcribe_cgroup(lines, thread->cgroup, recording_cgroup(recording, thread->cgroup));
        transcribe_thread(lines, number, thread);
    }
    for (uint32_t number = 1; number <= recording_location_count(recording); number++) {
        const struct rec_location *location = recording_location(recording, number);
        transcribe_module(lines, location->module, recording_module(recording, location->module));
        transcribe_location(lines, number, location);
    }
    for (uint32_t number = 1; number <= recording_stack_count(recording); number++) {
        const struct rec_stack *stack = recording_stack(recording, number);
        assert_true(stack->caller < number);
        assert_in_range(stack->location, 1, recording_location_count(recording));
        transcribe_stack(lines, number, stack);
    }
    return lines;
}
