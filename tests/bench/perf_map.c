/* Usage: perf_map LINES LIVE_RANGES. Times naming from the two ends of a growing map. */
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "jit/jit_names.h"

enum {
    FIRST_ADDRESS = 0x1000,
    HOT_RANGES = 2000,
    FINDS = 2000000,
    NEW_LINES = 100000,
};

struct bench {
    FILE *map;
    uint64_t lines, live;
    struct jit_names *names;
    int root_fd;
    int64_t longest_ns;
};

static uint64_t address_of(const struct bench *bench, uint64_t line)
{
    return UINT64_C(0x7f0000000000) + line * 1000003 % bench->live * 256;
}

static void write_lines(struct bench *bench, uint64_t count)
{
    for (; count; count--, bench->lines++)
        fprintf(bench->map, "%lx f0 JS:*function%lu /srv/app/module.js:12:34\n",
                address_of(bench, bench->lines), bench->lines);
    fflush(bench->map);
}

static struct jit_moment now(const struct bench *bench)
{
    return (struct jit_moment){clock_ns(CLOCK_MONOTONIC), ftell(bench->map)};
}

static void time_until_named(struct bench *bench, const char *what, uint64_t address)
{
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct jit_moment moment = now(bench);
    const char *name = NULL;
    int calls = 0;
    for (; !name && calls < 10000; calls++) {
        int64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        jit_names_refresh(bench->names, bench->root_fd);
        name = jit_names_find(bench->names, address, moment);
        bench->longest_ns = MAX(bench->longest_ns, clock_ns(CLOCK_THREAD_CPUTIME_ID) - before);
    }
    printf("%s: %s after %d calls, %.2f ms\n", what, name ? "named" : "unnamed", calls,
           (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / NS_PER_MS);
}

static void time_hot_finds(struct bench *bench)
{
    uint64_t hot[HOT_RANGES];
    for (int i = 0; i < HOT_RANGES; i++)
        hot[i] = address_of(bench, bench->lines - 1 - i);
    struct jit_moment moment = now(bench);
    int named = 0;
    int64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < FINDS; i++)
        named += jit_names_find(bench->names, hot[i % HOT_RANGES], moment) != NULL;
    printf("hot look-up: %.0f ns, %d of %d named\n",
           (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / FINDS, named, FINDS);
}

int main(int count, char **words)
{
    g_assert(count == 3);
    g_autofree char *root = g_dir_make_tmp("profd-bench-XXXXXX", NULL);
    g_autofree char *tmp = g_build_filename(root, "tmp", NULL);
    g_autofree char *path = g_build_filename(tmp, "perf-1.map", NULL);
    mkdir(tmp, 0700);
    struct bench bench = {
        .map = fopen(path, "we"),
        .live = g_ascii_strtoull(words[2], NULL, 10),
        .names = jit_names_new(&(struct jit_owner){1, geteuid(), 0}, 4 << 20),
        .root_fd = open(root, O_PATH | O_CLOEXEC),
    };
    fprintf(bench.map, "%x 10 first\n", FIRST_ADDRESS);
    write_lines(&bench, g_ascii_strtoull(words[1], NULL, 10));
    printf("map: %.1f MB\n", (double)ftell(bench.map) / 1e6);
    time_until_named(&bench, "a recent line", address_of(&bench, bench.lines - HOT_RANGES));
    time_until_named(&bench, "the first line", FIRST_ADDRESS);
    time_hot_finds(&bench);
    write_lines(&bench, NEW_LINES);
    time_until_named(&bench, "100,000 more lines", address_of(&bench, bench.lines - 1));
    printf("longest call: %.1f ms; memory: %lu kB\n", (double)bench.longest_ns / NS_PER_MS,
           jit_names_report(bench.names).memory_bytes / 1000);
    jit_names_free(bench.names);
    return unlink(path) || rmdir(tmp) || rmdir(root);
}
