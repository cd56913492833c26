#include "target.h"

#include <libelf.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* Of CPU time, since libFuzzer's own limit is on wall time, which a busy machine stretches. */
enum {
    SECONDS_AN_INPUT = 5
};

static const char *seed_directory;
static timer_t cpu_limit;

void seed_add(const void *plan, size_t plan_size, const void *bytes, size_t size)
{
    static unsigned count;
    g_autofree char *path = g_strdup_printf("%s/%04u", seed_directory, count++);
    FILE *file = fopen(path, "we");
    g_assert_nonnull(file);
    fwrite(plan_size ? plan : "", 1, plan_size, file);
    fwrite(bytes, 1, size, file);
    g_assert_cmpint(fclose(file), ==, 0);
}

bool take_plan(struct bytes *input, void *plan, size_t size)
{
    if (input->size <= size)
        return false;
    memcpy(plan, input->data, size);
    *input = bytes_from(*input, size);
    return true;
}

char *fixture_path(const char *name)
{
    return g_build_filename(g_getenv("PROFD_BUILD"), "tests/fixtures", name, NULL);
}

GBytes *contents_of(const char *path)
{
    char *bytes;
    size_t size;
    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_bytes_new_take(bytes, size);
}

void append_to(int fd, struct bytes bytes)
{
    g_assert_cmpint(write(fd, bytes.data, bytes.size), ==, bytes.size);
}

int memory_file_of(struct bytes bytes)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    append_to(fd, bytes);
    return fd;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
int LLVMFuzzerInitialize(int *argc G_GNUC_UNUSED, char ***argv G_GNUC_UNUSED)
{
    elf_version(EV_CURRENT);
    if ((seed_directory = g_getenv("PROFD_WRITE_SEEDS"))) {
        target_make_seeds();
        _exit(0);
    }
    if (target_prepare)
        target_prepare();
    struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGABRT};
    return timer_create(CLOCK_PROCESS_CPUTIME_ID, &expiry, &cpu_limit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    timer_settime(cpu_limit, 0, &(struct itimerspec){.it_value.tv_sec = SECONDS_AN_INPUT}, NULL);
    g_random_set_seed(1); /* for hash tables */
    target_run((struct bytes){data, size});
    timer_settime(cpu_limit, 0, &(struct itimerspec){0}, NULL);
    return 0;
}
