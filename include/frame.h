/*
 * A frame is one 64-bit word. Code in a file is its file's number and its offset, so that the same
 * stack is the same in every process; kernel code and generated code keep their address.
 */
#pragma once

#include <linux/types.h>

enum frame_kind {
    FRAME_GENERATED,
    FRAME_FILE,
    FRAME_INTERPRETED, /* see python_stack.h */
    FRAME_KERNEL
};

enum {
    FRAME_KIND_SHIFT = 62,
    FRAME_OFFSET_BITS = 34,
    FRAME_FILE_LIMIT = 1 << (FRAME_KIND_SHIFT - FRAME_OFFSET_BITS),
    MAX_USER_FRAMES = 1024,
    MAX_KERNEL_FRAMES = 127,
    MAX_FRAMES = MAX_USER_FRAMES + MAX_KERNEL_FRAMES,
};

static inline enum frame_kind frame_kind(__u64 frame)
{
    return (enum frame_kind)(frame >> FRAME_KIND_SHIFT);
}

static inline __u64 frame_in_file(__u32 file, __u64 offset)
{
    return (__u64)FRAME_FILE << FRAME_KIND_SHIFT | (__u64)file << FRAME_OFFSET_BITS | offset;
}

static inline __u32 frame_file(__u64 frame)
{
    return (frame >> FRAME_OFFSET_BITS) & (FRAME_FILE_LIMIT - 1);
}

static inline __u64 frame_offset(__u64 frame)
{
    return frame & ((1ULL << FRAME_OFFSET_BITS) - 1);
}

static inline __u64 hash_word(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}
