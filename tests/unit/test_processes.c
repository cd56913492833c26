#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail
#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "process/processes.h"

#define STEP_NS (500 * NS_PER_MS)

/* This process, with a page of code to spare, and a clock that the test moves. */
struct watched {
    struct errands *errands;
    struct processes *processes;
    struct process *process;
    void *code;
    uint64_t now_ns;
};

static void sample_with(struct watched *watched, uint64_t code_pages)
{
    g_autofree struct sample_record *sample = g_new0(struct sample_record, 1);
    sample->task.pid = sample->task.tid = getpid();
    sample->code_pages = code_pages;
    watched->process = processes_for_sample(watched->processes, sample);
    assert_non_null(watched->process);
}

static bool knows_code(const struct watched *watched)
{
    return mappings_find(watched->process->mappings, (uintptr_t)watched->code);
}

static void step(struct watched *watched)
{
    watched->now_ns += STEP_NS;
    processes_expire(watched->processes, watched->now_ns);
}

/* Returns how often the process was looked at. */
static unsigned rest(struct watched *watched, uint64_t ns)
{
    unsigned checks = 0;
    for (uint64_t end_ns = watched->now_ns + ns; watched->now_ns < end_ns;) {
        step(watched);
        checks += watched->process->checked_ns == watched->now_ns;
    }
    return checks;
}

static int watch_self(void **state)
{
    struct watched *watched = *state = g_new0(struct watched, 1);
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    watched->code = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    close_fd(&fd);
    watched->errands = errands_new(60 * NS_PER_S);
    watched->processes = processes_new(watched->errands);
    /* Ahead of the real clock, by which code is marked as gone. */
    watched->now_ns = clock_ns(CLOCK_MONOTONIC) + 3600 * NS_PER_S;
    sample_with(watched, 2);
    rest(watched, 600 * NS_PER_S);
    return !knows_code(watched);
}

static int stop_watching(void **state)
{
    g_autofree struct watched *watched = *state;
    processes_free(watched->processes);
    errands_free(watched->errands);
    return 0;
}

static void a_process_whose_code_stays_is_checked_once_a_minute(void **state)
{
    struct watched *watched = *state;
    assert_int_equal(rest(watched, 600 * NS_PER_S), 10);
    assert_true(knows_code(watched));
    munmap(watched->code, 1);
}

static void code_that_a_sleeper_unmapped_is_forgotten_within_a_minute(void **state)
{
    struct watched *watched = *state;
    munmap(watched->code, 1);
    rest(watched, 60 * NS_PER_S + STEP_NS);
    assert_false(knows_code(watched));
}

static void a_sample_with_less_code_ends_the_pause(void **state)
{
    struct watched *watched = *state;
    while (!rest(watched, STEP_NS))
        continue;
    munmap(watched->code, 1);
    sample_with(watched, 1);
    rest(watched, 2 * NS_PER_S + STEP_NS);
    assert_false(knows_code(watched));
}

#define watching(test) cmocka_unit_test_setup_teardown(test, watch_self, stop_watching)

int main(void)
{
    const struct CMUnitTest tests[] = {
        watching(a_process_whose_code_stays_is_checked_once_a_minute),
        watching(code_that_a_sleeper_unmapped_is_forgotten_within_a_minute),
        watching(a_sample_with_less_code_ends_the_pause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
