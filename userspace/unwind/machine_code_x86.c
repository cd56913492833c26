#include "unwind/machine_code.h"

#include <Zydis/Zydis.h>
#include <sys/ucontext.h>

struct decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool machine_code_is_native(const GElf_Ehdr *header)
{
    return header->e_machine == EM_X86_64 && header->e_ident[EI_CLASS] == ELFCLASS64;
}

static bool decode(struct bytes code, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoded->info, decoded->operands));
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister name)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == name;
}

/* Whether the operand is at a constant distance from the register. */
static bool is_near(const ZydisDecodedOperand *operand, ZydisRegister base)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
           operand->mem.index == ZYDIS_REGISTER_NONE;
}

static bool add_move(struct instruction *instruction, enum effect_kind kind, int64_t amount)
{
    struct effect effect = {.kind = kind, .amount = (int)amount};
    if (effect.amount != amount)
        return false;
    instruction_add(instruction, effect);
    return true;
}

/* Adds a store or load if the operand is a register whose value unwinding needs. */
static bool add_transfer(struct instruction *instruction, enum effect_kind kind,
                         const ZydisDecodedOperand *operand, bool base_is_fp, int64_t amount)
{
    bool is_fp = is_register(operand, ZYDIS_REGISTER_RBP);
    if ((!is_fp && !is_register(operand, ZYDIS_REGISTER_RBX)) || ABS(amount) >= 1 << 24)
        return false;
    instruction_add(instruction, (struct effect){kind, is_fp ? UNWIND_FP : UNWIND_SPARE, base_is_fp,
                                                 (int)amount});
    return true;
}

/* to = from + amount */
static bool add_copy(struct instruction *instruction, const ZydisDecodedOperand *to,
                     ZydisRegister from, int64_t amount)
{
    if (is_register(to, ZYDIS_REGISTER_RBP) && from == ZYDIS_REGISTER_RSP)
        return add_move(instruction, EFFECT_FP_FROM_SP, amount);
    if (!is_register(to, ZYDIS_REGISTER_RSP))
        return false;
    if (from == ZYDIS_REGISTER_RBP)
        return add_move(instruction, EFFECT_SP_FROM_FP, amount);
    return from == ZYDIS_REGISTER_RSP && add_move(instruction, EFFECT_ADD_SP, amount);
}

static bool add_mov(struct instruction *instruction, const ZydisDecodedOperand *to,
                    const ZydisDecodedOperand *from)
{
    bool is_store = to->type == ZYDIS_OPERAND_TYPE_MEMORY;
    const ZydisDecodedOperand *memory = is_store ? to : from;
    bool base_is_fp = is_near(memory, ZYDIS_REGISTER_RBP);
    if (base_is_fp || is_near(memory, ZYDIS_REGISTER_RSP))
        return add_transfer(instruction, is_store ? EFFECT_STORE : EFFECT_LOAD,
                            is_store ? from : to, base_is_fp, memory->mem.disp.value);
    return from->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           add_copy(instruction, to, from->reg.value, 0);
}

/* False unless the instruction is one of those that frames are built and taken down with. */
static bool add_frame_effects(struct instruction *instruction, const struct decoded *decoded)
{
    const ZydisDecodedOperand *to = &decoded->operands[0];
    const ZydisDecodedOperand *from = &decoded->operands[1];
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    int64_t width = decoded->info.operand_width / 8;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFQ:
        add_move(instruction, EFFECT_ADD_SP, -width);
        add_transfer(instruction, EFFECT_STORE, to, false, 0);
        return true;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_POPFQ:
        if (width != 8 || (mnemonic == ZYDIS_MNEMONIC_POP && is_register(to, ZYDIS_REGISTER_RSP)))
            return false;
        add_transfer(instruction, EFFECT_LOAD, to, false, 0);
        return add_move(instruction, EFFECT_ADD_SP, width);
    case ZYDIS_MNEMONIC_LEAVE:
        add_move(instruction, EFFECT_SP_FROM_FP, 0);
        instruction_add(instruction, (struct effect){.kind = EFFECT_LOAD, .value = UNWIND_FP});
        return add_move(instruction, EFFECT_ADD_SP, 8);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return is_register(to, ZYDIS_REGISTER_RSP) && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               add_move(instruction, EFFECT_ADD_SP,
                        mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s);
    case ZYDIS_MNEMONIC_LEA:
        return from->mem.index == ZYDIS_REGISTER_NONE &&
               add_copy(instruction, to, from->mem.base, from->mem.disp.value);
    case ZYDIS_MNEMONIC_MOV:
        return add_mov(instruction, to, from);
    case ZYDIS_MNEMONIC_XOR:
        return (is_register(to, ZYDIS_REGISTER_EBP) || is_register(to, ZYDIS_REGISTER_RBP)) &&
               is_register(from, to->reg.value) && add_move(instruction, EFFECT_CLEAR_FP, 0);
    default:
        return false;
    }
}

