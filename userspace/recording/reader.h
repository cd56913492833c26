/* Reads a recording, finished or not, up to its last whole mark. Trusts nothing in it. */
#pragma once

#include <glib.h>

#include "recording/model.h"

typedef struct recording recording_t;

/*
 * Borrows fd until recording_free(). name is for messages. Reads only the header and the marks, so
 * it is a cheap way to learn what a file covers.
 */
struct recording *recording_open(int fd, const char *name, GError **error);
void recording_free(struct recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording_t, recording_free)

const struct rec_header *recording_header(const struct recording *recording);
uint64_t recording_end_ns(const struct recording *recording);
const struct health *recording_health(const struct recording *recording);
/*
 * Why a part of the file was left unread, in a line that names it; NULL if none was. A visit can
 * find damage that opening did not.
 */
const char *recording_damage(const struct recording *recording);

/*
 * Finishes a recording that has no writer any more, through a writable fd: cuts off what follows
 * the last whole mark and notes the length, so that opening is cheap and truncation shows.
 */
bool recording_seal(struct recording *recording, GError **error);
/* The same, and adds the summaries where they pay and the disk has room. */
bool recording_seal_summed(struct recording *recording, GError **error);
/*
 * Adds to an unsealed recording a flush that takes no time: chunks of events, to which it appends a
 * mark with that health. They are read once it is opened anew. A sealed one stays as it is.
 */
bool recording_append(const struct recording *recording, GString *chunks,
                      const struct health *health, GError **error);

/* What a NULL member would get is skipped without being decoded. Records last for the call. */
struct rec_visitor {
    void (*sample)(void *context, const struct rec_sample *sample);
    void (*activity)(void *context, const struct rec_activity *activity);
    void (*wait)(void *context, const struct rec_wait *wait);
    void (*cpu_activity)(void *context, const struct rec_cpu_activity *activity);
    void (*gap)(void *context, const struct rec_gap *gap);
    void (*remark)(void *context, const struct rec_remark *remark);
    void (*block)(void *context, const struct rec_block *block);
    void (*steal)(void *context, const struct rec_steal *steal);
    /* From a second clock, which runs beside the usual one while a client asks for a higher rate.
     */
    void (*extra_sample)(void *context, const struct rec_sample *sample);
    void (*traced)(void *context, const struct rec_traced *traced);
    void (*event)(void *context, const struct rec_event *event);
};

/* Each includes those before it. */
enum rec_load {
    REC_LOAD_THREADS,
    REC_LOAD_LOCATIONS,
    REC_LOAD_STACKS,
};

void recording_load(struct recording *recording, enum rec_load load);
/* Loads the threads, and all definitions if samples or blocks are wanted; then visits the rest. */
void recording_visit(struct recording *recording, const struct rec_visitor *visitor, void *context);

/* The samples of one thread that have the same functions on their stacks. */
struct rec_sum {
    uint32_t thread, stack;
    bool truncated;
    uint64_t weight_ns;
};

/* All the samples of some processes. */
struct rec_summary {
    uint64_t first_ns, last_ns; /* no sample lies outside these */
    GArray *sums;               /* of struct rec_sum */
    /* Defines only the sums' stacks, and of a location only what label_frame() needs. */
    struct recording *code;
};

/*
 * Summaries that have, among others, all samples of the selected threads; they are far quicker to
 * read than the samples. NULL if the recording lacks any. The caller frees the array, whose members
 * last until recording_free().
 */
GPtrArray *recording_summaries(struct recording *recording, const bool *selected);

struct rec_flush {
    uint64_t since_ns, until_ns;
    struct health health; /* counted in this time alone */
};

/* The times that the recording covers, in order (struct rec_flush). The caller frees it. */
GArray *recording_flushes(struct recording *recording);

/*
 * The definitions, during and after a visit; a pointer is valid until recording_free(). Every
 * number that the reader hands out is in range, and a stack's caller has a lower number than the
 * stack. Cgroup 0 and module 0 have all members NULL.
 */
uint32_t recording_thread_count(const struct recording *recording);
uint32_t recording_location_count(const struct recording *recording);
uint32_t recording_stack_count(const struct recording *recording);
const struct rec_cgroup *recording_cgroup(const struct recording *recording, uint32_t number);
const struct rec_thread *recording_thread(const struct recording *recording, uint32_t number);
const struct rec_module *recording_module(const struct recording *recording, uint32_t number);
const struct rec_location *recording_location(const struct recording *recording, uint32_t number);
const struct rec_stack *recording_stack(const struct recording *recording, uint32_t number);

/* Gives a location other names. They are borrowed until recording_free(). */
void recording_rename(struct recording *recording, uint32_t location, uint64_t function_offset,
                      const struct source_frame *frames, uint32_t frame_count);
