/* What a report says of a recorded stack. A note outlives its recording. */
#pragma once

#include "recording/reader.h"

#define NO_STACK "[no stack]"

/* What a thread that is blocked in a stack waits for. The first four are never by choice. */
enum blocker {
    BLOCKER_LOCK,
    BLOCKER_DISK,
    BLOCKER_KERNEL, /* any other uninterruptible sleep, or being stopped */
    BLOCKER_OUTPUT, /* room in a pipe or socket, or a connection */
    BLOCKER_INPUT,
    BLOCKER_THREAD, /* a condition variable, a semaphore or a bare futex */
    BLOCKER_UNKNOWN,
    BLOCKER_SLEEP,
    BLOCKER_CHILD,  /* the end of a process or thread */
    BLOCKER_EVENTS, /* epoll and its like, a connection to accept, or a signal */
};

struct stack_note {
    char *folded;       /* "outermost;...;leaf", not yet printable */
    size_t user_length; /* of folded, up to its kernel frames; all of it if it has no others */
    char *leaf;         /* the innermost function outside the kernel, if there is one */
    char *function;     /* the innermost that is not the C library's either */
    char *named;        /* the same; or if it has no name, the nearest frame that has one */
    char *brief;        /* "library call < function < its caller" */
    enum blocker blockers[2]; /* by whether the sleep is uninterruptible */
};

/* These take NULL. */
struct stack_note *stack_note_ref(struct stack_note *note);
void stack_note_unref(struct stack_note *note);

/* The notes on one recording's stacks, each made when it is first asked for. */
typedef struct stack_notes stack_notes_t;

struct stack_notes *stack_notes_new(const struct recording *recording);
void stack_notes_free(struct stack_notes *notes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stack_notes_t, stack_notes_free)

/* Borrowed. That of stack 0 says NO_STACK. */
struct stack_note *stack_notes_get(struct stack_notes *notes, uint32_t stack);
/* Borrowed too: its note's leaf, at a small part of a note's cost. */
const char *stack_notes_leaf(struct stack_notes *notes, uint32_t stack);