static void add_clobbers(struct instruction *instruction, const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    bool moves_down = mnemonic == ZYDIS_MNEMONIC_AND || mnemonic == ZYDIS_MNEMONIC_SUB;
    for (int i = 0; i < decoded->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        ZydisRegister whole =
            ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value);
        if (whole == ZYDIS_REGISTER_RSP)
            add_move(instruction, moves_down ? EFFECT_ROUND_SP : EFFECT_SWITCH_SP, 0);
        else if (whole == ZYDIS_REGISTER_RBP)
            instruction_add(instruction,
                            (struct effect){.kind = EFFECT_CLOBBER, .value = UNWIND_FP});
        else if (whole == ZYDIS_REGISTER_RBX)
            instruction_add(instruction,
                            (struct effect){.kind = EFFECT_CLOBBER, .value = UNWIND_SPARE});
    }
}

static enum flow flow_of(const struct decoded *decoded)
{
    switch (decoded->info.mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return FLOW_PADDING;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FLOW_SYSCALL;
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_RET:
        return decoded->info.opcode == 0xc3 ? FLOW_LEAVE : FLOW_UNKNOWN;
    case ZYDIS_MNEMONIC_JMP:
        if (decoded->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return FLOW_JUMP;
        /* Through the GOT it leaves the function; through a register it may be a switch. */
        return is_near(&decoded->operands[0], ZYDIS_REGISTER_RIP) ? FLOW_LEAVE : FLOW_UNKNOWN;
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_TRAP;
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_UNKNOWN;
    default:
        return decoded->info.meta.category == ZYDIS_CATEGORY_COND_BR ? FLOW_BRANCH : FLOW_NEXT;
    }
}

static bool starts_with(struct bytes code, const char *prefix, size_t size)
{
    return code.size >= size && memcmp(code.data, prefix, size) == 0;
}

/* mov $SYS_rt_sigreturn, %rax or %eax; syscall */
static size_t signal_trampoline_size(struct bytes code)
{
    if (starts_with(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9))
        return 9;
    return starts_with(code, "\xb8\x0f\0\0\0\x0f\x05", 7) ? 7 : 0;
}

/* A PLT's first stub jumps to the resolver after push GOT+8(%rip), with two words of arguments. */
static bool is_lazy_binding(struct bytes code, size_t offset)
{
    return offset >= 6 && starts_with(bytes_from(code, offset - 6), "\xff\x35", 2);
}

static uint64_t target_of(const struct decoded *decoded, uint64_t address)
{
    const ZydisDecodedOperand *operand = &decoded->operands[0];
    if (decoded->info.mnemonic == ZYDIS_MNEMONIC_LEA)
        operand++;
    else if (!decoded->info.raw.imm[0].is_relative)
        return 0;
    ZyanU64 target;
    return ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoded->info, operand, address, &target))
               ? target
               : 0;
}

struct instruction machine_code_decode(struct bytes code, uint64_t start, size_t offset)
{
    struct bytes rest = bytes_from(code, offset);
    /* Zeros pad up to an aligned address. Decoded in pairs, they could swallow what is there. */
    size_t room = MIN(16 - (start + offset) % 16, rest.size);
    if (!room || (room > 1 && starts_with(rest, (const char[16]){0}, room)))
        return (struct instruction){.size = MAX(room, 1), .flow = FLOW_TRAP};
    size_t trampoline = signal_trampoline_size(rest);
    if (trampoline)
        return (struct instruction){.size = trampoline, .flow = FLOW_SIGNAL};
    struct decoded decoded;
    if (!decode(rest, &decoded))
        return (struct instruction){.size = 1, .flow = FLOW_UNKNOWN};

    struct instruction instruction = {.size = decoded.info.length,
                                      .flow = flow_of(&decoded),
                                      .target = target_of(&decoded, start + offset)};
    if (instruction.flow == FLOW_LEAVE) {
        bool binds = decoded.info.mnemonic == ZYDIS_MNEMONIC_JMP && is_lazy_binding(code, offset);
        instruction.leave_height = ENTRY_HEIGHT + (binds ? 16 : 0);
    } else if (instruction.flow == FLOW_NEXT && !add_frame_effects(&instruction, &decoded)) {
        add_clobbers(&instruction, &decoded);
    }
    return instruction;
}

#define CONTEXT_OFFSET(name) offsetof(ucontext_t, uc_mcontext.gregs[name])

struct unwind_rule machine_code_signal_rule(void)
{
    return (struct unwind_rule){
        .kind = UNWIND_SIGNAL,
        .cfa_register = ARCH_SP,
        .cfa_offset = CONTEXT_OFFSET(REG_RSP),
        .place = {UNWIND_AT_SP, UNWIND_AT_SP, UNWIND_AT_SP},
        .offset = {[UNWIND_RETURN] = CONTEXT_OFFSET(REG_RIP),
                   [UNWIND_FP] = CONTEXT_OFFSET(REG_RBP),
                   [UNWIND_SPARE] = CONTEXT_OFFSET(REG_RBX)},
    };
}

bool machine_code_go_saves_fp(struct bytes code, size_t offset, int32_t height, size_t *saved_from)
{
    /* push %rbp since Go 1.21; before, the whole frame at once and then a mov. */
    *saved_from = offset;
    if (height == 8 && bytes_number(code, offset - 1, 1) == 0x55)
        return true;
    struct instruction next = machine_code_decode(code, 0, offset);
    struct effect store = next.effects[0];
    *saved_from += next.size;
    return store.kind == EFFECT_STORE && store.value == UNWIND_FP && !store.base_is_fp &&
           store.amount == height - 8;
}
