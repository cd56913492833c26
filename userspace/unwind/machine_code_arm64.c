/* Instructions have one size and regular fields, so the few that matter are decoded here. */
#include "unwind/machine_code.h"

enum {
    INSTRUCTION_BYTES = 4,
    FP = 29,
    LINK = 30,
    SP = 31, /* as a base, and in sums; elsewhere it reads as zero */
};

#define NOP 0xd503201fU
#define SVC 0xd4000001U

bool machine_code_is_native(const GElf_Ehdr *header)
{
    return header->e_machine == EM_AARCH64 && header->e_ident[EI_CLASS] == ELFCLASS64 &&
           header->e_ident[EI_DATA] == ELFDATA2LSB;
}

static bool matches(uint32_t word, uint32_t mask, uint32_t pattern)
{
    return (word & mask) == pattern;
}

static int field(uint32_t word, int lowest, int bits)
{
    return (int)(word >> lowest & ((1U << bits) - 1));
}

static int signed_field(uint32_t word, int lowest, int bits)
{
    return field(word, lowest, bits) - (field(word, lowest + bits - 1, 1) << bits);
}

static void add_move(struct instruction *instruction, enum effect_kind kind, int amount)
{
    instruction_add(instruction, (struct effect){.kind = kind, .amount = amount});
}

/* Adds the effect if the register is one whose value unwinding needs. */
static void add_for(struct instruction *instruction, int number, struct effect effect)
{
    effect.value = number == FP ? UNWIND_FP : UNWIND_RETURN;
    if (number == FP || number == LINK)
        instruction_add(instruction, effect);
}

static void clobber(struct instruction *instruction, int number)
{
    add_for(instruction, number, (struct effect){.kind = EFFECT_CLOBBER});
}

/* A load or store of one register or two, at a constant distance from another. */
struct transfer {
    int first, second; /* -1 for none, or a vector register */
    int base, offset;
    bool is_load, is_whole; /* of all 64 bits */
    bool moves_base_first, moves_base_after;
};

static void add_transfer(struct instruction *instruction, struct transfer transfer)
{
    if (transfer.base == SP && transfer.moves_base_first)
        add_move(instruction, EFFECT_ADD_SP, transfer.offset);
    bool moves_base = transfer.moves_base_first || transfer.moves_base_after;
    if (transfer.is_whole && (transfer.base == SP || (transfer.base == FP && !moves_base))) {
        struct effect effect = {.kind = transfer.is_load ? EFFECT_LOAD : EFFECT_STORE,
                                .base_is_fp = transfer.base == FP,
                                .amount = (moves_base ? 0 : transfer.offset) + 8};
        /* The first is mostly the frame pointer, which may also be the base. */
        add_for(instruction, transfer.second, effect);
        effect.amount -= 8;
        add_for(instruction, transfer.first, effect);
    } else if (transfer.is_load) {
        clobber(instruction, transfer.first);
        clobber(instruction, transfer.second);
    }
    if (transfer.base == SP && transfer.moves_base_after)
        add_move(instruction, EFFECT_ADD_SP, transfer.offset);
    else if (moves_base)
        clobber(instruction, transfer.base);
}

static struct transfer pair_transfer(uint32_t word)
{
    bool is_vector = field(word, 26, 1);
    int size = field(word, 30, 2);
    int mode = field(word, 23, 2);
    return (struct transfer){
        .first = is_vector ? -1 : field(word, 0, 5),
        .second = is_vector ? -1 : field(word, 10, 5),
        .base = field(word, 5, 5),
        .offset = signed_field(word, 15, 7) * (4 << (is_vector ? size : size / 2)),
        .is_load = field(word, 22, 1),
        .is_whole = size == 2,
        .moves_base_first = mode == 3,
        .moves_base_after = mode == 1,
    };
}

static struct transfer single_transfer(uint32_t word)
{
    int size = field(word, 30, 2);
    int operation = field(word, 22, 2);
    bool is_prefetch = size == 3 && operation == 2;
    bool is_scaled = field(word, 24, 1);
    int mode = is_scaled ? 0 : field(word, 10, 2);
    return (struct transfer){
        .first = field(word, 26, 1) || is_prefetch ? -1 : field(word, 0, 5),
        .second = -1,
        .base = field(word, 5, 5),
        .offset = is_scaled ? field(word, 10, 12) << size : signed_field(word, 12, 9),
        .is_load = operation,
        .is_whole = size == 3,
        .moves_base_first = mode == 3,
        .moves_base_after = mode == 1,
    };
}

