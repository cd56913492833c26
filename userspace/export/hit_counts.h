/* How often each stack reached a probe, written as bcc's stackcount writes it. */
#pragma once

#include <stdio.h>

#include "analysis/view.h"

struct hit_style {
    gboolean folded, json;
    gboolean per_process;
    gboolean offsets;   /* into functions */
    gboolean verbose;   /* with each frame's file and offset in it */
    gboolean delimited; /* between kernel and user frames */
};

typedef struct hit_counts hit_counts_t;

struct hit_counts *hit_counts_new(const struct hit_style *style);
void hit_counts_free(struct hit_counts *counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(hit_counts_t, hit_counts_free)

/* The hits are the view's extra samples. */
void hit_counts_add(struct hit_counts *counts, const struct view *view);
/* The most frequent last. Forgets them, and returns how many hits there were. */
uint64_t hit_counts_write(struct hit_counts *counts, FILE *out);
