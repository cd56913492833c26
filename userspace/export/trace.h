/*
 * The scheduler events of any number of views, as a trace that never contradicts itself: each
 * switch starts from whoever the last one left on that CPU, no thread is on two CPUs, and no two
 * times are equal. Where a CPU's thread is not selected or not known, a stand-in has the CPU.
 * Times are on CLOCK_BOOTTIME.
 */
#pragma once

#include "analysis/view.h"

/* Its tid is 0 if it is the idle task, and above those that Linux gives out if it is a stand-in. */
struct trace_thread {
    uint64_t start_ns;
    const char *name, *process_name; /* printable; equal names are at equal addresses */
    uint32_t pid, tid;
    uint32_t parent_pid; /* as first seen */
    int32_t priority;
};

enum trace_event_kind {
    TRACE_NAME,    /* thread is about to appear for the first time, or has changed */
    TRACE_SWITCH,  /* from current to thread */
    TRACE_WAKING,  /* of thread, which is on thread_cpu, by current or by an interrupt */
    TRACE_NEW,     /* likewise. Its name follows. */
    TRACE_MIGRATE, /* of thread, from thread_cpu to target_cpu */
    TRACE_LOSS,
};

struct trace_event {
    enum trace_event_kind kind;
    uint64_t time_ns;
    uint32_t cpu;
    const struct trace_thread *current, *thread;
    uint32_t left_in; /* current's state after a switch, in the kernel's bits */
    uint32_t thread_cpu, target_cpu;
    bool thread_is_running;
};

typedef void trace_event_fn(void *context, const struct trace_event *event);

struct trace *trace_new(trace_event_fn *write, void *context);
void trace_free(struct trace *trace);

/* Returns false, and the trace will not finish, if the view is of another boot than the first. */
bool trace_add(struct trace *trace, const struct view *view);
/* Whether no selected thread has had an event. */
bool trace_is_empty(const struct trace *trace);
/* Fails if no view had any traced time. */
bool trace_finish(struct trace *trace, GError **error);

/* Of the latest view. */
uint64_t trace_time(const struct trace *trace, uint64_t time_ns);
struct trace_thread trace_describe(struct trace *trace, uint32_t definition);
