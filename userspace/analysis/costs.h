/* What the functions of a profile cost, or its groups. */
#pragma once

#include "analysis/profile.h"

struct cost {
    const char *name;  /* valid as long as the profile is unchanged */
    uint64_t total_ns; /* of the stacks that it is in, each counted once */
    uint64_t self_ns;  /* of the stacks that end in it; in a group, that end in hottest */
    /* Of a group: */
    const char *hottest;     /* the function with the most time of its own */
    const struct task *task; /* NULL unless it is a thread or process */
};

/* A profile of the shape that the functions below need. */
struct profile *costs_profile_new(enum stack_kind kind, enum grouping grouping);

/* Arrays of struct cost, the costliest first. The first is for GROUP_NONE. */
GArray *costs_of_functions(const struct profile *profile, bool sort_by_total);
GArray *costs_of_groups(const struct profile *profile);

/*
 * A function's total, split by who calls it or by what it calls. "[self]" is its own time, and
 * "[none]" the caller of an outermost frame. With recursion a stack can count for several, but once
 * for each. self_ns is of the stacks that end in the callee of the two.
 */
GArray *costs_of_neighbours(const struct profile *profile, const char *function, bool callers);
