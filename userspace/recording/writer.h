/* Appends to a recording. Everything is buffered until rec_writer_flush(). */
#pragma once

#include <glib.h>

#include "recording/model.h"

struct rec_writer;

/* Borrows fd. With fd -1 every flush fails. */
struct rec_writer *rec_writer_new(int fd, const struct rec_header *header);
void rec_writer_free(struct rec_writer *writer);

/* Each returns the number of an equal definition, which it adds if there is none yet. */
uint32_t rec_writer_cgroup(struct rec_writer *writer, const struct rec_cgroup *cgroup);
uint32_t rec_writer_thread(struct rec_writer *writer, const struct rec_thread *thread);
uint32_t rec_writer_module(struct rec_writer *writer, const struct rec_module *module);
uint32_t rec_writer_location(struct rec_writer *writer, const struct rec_location *location);
uint32_t rec_writer_stack(struct rec_writer *writer, uint32_t caller, uint32_t location);

void rec_writer_sample(struct rec_writer *writer, const struct rec_sample *sample);
void rec_writer_activity(struct rec_writer *writer, const struct rec_activity *activity);
void rec_writer_wait(struct rec_writer *writer, const struct rec_wait *wait);
void rec_writer_cpu_activity(struct rec_writer *writer, const struct rec_cpu_activity *activity);
void rec_writer_gap(struct rec_writer *writer, const struct rec_gap *gap);
void rec_writer_remark(struct rec_writer *writer, const struct rec_remark *remark);
void rec_writer_block(struct rec_writer *writer, const struct rec_block *block);
void rec_writer_steal(struct rec_writer *writer, const struct rec_steal *steal);
void rec_writer_extra_sample(struct rec_writer *writer, const struct rec_sample *sample);
void rec_writer_traced(struct rec_writer *writer, const struct rec_traced *traced);
void rec_writer_event(struct rec_writer *writer, const struct rec_event *event);

/*
 * Writes what was added, and a mark: the recording is whole up to until_ns, and health is what has
 * been counted since its start. On failure the file is as it was; the definitions wait for the next
 * flush, and the rest is dropped.
 */
bool rec_writer_flush(struct rec_writer *writer, uint64_t until_ns, const struct health *health,
                      GError **error);
/* The same, but returns the bytes for the caller to append. */
GBytes *rec_writer_take_flush(struct rec_writer *writer, uint64_t until_ns,
                              const struct health *health);

/* The recording has nothing from its last mark up to this time. */
void rec_writer_skip(struct rec_writer *writer, uint64_t until_ns);

/* In place of a flush: appends a record for each kind of definition, with a payload of them all. */
void rec_writer_put_definitions(struct rec_writer *writer, GString *out);
/* In place of a flush: appends the chunks of the events that were added. */
void rec_writer_put_events(struct rec_writer *writer, GString *out);

/* What the writer's tables and buffers take. */
uint64_t rec_writer_memory_bytes(const struct rec_writer *writer);
