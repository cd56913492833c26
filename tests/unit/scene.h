/* Makes up recordings for the tests of reports, and runs profctl on them. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/json_fields.h"
#include "recording/writer.h"

/* The wall clock at a scene's time 0: 2027-01-02 03:00:00 UTC. */
#define SCENE_EPOCH_S INT64_C(1798858800)
#define SECONDS(s) ((uint64_t)((s) * (double)NS_PER_S))

struct scene {
    struct rec_writer *writer;
    int fd;
    uint32_t hz;
    struct health health;
};

/* cmocka's setup and teardown: each test gets an empty working directory. */
int scene_enter_directory(void **state);
int scene_leave_directory(void **state);
#define SCENE_TEST(test) \
    cmocka_unit_test_setup_teardown(test, scene_enter_directory, scene_leave_directory)

struct scene scene_begin(const char *path, double start_s, uint32_t hz);
void scene_end(struct scene *scene, double end_s);

/* The main thread of a process that started at time 0. cgroup may be NULL. */
uint32_t scene_process(struct scene *scene, uint32_t pid, const char *name,
                       const struct rec_cgroup *cgroup);
uint32_t scene_function(struct scene *scene, uint32_t caller, const char *name);
/* Of native functions, as in "main;work". Those of the kernel start with "k:". */
uint32_t scene_stack(struct scene *scene, const char *frames);
void scene_samples(struct scene *scene, double time_s, uint32_t thread, uint32_t stack,
                   unsigned count);

/* Bytes picked to upset the readers of folded files, JSON and terminals. */
char *scene_hostile_name(GRand *random);
void assert_printable(const char *text);
void assert_contains(const char *text, const char *part);

/* Before a command: without its capabilities, root too is held to the modes of files. */
#define WITHOUT_PRIVILEGE "$([ $(id -u) = 0 ] && echo setpriv --bounding-set=-all) "

typedef struct outcome {
    int code;
    char *out, *err;
} outcome_t;

void outcome_clear(struct outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outcome_t, outcome_clear)

/* Runs a shell command line in UTC, with the built profctl on the PATH. */
struct outcome scene_run(const char *command);
/* The command must succeed with exactly this output. remark, if not NULL, is a part of stderr. */
void assert_prints(const char *command, const char *out, const char *remark);
/* The command must exit with this code, one line on stderr, and no output. */
void assert_refused(const char *command, int code, const char *part_of_line);
json_object *scene_run_json(const char *command);
/* The value at a JSON pointer such as "/threads/0/pid", which must exist. */
json_object *json_at(json_object *root, const char *pointer);

#define assert_json_int(root, pointer, value) \
    assert_int_equal(json_object_get_int64(json_at(root, pointer)), value)
#define assert_json_text(root, pointer, text) \
    assert_string_equal(json_object_get_string(json_at(root, pointer)), text)
