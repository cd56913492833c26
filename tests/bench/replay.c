/* The timeline and the recording, fed the scheduler events of a simulated 128-CPU host. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "../unit/simulated_host.h"
#include "base/array.h"
#include "base/clock.h"

enum {
    CPUS = 128,
    THREADS = 20000,
    RING_WORDS = 1 << 14,
    SECONDS = 3,
    DRAINS_PER_SECOND = 20,
    STEP_NS = 240, /* about 2 million switches a second */
};

static void write_span(struct timeline *timeline, struct rec_writer *writer, uint64_t now_ns)
{
    timeline_end_span(timeline, now_ns, false);
    struct sched_digest *digest = timeline_take_digest(timeline, now_ns);
    g_autofree uint32_t *threads = g_new0(uint32_t, digest->tasks->len + 1);
    uint32_t *next = threads + 1;
    array_each (struct task_info, task, digest->tasks)
        *next++ =
            rec_writer_thread(writer, &(struct rec_thread){.pid = task->pid, .tid = task->tid});
    sched_digest_write(digest, threads, writer);
    rec_writer_flush(writer, now_ns, &(struct health){0}, NULL);
    sched_digest_free(digest);
}

int main(void)
{
    struct simulated_host *host = simulated_host_new(1, CPUS, THREADS, RING_WORDS);
    host->mean_step_ns = STEP_NS;
    struct sched_merge *merge = sched_merge_new(host->rings, host->words, RING_WORDS, CPUS);
    struct timeline *timeline = timeline_new(CPUS, host->now_ns);
    int fd = memfd_create("recording", MFD_CLOEXEC);
    struct rec_writer *writer =
        rec_writer_new(fd, &(struct rec_header){.start_ns = host->now_ns, .hz = 1});
    simulated_host_drain(host, merge, timeline);

    uint64_t events = 0;
    int64_t cpu_ns = 0;
    for (int drain = 1; drain <= SECONDS * DRAINS_PER_SECOND; drain++) {
        for (uint64_t end_ns = host->now_ns + NS_PER_S / DRAINS_PER_SECOND; host->now_ns < end_ns;)
            simulated_host_step(host);
        cpu_ns -= clock_ns(CLOCK_THREAD_CPUTIME_ID);
        events += simulated_host_drain(host, merge, timeline);
        if (drain % DRAINS_PER_SECOND == 0)
            write_span(timeline, writer, host->now_ns);
        cpu_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    struct stat file;
    struct rusage usage;
    fstat(fd, &file);
    getrusage(RUSAGE_SELF, &usage);
    printf("\nReplay of %d CPUs and %d threads: %.1f million events a second, %.0f lost\n"
           "  %.0f ns an event, %.0f%% of one core, %.1f MB a second on disk, %ld MiB at most\n",
           CPUS, THREADS, (double)events / SECONDS / 1e6, (double)sched_merge_lost(merge),
           (double)cpu_ns / (double)events, 100.0 * (double)cpu_ns / SECONDS / NS_PER_S,
           (double)file.st_size / SECONDS / 1e6, usage.ru_maxrss / 1024);
    return 0;
}