static void add_memory_effects(struct instruction *instruction, uint32_t word)
{
    bool is_vector = field(word, 26, 1);
    if (matches(word, 0x3a000000, 0x28000000))
        add_transfer(instruction, pair_transfer(word));
    else if (matches(word, 0x3b000000, 0x39000000) || matches(word, 0x3b200000, 0x38000000))
        add_transfer(instruction, single_transfer(word));
    else if (matches(word, 0xbe800000, 0x0c800000) && field(word, 5, 5) == SP)
        add_move(instruction, EFFECT_SWITCH_SP, 0); /* ld1 or st1 moves it past the vectors */
    else if (!is_vector && !matches(word, 0x3be00c00, 0x38200800)) /* but a store by index */
        clobber(instruction, field(word, 0, 5));
}

static void add_sum(struct instruction *instruction, uint32_t word)
{
    int to = field(word, 0, 5);
    int from = field(word, 5, 5);
    int amount = (field(word, 10, 12) << 12 * field(word, 22, 1)) * (field(word, 30, 1) ? -1 : 1);
    if (to == SP && (from == SP || from == FP))
        add_move(instruction, from == SP ? EFFECT_ADD_SP : EFFECT_SP_FROM_FP, amount);
    else if (to == SP)
        add_move(instruction, EFFECT_SWITCH_SP, 0);
    else if (to == FP && from == SP)
        add_move(instruction, EFFECT_FP_FROM_SP, amount);
    else
        clobber(instruction, to);
}

/* Whether its lowest field is a general register that it writes. */
static bool computes(uint32_t word)
{
    return matches(word, 0x1c000000, 0x10000000) || /* with a constant */
           matches(word, 0x0e000000, 0x0a000000) || /* with registers */
           matches(word, 0xfff00000, 0xd5300000) || /* mrs */
           matches(word, 0x5f26fc00, 0x1e200000) || /* from floating point, by rounding */
           matches(word, 0x5f27fc00, 0x1e240000) || /* likewise */
           matches(word, 0x5f27fc00, 0x1e260000) || /* fmov */
           matches(word, 0xbfe0ec00, 0x0e002c00);   /* smov, umov */
}

static void add_effects(struct instruction *instruction, uint32_t word)
{
    int to = field(word, 0, 5);
    if (matches(word, 0x0a000000, 0x08000000))
        add_memory_effects(instruction, word);
    else if (matches(word, 0xbf800000, 0x91000000)) /* add or sub, of a constant */
        add_sum(instruction, word);
    else if (matches(word, 0x7fffffff, 0x5280001d) || word == 0xaa1f03fd) /* mov x29, #0 or xzr */
        add_move(instruction, EFFECT_CLEAR_FP, 0);
    else if (matches(word, 0xff80001f, 0x9200001f) || /* and sp, ... */
             matches(word, 0xffe003ff, 0xcb2003ff))   /* sub sp, sp, xN */
        add_move(instruction, EFFECT_ROUND_SP, 0);
    else if (matches(word, 0xbfe0001f, 0x8b20001f) || /* other sums with a register, to sp */
             matches(word, 0xffa0f81f, 0x0420501f))   /* addvl sp, ... */
        add_move(instruction, EFFECT_SWITCH_SP, 0);
    else if (computes(word))
        clobber(instruction, to);
}

/* 0 if there is none that many instructions from offset. */
static uint32_t word_near(struct bytes code, size_t offset, int instructions)
{
    return bytes_number(code, offset + (ptrdiff_t)instructions * INSTRUCTION_BYTES, 4);
}

/* A jump through a register may be a switch, but not the one that ends a linker's stub. */
static void decode_register_jump(struct instruction *instruction, struct bytes code, size_t offset)
{
    int back = word_near(code, offset, -1) == 0xd503219f ? 2 : 1;             /* autia1716 */
    bool is_stub = matches(word_near(code, offset, 0), ~0x20U, 0xd61f0200) && /* br x16 or x17 */
                   matches(word_near(code, offset, -back), 0xffc003ff, 0x91000210); /* add x16 */
    /* The first of a PLT leaves two words for the resolver: stp x16, x30, [sp, #-16]! */
    bool binds = word_near(code, offset, -back - 3) == 0xa9bf7bf0;
    instruction->flow = is_stub ? FLOW_LEAVE : FLOW_UNKNOWN;
    instruction->leave_height = ENTRY_HEIGHT + (binds ? 16 : 0);
}

