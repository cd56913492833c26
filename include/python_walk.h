/*
 * Reads a thread's Python frames. The kernel's walk and the daemon's are both compiled from this.
 * It needs no address in the interpreter, so it can run before the daemon has seen the process.
 */
#pragma once

#include "bursts.h"
#include "python_stack.h"

enum {
    PYTHON_OBJECT_WORDS = 32,
    PYTHON_KEY_WORDS = 64,
    PYTHON_MOST_FRAMES = 4 * MAX_USER_FRAMES,
    PYTHON_LOWEST_ADDRESS = 1 << 16,
};

struct python_walk {
    struct python_stack stack;
    struct python_layout layout;
    __u8 is_whole;
    __u64 seed, thread_pointer, thread_state;
    __u64 frame;                             /* the next to read */
    __u64 entry;                             /* the word for the address of this call of the loop */
    __u64 cframe, outer_cframe, outer_frame; /* where it begins and ends, if cframes say so */
    __u64 code_type;
    /* Of the last code object. The record describes it if it has an id. */
    __u64 code, code_length, first_traceable, name, file, lines;
    __u64 object[PYTHON_OBJECT_WORDS];
    __u64 keys[PYTHON_KEY_WORDS];
    struct python_code_record record;
};

/*
 * Whoever includes this file defines these, and two macros: PYTHON_FUNCTION, for a function that
 * the verifier is to go through once; and python_repeat(), which works as bpf_loop() does.
 */
static inline bool python_read(struct python_walk *walk, void *to, __u64 size, __u64 address);
/* Sees to it that the daemon has the walk's record. */
static inline bool python_announce(struct python_walk *walk);

#define PYTHON_INLINE static inline __attribute__((always_inline))

PYTHON_INLINE bool python_load(struct python_walk *walk, __u64 address, __u8 size)
{
    return python_read(walk, walk->object, size, address);
}

/* Of the object that was loaded last. A narrower field is in the low bits. */
PYTHON_INLINE __u64 python_field(const struct python_walk *walk, __u8 offset)
{
    return walk->object[offset / sizeof(__u64)] >> offset % sizeof(__u64) * 8;
}

PYTHON_INLINE __u64 python_word_at(struct python_walk *walk, __u64 address)
{
    return python_load(walk, address, sizeof(__u64)) ? walk->object[0] : 0;
}

/* Returns how many bytes it added to the record. A page that is not in memory gives none. */
PYTHON_FUNCTION int python_append(struct python_walk *walk, __u64 address, __u64 size)
{
    if (!walk)
        return 0;
    __u64 used = walk->record.data_bytes;
    keep_value(used);
    keep_value(size);
    if (used > PYTHON_DATA_BYTES - PYTHON_LINES_BYTES || size > PYTHON_LINES_BYTES ||
        !python_read(walk, (char *)walk->record.data + used, size, address))
        return 0;
    walk->record.data_bytes += size;
    return (int)size;
}

PYTHON_INLINE void python_append_text(struct python_walk *walk, __u64 string,
                                      struct python_text *text)
{
    *text = (struct python_text){0};
    if (!python_load(walk, string, PYTHON_STRING_STATE + sizeof(__u64)))
        return;
    __u64 state = python_field(walk, PYTHON_STRING_STATE);
    if (!(state & PYTHON_STRING_COMPACT))
        return;
    text->width = state >> PYTHON_STRING_WIDTH_SHIFT & 7;
    __u64 size = python_field(walk, PYTHON_OBJECT_LENGTH) * text->width;
    text->is_cut = size > PYTHON_TEXT_BYTES;
    string += state & PYTHON_STRING_ASCII ? walk->layout.ascii_data : walk->layout.compact_data;
    text->bytes = python_append(walk, string, text->is_cut ? PYTHON_TEXT_BYTES : size);
}

static long python_hash_round(__u32 round, struct python_walk **context)
{
    struct python_code_record *record = &(*context)->record;
    __u64 first = (__u64)round * PYTHON_HASH_WORDS;
    keep_value(first);
    if (first > PYTHON_DATA_BYTES / sizeof(__u64))
        return 1;
    __u64 hash = record->id;
    for (int i = 0; i < PYTHON_HASH_WORDS; i++)
        hash = hash_word(hash, record->data[first + i]);
    record->id = hash;
    return 0;
}

