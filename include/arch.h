/* All that the unwinder knows about an architecture. Registers have their DWARF numbers. */
#pragma once

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)

enum {
    ARCH_REGISTERS = 16,
    ARCH_SP = 7,
    ARCH_FP = 6,
    /* rbx: the dynamic linker's lazy-binding trampoline keeps its frame there. */
    ARCH_SPARE = 3,
    ARCH_RETURN_COLUMN = 16,
    /* A frame record: where the frame pointer, and the two saved values, lie from the CFA. */
    ARCH_FRAME_CFA = 16,
    ARCH_FRAME_RETURN = -8,
    ARCH_FRAME_FP = -16,
    /* Below the stack pointer, yet still in use. */
    ARCH_RED_ZONE = 128,
    /* From the thread pointer: the values of the first pthread keys, or a pointer to them. */
    ARCH_GLIBC_KEYS = 0x310,
    ARCH_MUSL_KEYS_POINTER = 0x80,
};

#else
#error "profd supports x86-64 only"
#endif
