/* All that the unwinder knows about an architecture. Registers have their DWARF numbers. */
#pragma once

#include <linux/types.h>

#include "compiler.h"

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define ARCH_ARM64 0

enum {
    ARCH_REGISTERS = 16,
    ARCH_SP = 7,
    ARCH_FP = 6,
    /* rbx: the dynamic linker's lazy-binding trampoline keeps its frame there. */
    ARCH_SPARE = 3,
    ARCH_RETURN_COLUMN = 16,
    /* What a call pushes. With 0, it leaves the return address in that column's register. */
    ARCH_CALL_BYTES = 8,
    /* Whether a frame record may lie anywhere in its frame, and so does not show where that ends.
     */
    ARCH_RECORD_FLOATS = 0,
    /* A frame record: where the frame pointer, and the two saved values, lie from the CFA. */
    ARCH_FRAME_CFA = 16,
    ARCH_FRAME_RETURN = -8,
    ARCH_FRAME_FP = -16,
    /* Below the stack pointer, yet still in use. */
    ARCH_RED_ZONE = 128,
    /* In a thread's control block: the values of the first pthread keys, or a pointer to them. */
    ARCH_GLIBC_KEYS = 0x310,
    ARCH_MUSL_KEYS_POINTER = 0x80,
};

/* A return address without its signature. */
static inline __u64 arch_code_address(__u64 pointer)
{
    return pointer;
}

/* No load after this sees older memory than one before it did. */
static inline void arch_order_loads(void)
{
    compiler_barrier();
}

#elif defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
#define ARCH_ARM64 1

enum {
    ARCH_REGISTERS = 32,
    ARCH_SP = 31,
    ARCH_FP = 29,
    /* The link register: a function that a signal interrupts may have its return address there. */
    ARCH_SPARE = 30,
    ARCH_RETURN_COLUMN = 30,
    ARCH_CALL_BYTES = 0,
    ARCH_RECORD_FLOATS = 1,
    ARCH_FRAME_CFA = 16,
    ARCH_FRAME_RETURN = -8,
    ARCH_FRAME_FP = -16,
    /* The ABI has none, but Go keeps a frame pointer there. */
    ARCH_RED_ZONE = 16,
    ARCH_GLIBC_KEYS = 0x110,
    ARCH_MUSL_KEYS_POINTER = 0, /* not known */
};

#ifdef __bpf__
extern const volatile __u64 code_address_mask;

static inline __u64 arch_code_address(__u64 pointer)
{
    return pointer & code_address_mask;
}

/* BPF has no fence, but an exchange is one. */
static inline void arch_order_loads(void)
{
    volatile __u64 unused = 0;
    __sync_lock_test_and_set(&unused, 0);
}
#else
/* Which bits hold the signature depends on the kernel's address size. The CPU knows. */
static inline __u64 arch_code_address(__u64 pointer)
{
    register __u64 link __asm__("x30") = pointer;
    __asm__("xpaclri" : "+r"(link));
    return link;
}

static inline void arch_order_loads(void)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}
#endif

#else
#error "profd supports x86-64 and arm64 only"
#endif