/* By content: new code often takes the addresses of freed code, and of all that it pointed to. */
PYTHON_FUNCTION int python_identify(struct python_walk *walk)
{
    if (!walk)
        return false;
    struct python_code_record *record = &walk->record;
    record->data_bytes = 0;
    python_append_text(walk, walk->name, &record->name);
    python_append_text(walk, walk->file, &record->file);
    __u64 size = python_word_at(walk, walk->lines + PYTHON_OBJECT_LENGTH);
    python_append(walk, walk->lines + PYTHON_BYTES_DATA,
                  size < PYTHON_LINES_BYTES ? size : PYTHON_LINES_BYTES);

    const __u64 round_bytes = PYTHON_HASH_WORDS * sizeof(__u64);
    __u64 used = record->data_bytes;
    keep_value(used);
    if (used > PYTHON_DATA_BYTES)
        return false;
    __builtin_memset((char *)record->data + used, 0, round_bytes);
    record->id = hash_word(hash_word(walk->seed, record->summary[0]), record->summary[1]);
    struct python_walk *context = walk;
    python_repeat((used + round_bytes - 1) / round_bytes, python_hash_round, &context);
    record->id = python_code_id(hash_word(record->id, 0));
    return python_announce(walk);
}

/* False if it is no code object of this layout. */
PYTHON_FUNCTION int python_load_code(struct python_walk *walk, __u64 code)
{
    if (!walk || !python_load(walk, code, walk->layout.code_instructions))
        return false;
    const struct python_layout *layout = &walk->layout;
    walk->code = code;
    walk->code_length = python_field(walk, PYTHON_OBJECT_LENGTH);
    walk->first_traceable = (__u32)python_field(walk, layout->code_first_traceable);
    walk->name = python_field(walk, layout->code_name);
    walk->file = python_field(walk, layout->code_file);
    walk->lines = python_field(walk, layout->code_lines);
    walk->record.first_line = (__s32)python_field(walk, layout->code_first_line);
    walk->record.id = 0;
    __u64 type = python_field(walk, PYTHON_OBJECT_TYPE);
    if (!walk->code_type &&
        python_word_at(walk, type + PYTHON_TYPE_BASIC_SIZE) == layout->code_instructions)
        walk->code_type = type;
    return type && type == walk->code_type;
}

PYTHON_INLINE void python_put(struct python_stack *stack, __u64 index, __u64 word)
{
    keep_value(index);
    if (index < PYTHON_STACK_WORDS)
        stack->words[index] = word;
}

/* Adds the frame that was loaded last. False if it makes no sense. */
PYTHON_FUNCTION int python_add_frame(struct python_walk *walk)
{
    if (!walk)
        return false;
    const struct python_layout *layout = &walk->layout;
    struct python_stack *stack = &walk->stack;
    __u64 code = python_field(walk, layout->frame_code);
    __u64 offset = python_field(walk, layout->frame_instruction) - code - layout->code_instructions;
    __u64 place = (offset + PYTHON_INSTRUCTION_BYTES) / PYTHON_INSTRUCTION_BYTES;
    bool in_generator = (__u8)python_field(walk, layout->frame_owner) == PYTHON_OWNER_GENERATOR;
    if (!code || (code != walk->code && !python_load_code(walk, code)) || place > walk->code_length)
        return false;
    /* A traceback too leaves out a frame that is still being set up. */
    if (!in_generator && place <= walk->first_traceable)
        return true;
    if (stack->count + 2 > PYTHON_STACK_WORDS) {
        stack->is_cut = true;
        return true;
    }
    if (!walk->record.id && !python_identify(walk))
        return false;
    stack->count += stack->count == walk->entry;
    python_put(stack, stack->count++,
               walk->record.id | (place < PYTHON_PLACE_TOO_FAR ? place : PYTHON_PLACE_TOO_FAR));
    return true;
}

PYTHON_INLINE void python_enter_cframe(struct python_walk *walk, __u64 cframe)
{
    walk->cframe = cframe;
    walk->outer_cframe = python_word_at(walk, cframe + walk->layout.cframe_previous);
    walk->outer_frame = python_word_at(walk, walk->outer_cframe + walk->layout.cframe_frame);
}

