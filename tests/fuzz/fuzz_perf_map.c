/* A perf map that grows and is replaced. A name must be the one that a plain search finds. */
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "jit/perf_map.h"
#include "target.h"

enum {
    STEPS = 4,
    LOOKUPS_A_STEP = 12,
    WORK = 4 << 20,
};

struct plan {
    uint8_t memory_shift, work_shift;
    uint8_t unstamped; /* a bit for each step whose samples lack the map's size */
    uint8_t padding, stride;
};

struct line {
    struct jit_entry entry;
    uint64_t counts_from; /* this size of the file on */
};

static GArray *lines_of(const GString *text)
{
    GArray *lines = array_of(struct line);
    for (size_t at = 0, length; at < text->len; at += length + 1) {
        length = (char *)rawmemchr(text->str + at, '\n') - (text->str + at);
        struct line line = {.counts_from = at + MIN(length + 1, JIT_HEAD_MAX)};
        if (perf_map_parse_line(text->str + at, length, &line.entry) == JIT_ENTRY_LOAD)
            g_array_append_val(lines, line);
    }
    return lines;
}

/* The last line that was there, or else the first later one. */
static void check_name(GArray *lines, uint64_t address, uint64_t size, const char *name)
{
    const struct jit_entry *expected = NULL;
    array_each (struct line, line, lines)
        if (address - line->entry.start < line->entry.size &&
            (!expected || line->counts_from <= size))
            expected = &line->entry;
    g_assert_nonnull(expected);
    g_assert_cmpmem(name, strlen(name), expected->name, expected->name_length);
}

static struct jit_budget budget_of(const struct plan *plan)
{
    return (struct jit_budget){WORK >> plan->work_shift % 16, true, 256 << plan->memory_shift % 12};
}

/* size is UINT64_MAX where any name will do. */
static void look_up(const struct plan *plan, struct perf_map *map, GArray *lines,
                    struct jit_moment moment, uint64_t size)
{
    for (unsigned i = 0; i < MIN(lines->len, LOOKUPS_A_STEP); i++) {
        const struct jit_entry *entry =
            &g_array_index(lines, struct line, i * (plan->stride + 1) % lines->len).entry;
        uint64_t address = entry->start + entry->size * UINT64_C(1) * (i % 3) / 2;
        struct jit_budget budget = budget_of(plan);
        const char *name = perf_map_find(map, address, moment, &budget);
        if (name && size != UINT64_MAX)
            check_name(lines, address, size, name);
    }
}

/* One long line in the middle makes it cross chunks, or be a backlog that is read from its end. */
static GString *padded_text(const struct plan *plan, struct bytes input)
{
    static const size_t sizes[] = {0, JIT_NAME_MAX, JIT_CHUNK_BYTES - 100, (1 << 20) + 100};
    size_t padding = plan->padding < G_N_ELEMENTS(sizes) ? sizes[plan->padding] : 0;
    g_autofree char *filler = g_strnfill(padding, 'x');
    GString *text = g_string_new_len((const char *)input.data, (gssize)input.size);
    g_string_insert_len(text, (gssize)input.size / 2, filler, (gssize)padding);
    return g_string_append_c(text, '\n');
}

/* So that a run does not depend on the clock's ticks. */
static int touch(int fd, uint64_t step)
{
    futimens(fd, (struct timespec[]){{0}, {(time_t)(UINT32_MAX + step), 0}});
    return fd;
}

void target_run(struct bytes input)
{
    struct plan plan;
    if (!take_plan(&input, &plan, sizeof(plan)))
        return;
    g_autoptr(GString) text = padded_text(&plan, input);
    g_autoptr(GArray) lines = lines_of(text);
    auto_fd int fd = memory_file_of((struct bytes){0});
    struct perf_map *map = perf_map_new(dup(fd));
    const uint64_t sizes[STEPS] = {input.size / 3, text->len - input.size / 3, text->len,
                                   text->len};
    struct jit_moment moment;
    struct jit_budget budget;

    for (uint64_t step = 0, size = 0; step < STEPS; step++) {
        moment = (struct jit_moment){clock_ns(CLOCK_MONOTONIC),
                                     plan.unstamped >> step & 1 ? -1 : (int64_t)size};
        uint64_t grown = sizes[step];
        if (grown > size) {
            append_to(fd, (struct bytes){(const uint8_t *)text->str + size, grown - size});
            touch(fd, step);
        }
        budget = budget_of(&plan);
        perf_map_refresh(map, &budget);
        look_up(&plan, map, lines, moment, size);
        size = grown;
    }

    budget = budget_of(&plan);
    perf_map_replace(map, touch(memory_file_of(bytes_from(input, plan.stride)), STEPS), &budget);
    look_up(&plan, map, lines, moment, UINT64_MAX);
    perf_map_free(map);
}

void target_make_seeds(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int seed = 0; seed < 32; seed++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int line = 0; line < (seed % 8 ? 12 : 180); line++) {
            int start = g_rand_int_range(random, 0, 1 << 14);
            g_string_append_printf(text,
                                   seed % 3 ? "%x %x JS:*f%d\n" : "0x%016x 0x%016x A.m%d()\r\n",
                                   start, 1 << start % 10, line);
        }
        const struct plan plan = {seed * 5, seed % 5 ? 0 : seed, seed, seed, seed % 4};
        seed_add(&plan, sizeof(plan), text->str, text->len);
    }
}
