/* The parts of a pprof profile, as go tool pprof reads them. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/fd.h"
#include "export/pprof.h"
#include "scene.h"

enum {
    STACKS = 100
};

/* Two processes of one name run the same stacks, each for 10 ms. */
static struct pprof *make_profile(void)
{
    struct scene scene = scene_begin("a.rec", 0, 100);
    for (unsigned i = 0; i < 2 * STACKS; i++) {
        g_autofree char *frames = g_strdup_printf("main;work;leaf_number_%u", i / 2);
        scene_samples(&scene, 1, scene_process(&scene, 1 + i % 2, "app", NULL),
                      scene_stack(&scene, frames), 1);
    }
    scene_end(&scene, 2);
    auto_fd int fd = open("a.rec", O_RDONLY | O_CLOEXEC);
    g_autoptr(recording_t) recording = recording_open(fd, "a.rec", NULL);
    struct view view = view_of(recording, RANGE_ALL);
    struct pprof *pprof = pprof_new(STACKS_CPU, PPROF_BY_SERVICE);
    pprof_add(pprof, &view);
    assert_int_equal(pprof_sample_count(pprof), STACKS);
    return pprof;
}

/* Returns how many there are. Merged, they must be the whole. */
static unsigned write_parts(struct pprof_limits limits)
{
    g_autoptr(pprof_t) pprof = make_profile();
    unsigned parts = 0;
    for (uint32_t next = 0; next < STACKS; parts++) {
        g_autofree char *name = g_strdup_printf("%u.pb.gz", parts);
        FILE *out = fopen(name, "we");
        next = pprof_write_part(pprof, next, limits, (struct range){1, 2}, out);
        assert_int_equal(fclose(out), 0);
    }
    assert_prints(
        "go tool pprof -top -nodefraction=0 -unit=ms *.pb.gz | "
        "awk '/ leaf_/ && $1 == \"20ms\" { n++ } / main$/ { all = $4 } END { print n, all }'",
        "100 2000ms\n", NULL);
    return parts;
}

static void parts_keep_to_a_number_of_samples(void **state G_GNUC_UNUSED)
{
    assert_int_equal(write_parts((struct pprof_limits){33, SIZE_MAX}), 4);
}

static void parts_keep_to_a_size(void **state G_GNUC_UNUSED)
{
    assert_in_range(write_parts((struct pprof_limits){UINT32_MAX, 1000}), 6, 12);
    assert_prints("for part in *.pb.gz; do gzip -dc $part | wc -c; done | awk '$1 > 1000'", "",
                  NULL);
}

static void a_sample_that_is_too_large_goes_alone(void **state G_GNUC_UNUSED)
{
    assert_int_equal(write_parts((struct pprof_limits){UINT32_MAX, 1}), STACKS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE_TEST(parts_keep_to_a_number_of_samples),
        SCENE_TEST(parts_keep_to_a_size),
        SCENE_TEST(a_sample_that_is_too_large_goes_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