/* Returns whether to go on. The chain is whole only if it ends where a call of the loop does. */
PYTHON_FUNCTION int python_step(struct python_walk *walk)
{
    if (!walk)
        return false;
    const struct python_layout *layout = &walk->layout;
    struct python_stack *stack = &walk->stack;
    __u64 entry = walk->frame;
    if (layout->cframe_previous && walk->frame == walk->outer_frame) {
        entry = walk->cframe;
        python_enter_cframe(walk, walk->outer_cframe);
    } else {
        if (!python_load(walk, walk->frame, layout->frame_owner + 1))
            return false;
        walk->frame = python_field(walk, layout->frame_previous);
        if ((__u8)python_field(walk, layout->frame_owner) != PYTHON_OWNER_C_STACK)
            return stack->is_cut || python_add_frame(walk);
    }
    python_put(stack, walk->entry, entry);
    walk->entry = stack->count;
    walk->is_whole = !walk->frame || stack->is_cut;
    return !walk->is_whole;
}

static long python_step_round(__u32 round, struct python_walk **context)
{
    (void)round;
    return !python_step(*context);
}

static long python_key_round(__u32 round, struct python_walk **context)
{
    struct python_walk *walk = *context;
    __u64 value = walk->keys[round % PYTHON_KEY_WORDS];
    if (value < PYTHON_LOWEST_ADDRESS ||
        python_word_at(walk, value + walk->layout.thread_id) != walk->thread_pointer)
        return 0;
    walk->thread_state = value;
    return 1;
}
DEFINE_BURST(python_key_burst, python_key_round)

/*
 * The interpreter keeps a thread's state under a pthread key, with or without the GIL. Of the first
 * keys' values, it is the one that names this thread.
 */
PYTHON_FUNCTION int python_find_thread(struct python_walk *walk, __u64 keys)
{
    if (!walk || keys < PYTHON_LOWEST_ADDRESS ||
        !python_read(walk, walk->keys, sizeof(walk->keys), keys))
        return false;
    walk->thread_state = 0;
    struct python_walk *context = walk;
    python_repeat(bursts_for(PYTHON_KEY_WORDS), python_key_burst, &context);
    return walk->thread_state != 0;
}

/* Returns whether the thread has Python frames, read as those of Python 3.minor. */
PYTHON_FUNCTION int python_walk_as(struct python_walk *walk, __u64 minor)
{
    __u64 index = minor - PYTHON_FIRST_MINOR;
    keep_value(index);
    if (!walk || index >= PYTHON_LAYOUTS)
        return false;
    walk->layout = python_layouts[index];
    const struct python_layout *layout = &walk->layout;
    struct python_stack *stack = &walk->stack;
    __u64 thread = walk->thread_pointer;
    if (!python_find_thread(walk, thread + ARCH_GLIBC_KEYS) &&
        !(ARCH_MUSL_KEYS_POINTER != 0 &&
          python_find_thread(walk, python_word_at(walk, thread + ARCH_MUSL_KEYS_POINTER))))
        return false;

    walk->frame = python_word_at(walk, walk->thread_state + layout->thread_frame);
    if (layout->cframe_previous)
        python_enter_cframe(walk, walk->frame);
    if (layout->has_cframe)
        walk->frame = python_word_at(walk, walk->frame + layout->cframe_frame);
    walk->entry = walk->code = walk->code_type = 0;
    walk->is_whole = stack->is_cut = false;
    stack->minor = minor;
    struct python_walk *context = walk;
    if (walk->frame)
        python_repeat(PYTHON_MOST_FRAMES, python_step_round, &context);
    if (!walk->is_whole)
        stack->count = 0;
    return stack->count != 0;
}

/* For a process of unknown version. The daemon keeps the frames only if it finds the same one. */
PYTHON_INLINE void python_walk_as_any(struct python_walk *walk)
{
    for (int minor = PYTHON_FIRST_MINOR; minor <= PYTHON_LAST_MINOR; minor++)
        if (python_walk_as(walk, minor))
            return;
}
