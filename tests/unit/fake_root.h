/* A temporary directory that stands for a process's or a node's root, as a cmocka fixture. */
#pragma once

#include <stddef.h>

struct fake_root {
    char *path;
    int fd;
};

/* It starts with an empty tmp/. */
int fake_root_setup(void **state);
int fake_root_teardown(void **state);
#define IN_FAKE_ROOT(test) \
    cmocka_unit_test_setup_teardown(test, fake_root_setup, fake_root_teardown)

/* Writes a file with open()'s flags, making its directories. */
void fake_root_write(const struct fake_root *root, const char *path, int flags, const void *bytes,
                     size_t length);
