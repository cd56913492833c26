/* What instructions do to the stack. Each architecture implements this in a file of its own. */
#pragma once

#include "base/elf_image.h"
#include "unwind/rule_rows.h"

enum flow {
    FLOW_NEXT,
    FLOW_PADDING, /* goes on as well, but may be there only to align what follows */
    FLOW_SYSCALL,
    FLOW_CALL,
    FLOW_BRANCH,
    FLOW_JUMP,
    FLOW_LEAVE,  /* a return, or a jump to another function, at a known height */
    FLOW_SIGNAL, /* part of the trampoline that signal handlers return to */
    FLOW_TRAP,
    FLOW_UNKNOWN,
};

enum effect_kind {
    EFFECT_NONE,
    EFFECT_ADD_SP,     /* sp += amount */
    EFFECT_FP_FROM_SP, /* fp = sp + amount */
    EFFECT_SP_FROM_FP, /* sp = fp + amount */
    EFFECT_ROUND_SP,   /* sp moves down by an unknown amount */
    EFFECT_SWITCH_SP,  /* sp gets an unknown value */
    EFFECT_STORE,      /* *(base + amount) = value */
    EFFECT_LOAD,       /* value = *(base + amount) */
    EFFECT_CLOBBER,    /* value changes */
    EFFECT_CLEAR_FP,
};

struct effect {
    unsigned kind : 4;
    unsigned value : 2;      /* enum unwind_value */
    unsigned base_is_fp : 1; /* else the base is sp */
    int amount : 25;
};

enum {
    MAX_EFFECTS = 3,
    /* A height counts down from a word above the stack pointer of a function's entry. */
    ENTRY_HEIGHT = 8,
    CALL_ALIGNMENT = 16,
};

static inline int32_t height_below_cfa(int32_t height)
{
    return height - ENTRY_HEIGHT + ARCH_CALL_BYTES;
}

struct instruction {
    uint64_t target; /* of a call or jump; for others, an address that it computes; or 0 */
    struct effect effects[MAX_EFFECTS];
    uint8_t size;
    uint8_t flow;
    uint8_t leave_height;
};

static inline void instruction_add(struct instruction *instruction, struct effect effect)
{
    for (int i = 0; i < MAX_EFFECTS; i++)
        if (instruction->effects[i].kind == EFFECT_NONE) {
            instruction->effects[i] = effect;
            return;
        }
}

/* Whether this build understands the file's instructions and register numbers. */
bool machine_code_is_native(const GElf_Ehdr *header);

/* Decodes the instruction at offset into code, which is loaded at start. Its size is never 0. */
struct instruction machine_code_decode(struct bytes code, uint64_t start, size_t offset);

/* The rule of FLOW_SIGNAL: the kernel's signal frame. */
struct unwind_rule machine_code_signal_rule(void);

/*
 * A Go function has just made its first move of the stack pointer, by height bytes, and is at
 * offset. Gives the offset from which its caller's frame pointer is in the frame record.
 */
bool machine_code_go_saves_fp(struct bytes code, size_t offset, int32_t height, size_t *saved_from);
