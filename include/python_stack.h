/* A thread's Python frames, how they travel, and how they join its native frames. */
#pragma once

#include <stdbool.h>

#include "python_layout.h"
#include "records.h"

/* An interpreted frame is a hash of its code's names and lines, and its place in that code. */
enum {
    PYTHON_PLACE_BITS = 16,
    PYTHON_PLACE_NOT_BEGUN = 0, /* else one more than the instruction's index */
    PYTHON_PLACE_TOO_FAR = (1 << PYTHON_PLACE_BITS) - 1,
};

static inline __u64 python_code_id(__u64 hash)
{
    return (__u64)FRAME_INTERPRETED << FRAME_KIND_SHIFT |
           (hash >> (64 - FRAME_KIND_SHIFT) & ~(__u64)PYTHON_PLACE_TOO_FAR);
}

static inline __u64 python_frame_code(__u64 frame)
{
    return frame & ~(__u64)PYTHON_PLACE_TOO_FAR;
}

static inline __u32 python_frame_place(__u64 frame)
{
    return frame & PYTHON_PLACE_TOO_FAR;
}

enum {
    PYTHON_TEXT_BYTES = 1024,
    PYTHON_LINES_BYTES = 6144,
    PYTHON_DATA_BYTES = 2 * PYTHON_TEXT_BYTES + PYTHON_LINES_BYTES,
    PYTHON_HASH_WORDS = 4,
};

struct python_text {
    __u16 bytes; /* 0 if it could not be read */
    __u8 width;  /* of a character */
    __u8 is_cut;
};

/* Sent when a code object is first met. Its data are its name, its file and its line table. */
struct python_code_record {
    struct record_header header;
    __u64 id;
    union {
        struct {
            struct python_text name, file;
            __s32 first_line;
            __u32 data_bytes;
        };
        __u64 summary[2];
    };
    __u64 data[PYTHON_DATA_BYTES / sizeof(__u64) + PYTHON_HASH_WORDS];
};

static inline __u64 python_code_bytes(const struct python_code_record *code)
{
    return __builtin_offsetof(struct python_code_record, data) + code->data_bytes;
}

enum {
    PYTHON_SENT_SETS = 1 << 13
};

/* The ids of the code that the daemon has. It clears them to have the code sent again. */
struct python_sent {
    __u64 sets[PYTHON_SENT_SETS][2];
};

enum {
    PYTHON_STACK_WORDS = MAX_USER_FRAMES + MAX_USER_FRAMES / 4
};

/*
 * Innermost first. Each call of the evaluation loop gives an address in its native frame, and then
 * the one or more frames that it runs.
 */
struct python_stack {
    struct record_header header;
    __u32 count, next; /* the words before next have joined the native frames */
    __u8 minor;        /* of the version whose layout was read */
    __u8 is_cut;
    __u8 just_joined; /* at the last native frame */
    __u64 words[PYTHON_STACK_WORDS];
};

static inline void python_stack_clear(struct python_stack *stack)
{
    stack->count = stack->next = 0;
    stack->minor = stack->just_joined = 0;
}

static inline __u64 python_stack_bytes(const struct python_stack *stack)
{
    return __builtin_offsetof(struct python_stack, words) + stack->count * sizeof(__u64);
}

static inline __u64 python_stack_word(const struct python_stack *stack, __u64 index)
{
    keep_value(index);
    return index < PYTHON_STACK_WORDS && index < stack->count ? stack->words[index] : 0;
}

/* The next of the frames that run in the native stack from low up to high; 0 after the last. */
static inline __u64 python_stack_take(struct python_stack *stack, __u64 low, __u64 high)
{
    __u64 word = python_stack_word(stack, stack->next);
    if (frame_kind(word) != FRAME_INTERPRETED) {
        if (!word || word < low || word >= high)
            return 0;
        word = python_stack_word(stack, ++stack->next);
    }
    stack->next++;
    return word;
}

static inline bool python_stack_ends_cut(const struct python_stack *stack)
{
    return stack->is_cut && stack->next == stack->count;
}

/* Under -X perf, generated code that calls the loop stands for the frame that has just joined. */
static inline bool python_stack_hides(const struct python_stack *stack, __u64 frame)
{
    return frame_kind(frame) == FRAME_GENERATED && stack->just_joined &&
           stack->minor >= PYTHON_TRAMPOLINE_MINOR;
}
