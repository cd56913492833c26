/*
 * Usage: busy_host DIR CPUS WINDOWS
 * Writes the minute-long windows of a host whose CPUs are all busy: 40 programs of 10 threads each,
 * with pids from 100 in steps of 100. The last of them runs in the first window only.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "recording/reader.h"
#include "recording/writer.h"

enum {
    HZ = 49,
    PROGRAMS = 40,
    THREADS = 10,
    FUNCTIONS = 2000, /* in a program */
    SITES = 4,        /* in a function */
    SHARED_DEPTH = 12,
    FLUSH_SECONDS = 3,
};

struct host {
    GRand *random;
    uint32_t cpus, programs;
    struct rec_writer *writer;
    uint32_t threads[PROGRAMS][THREADS], locations[PROGRAMS][FUNCTIONS * SITES];
};

static uint32_t below(struct host *host, uint32_t limit)
{
    return g_rand_int(host->random) % limit;
}

static uint32_t location_of(struct host *host, uint32_t program, uint32_t place)
{
    uint32_t *number = &host->locations[program][place], function = place / SITES;
    if (*number)
        return *number;
    g_autofree char *path = g_strdup_printf("/usr/bin/service%u", program);
    g_autofree char *name =
        g_strdup_printf("service%u::Stage%x::handle%u", program, function * 2654435761U, function);
    g_autofree char *file = g_strdup_printf("src/part%u.cc", function / 16);
    const struct source_frame frame = {.function = name, .file = file, .line = place % 900};
    const struct rec_location location = {
        rec_writer_module(host->writer, &(struct rec_module){.path = path}), place * 64UL,
        function * 64UL * SITES, &frame, 1};
    return *number = rec_writer_location(host->writer, &location);
}

/* 20 to 29 frames. Below a common trunk, a function mostly calls its favourite. */
static uint32_t random_stack(struct host *host, uint32_t program)
{
    uint32_t stack = 0, place = 0;
    for (uint32_t depth = 0; depth < 20 + place % 10; depth++) {
        uint32_t choice = depth < SHARED_DEPTH || below(host, 10) ? 0 : 1 + below(host, 2);
        place = (place * 31 + depth * 977 + choice * 1237 + 1) % (FUNCTIONS * SITES);
        stack = rec_writer_stack(host->writer, stack, location_of(host, program, place));
    }
    return rec_writer_stack(host->writer, stack,
                            location_of(host, program, place / SITES * SITES + below(host, SITES)));
}

static void write_second(struct host *host, uint64_t start_ns)
{
    for (uint32_t i = 0; i < HZ * host->cpus; i++) {
        uint32_t program = below(host, host->programs);
        const struct rec_sample sample = {start_ns + i * (NS_PER_S / HZ / host->cpus) +
                                              below(host, 50000),
                                          NS_PER_S / HZ,
                                          host->threads[program][below(host, THREADS)],
                                          i % host->cpus,
                                          random_stack(host, program),
                                          false};
        rec_writer_sample(host->writer, &sample);
    }
    for (uint32_t i = 0; i < host->programs * THREADS; i++) {
        struct rec_activity activity = {.thread = host->threads[i / THREADS][i % THREADS],
                                        .start_ns = start_ns,
                                        .end_ns = start_ns + NS_PER_S,
                                        .run_ns = below(host, NS_PER_S / 4),
                                        .wait_ns = below(host, NS_PER_S / 50),
                                        .switches = below(host, 500),
                                        .state = REC_SLEEPING};
        activity.blocked_ns = NS_PER_S - activity.run_ns - activity.wait_ns;
        rec_writer_activity(host->writer, &activity);
    }
}

static bool write_window(struct host *host, const char *directory, uint32_t window)
{
    g_autofree char *path = g_strdup_printf("%s/%u.rec", directory, window);
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    const struct rec_header header = {
        .host = "busy", .start_ns = NS_PER_S * 60 * (window + 1), .hz = HZ, .sched = true};
    host->writer = rec_writer_new(fd, &header);
    host->programs = PROGRAMS - (window > 0);
    memset(host->locations, 0, sizeof(host->locations));
    for (uint32_t i = 0; i < host->programs * THREADS; i++) {
        uint32_t pid = 100 * (i / THREADS + 1);
        const struct rec_thread thread = {
            .pid = pid, .tid = pid + i % THREADS, .process_name = "service", .name = "worker"};
        host->threads[i / THREADS][i % THREADS] = rec_writer_thread(host->writer, &thread);
    }
    for (uint64_t second = 1; second <= 60; second++) {
        write_second(host, header.start_ns + (second - 1) * NS_PER_S);
        if (second % FLUSH_SECONDS == 0)
            rec_writer_flush(host->writer, header.start_ns + second * NS_PER_S, &(struct health){0},
                             NULL);
    }
    rec_writer_free(host->writer);
    g_autoptr(recording_t) recording = recording_open(fd, path, NULL);
    return recording && recording_seal_summed(recording, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    g_autofree struct host *host = g_new0(struct host, 1);
    g_autoptr(GRand) random = host->random = g_rand_new_with_seed(1);
    host->cpus = strtoul(argv[2], NULL, 10);
    for (uint32_t window = 0; window < strtoul(argv[3], NULL, 10); window++)
        if (!write_window(host, argv[1], window))
            return 1;
    return 0;
}
