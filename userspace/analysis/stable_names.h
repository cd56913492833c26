/* Names for frames that are the same in two builds or runs of a program, so that they compare. */
#pragma once

#include "analysis/view.h"

enum side {
    SIDE_BASE,
    SIDE_CURRENT,
    SIDES
};

struct stable_names;

struct stable_names *stable_names_new(void);
void stable_names_free(struct stable_names *names);

/* Notes the code of a sampled stack. seen, by stack, starts as false for each recording. */
void stable_names_note(struct stable_names *names, enum side side,
                       const struct recording *recording, uint32_t stack, bool *seen);

/* These come after all notes, and take printable labels. The caller frees the result. */
char *stable_frame_name(struct stable_names *names, const char *label);
char *stable_program_name(const struct stable_names *names, const char *label);

/* The files whose unnamed code was taken as a whole, or NULL. The caller frees it. */
char *stable_names_pooled(const struct stable_names *names);