static uint64_t relative(uint64_t address, uint32_t word, int lowest, int bits)
{
    return address + (int64_t)signed_field(word, lowest, bits) * INSTRUCTION_BYTES;
}

/* The address that an add completes, if one of the few instructions before gave it a page; or 0. */
static uint64_t computed_address(struct bytes code, uint64_t start, size_t offset)
{
    uint32_t add = word_near(code, offset, 0);
    for (int back = 1; back <= 4 && matches(add, 0xffc00000, 0x91000000); back++) {
        uint32_t adrp = word_near(code, offset, -back);
        if (!matches(adrp, 0x9f00001f, 0x90000000 | field(add, 5, 5)))
            continue;
        uint64_t page = (start + offset - (size_t)back * INSTRUCTION_BYTES) >> 12;
        page += signed_field(adrp, 5, 19) * 4 + field(adrp, 29, 2);
        return page << 12 | field(add, 10, 12);
    }
    return 0;
}

struct instruction machine_code_decode(struct bytes code, uint64_t start, size_t offset)
{
    uint64_t address = start + offset;
    uint32_t word = word_near(code, offset, 0);
    struct instruction it = {.size = INSTRUCTION_BYTES - address % INSTRUCTION_BYTES};
    if (it.size < INSTRUCTION_BYTES || !word) {
        it.flow = FLOW_TRAP;
    } else if (word == NOP) {
        it.flow = FLOW_PADDING;
    } else if (word == 0xd2801168 && word_near(code, offset, 1) == SVC) { /* rt_sigreturn */
        it = (struct instruction){.size = 2 * INSTRUCTION_BYTES, .flow = FLOW_SIGNAL};
    } else if (matches(word, 0xff000000, 0xd4000000)) { /* svc, brk, hlt */
        it.flow = word == SVC ? FLOW_SYSCALL : FLOW_UNKNOWN;
    } else if (matches(word, 0x7c000000, 0x14000000)) { /* b, bl */
        it.flow = field(word, 31, 1) ? FLOW_CALL : FLOW_JUMP;
        it.target = relative(address, word, 0, 26);
    } else if (matches(word, 0xff000000, 0x54000000) || /* b.cond */
               matches(word, 0x7c000000, 0x34000000)) { /* cbz, tbz and their opposites */
        it.flow = FLOW_BRANCH;
        it.target = relative(address, word, 5, field(word, 25, 1) ? 14 : 19);
    } else if (word == 0xd65f03c0 || matches(word, ~0x400U, 0xd65f0bff)) { /* ret, retaa, retab */
        it.flow = FLOW_LEAVE;
        it.leave_height = ENTRY_HEIGHT;
    } else if (matches(word, 0xfeff0000, 0xd63f0000)) { /* blr, signed or not */
        it.flow = FLOW_CALL;
    } else if (matches(word, 0xfe000000, 0xd6000000)) {
        decode_register_jump(&it, code, offset);
    } else {
        add_effects(&it, word);
        it.target = computed_address(code, start, offset);
    }
    if (it.flow == FLOW_CALL)
        clobber(&it, LINK);
    return it;
}

/* The stack pointer is at a siginfo_t and a ucontext_t, whose registers are x0 to x30, sp and pc.
 */
#define CONTEXT_OFFSET(number) (128 + 184 + 8 * (number))

struct unwind_rule machine_code_signal_rule(void)
{
    return (struct unwind_rule){
        .kind = UNWIND_SIGNAL,
        .cfa_register = ARCH_SP,
        .cfa_offset = CONTEXT_OFFSET(SP),
        .place = {UNWIND_AT_SP, UNWIND_AT_SP, UNWIND_AT_SP},
        .offset = {[UNWIND_RETURN] = CONTEXT_OFFSET(SP + 1),
                   [UNWIND_FP] = CONTEXT_OFFSET(FP),
                   [UNWIND_SPARE] = CONTEXT_OFFSET(LINK)},
    };
}

/* Go keeps it below the frame, and not in a record at the top. */
bool machine_code_go_saves_fp(struct bytes code, size_t offset, int32_t height, size_t *saved_from)
{
    (void)code;
    (void)height;
    *saved_from = offset;
    return false;
}
