#include "export/sched_json.h"

#include "base/wall_time.h"
#include "export/json_stream.h"
#include "recording/wait_histogram.h"

static void set_percentiles(json_object *object, const struct histogram *waits)
{
    json_set_uint(object, "waits", waits->count);
    json_set_uint(object, "wait_p50_ns", histogram_percentile_ns(waits, 50));
    json_set_uint(object, "wait_p90_ns", histogram_percentile_ns(waits, 90));
    json_set_uint(object, "wait_p99_ns", histogram_percentile_ns(waits, 99));
    json_set_uint(object, "wait_max_ns", histogram_percentile_ns(waits, 100));
}

static void set_start(json_object *object, int64_t start_ns)
{
    g_autofree char *start = format_time_utc(start_ns);
    json_set_text(object, "start", start);
    json_set_int(object, "start_ns", start_ns);
}

static json_object *task_json(const struct task *task, const char *name)
{
    json_object *object = json_object_new_object();
    json_set_uint(object, "pid", task ? task->pid : 0);
    json_set_uint(object, "tid", task ? task->tid : 0);
    json_set_text(object, "comm", name);
    return object;
}

static json_object *thread_json(const struct sched_thread *thread)
{
    json_object *object = task_json(thread->task, thread->task->name);
    json_set_text(object, "cgroup", thread->task->cgroup);
    json_set_text(object, "unit", thread->task->unit);
    json_set_text(object, "container", thread->task->container);
    json_set_uint(object, "run_ns", thread->run_ns);
    json_set_uint(object, "wait_ns", thread->wait_ns);
    json_set_uint(object, "throttled_ns", thread->throttled_ns);
    json_set_uint(object, "blocked_ns", thread->blocked_ns);
    json_set_uint(object, "uninterruptible_ns", thread->uninterruptible_ns);
    json_set_uint(object, "unknown_ns", thread->unknown_ns);
    json_set_uint(object, "switches", thread->switches);
    json_set_uint(object, "preemptions", thread->preemptions);
    json_set_uint(object, "migrations", thread->migrations);
    set_percentiles(object, &thread->waits);
    return object;
}

static json_object *bucket_json(const struct histogram_bucket *bucket)
{
    json_object *object = json_object_new_object();
    json_set_uint(object, "from_ns", wait_bucket_floor(bucket->bucket));
    json_set_uint(object, "to_ns", wait_bucket_floor(bucket->bucket + 1));
    json_set_uint(object, "count", bucket->count);
    return object;
}

static json_object *cpu_json(const struct sched_cpu *cpu)
{
    json_object *object = json_object_new_object();
    json_set_uint(object, "cpu", cpu->cpu);
    json_set_uint(object, "busy_ns", cpu->busy_ns);
    json_set_uint(object, "outside_ns", cpu->outside_ns);
    json_set_uint(object, "idle_ns", cpu->idle_ns);
    json_set_uint(object, "unknown_ns", cpu->unknown_ns);
    json_set_uint(object, "switches", cpu->switches);
    return object;
}

static json_object *wait_json(const struct sched_wait *wait)
{
    json_object *object = task_json(wait->task, wait->task->name);
    json_set_uint(object, "cpu", wait->cpu);
    set_start(object, wait->start_ns);
    json_set_uint(object, "wait_ns", wait->ns);
    json_object *holders = json_object_new_array();
    for (uint32_t i = 0; i < wait->holder_count; i++) {
        json_object *holder =
            task_json(wait->holders[i].task, sched_holder_name(&wait->holders[i]));
        if (wait->holders[i].kind != REC_HOLDER_THREAD)
            json_set_uint(holder, "tid", 0);
        json_set_uint(holder, "ns", wait->holders[i].ns);
        json_object_array_add(holders, holder);
    }
    json_set(object, "holders", holders);
    return object;
}

static json_object *gap_json(const struct sched_gap *gap)
{
    json_object *object = json_object_new_object();
    json_set_uint(object, "cpu", gap->cpu);
    set_start(object, gap->start_ns);
    json_set_uint(object, "ns", gap->ns);
    return object;
}

void export_sched_json(const struct sched_report *report, unsigned thread_limit, FILE *out)
{
    struct json_stream stream = json_stream_begin(out, report->covered);
    json_stream_array(&stream, "threads");
    for (unsigned i = 0; i < MIN(report->threads->len, thread_limit); i++)
        json_stream_element(&stream, thread_json(report->threads->pdata[i]));

    json_object *all_threads = json_object_new_object();
    set_percentiles(all_threads, &report->waits);
    json_stream_member(&stream, "all_threads", all_threads);
    json_stream_array(&stream, "wait_histogram");
    for (unsigned i = 0; i < report->waits.bucket_count; i++)
        json_stream_element(&stream, bucket_json(&report->waits.buckets[i]));

    json_stream_array(&stream, "cpus");
    for (unsigned i = 0; i < report->cpus->len; i++)
        json_stream_element(&stream, cpu_json(report->cpus->pdata[i]));
    json_stream_array(&stream, "worst_waits");
    for (unsigned i = 0; i < report->worst_waits->len; i++)
        json_stream_element(&stream, wait_json(report->worst_waits->pdata[i]));

    json_stream_member(&stream, "gap_count", json_object_new_uint64(report->gap_count));
    json_stream_array(&stream, "gaps");
    for (unsigned i = 0; i < report->gaps->len; i++)
        json_stream_element(&stream, gap_json(&g_array_index(report->gaps, struct sched_gap, i)));
    json_stream_end(&stream);
}
