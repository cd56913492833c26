/* Tells from the functions on its stack what a blocked thread waits for. */
#pragma once

#include "analysis/stack_note.h"

/* Each list is innermost first, and ends with NULL. */
enum blocker blocker_of(char *const *kernel, char *const *user, bool uninterruptible);

/* How many of the innermost user frames only implement a lock or a join. */
unsigned blocker_depth(char *const *user);

static inline bool blocker_is_involuntary(enum blocker blocker)
{
    return blocker <= BLOCKER_OUTPUT;
}

/* One word, such as "lock". */
const char *blocker_name(enum blocker blocker);
