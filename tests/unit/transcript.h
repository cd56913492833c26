/* A recording's contents as lines of text, one to a record, for comparing them. */
#pragma once

#include "recording/reader.h"

/* Each adds a line to a GPtrArray. */
void transcribe_header(void *lines, const struct rec_header *header);
void transcribe_cgroup(void *lines, uint32_t number, const struct rec_cgroup *cgroup);
void transcribe_thread(void *lines, uint32_t number, const struct rec_thread *thread);
void transcribe_module(void *lines, uint32_t number, const struct rec_module *module);
void transcribe_location(void *lines, uint32_t number, const struct rec_location *location);
void transcribe_stack(void *lines, uint32_t number, const struct rec_stack *stack);
extern const struct rec_visitor transcribe_event;

/* All of it but the marks. Fails the test if a stack cannot be followed to its root. */
GPtrArray *transcribe(struct recording *recording);
