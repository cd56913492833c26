/* Defines in a new recording what a view's records refer to, each on its first use. */
#pragma once

#include "analysis/view.h"
#include "recording/writer.h"

typedef struct rec_numbers {
    const struct view *view;
    struct rec_writer *writer;
    uint32_t *threads, *locations, *stacks; /* the new numbers by the old; 0 until defined */
} rec_numbers_t;

struct rec_numbers rec_numbers_of(const struct view *view, struct rec_writer *writer);
void rec_numbers_clear(struct rec_numbers *numbers);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(rec_numbers_t, rec_numbers_clear)

/* 0 stays 0. A thread that the view does not select becomes a bystander. */
uint32_t rec_numbers_thread(struct rec_numbers *numbers, uint32_t thread);
uint32_t rec_numbers_stack(struct rec_numbers *numbers, uint32_t stack);
