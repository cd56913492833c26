#include "unwind/dwarf_rule.h"

#include <dwarf.h>
#include <stdbool.h>

struct expression {
    Dwarf_Op *ops;
    size_t count;
};

/* Consumes the next operation if it is in the range, and returns it. */
static const Dwarf_Op *take_any(struct expression *expression, uint8_t first, uint8_t last)
{
    if (!expression->count || expression->ops->atom < first || expression->ops->atom > last)
        return NULL;
    expression->count--;
    return expression->ops++;
}

static const Dwarf_Op *take(struct expression *expression, uint8_t atom)
{
    return take_any(expression, atom, atom);
}

static bool take_register_plus(struct expression *expression, uint64_t *number, int64_t *offset)
{
    const Dwarf_Op *op = take(expression, DW_OP_bregx);
    if (op) {
        *number = op->number;
        *offset = (int64_t)op->number2;
    } else if ((op = take_any(expression, DW_OP_breg0, DW_OP_breg31))) {
        *number = op->atom - DW_OP_breg0;
        *offset = (int64_t)op->number;
    }
    return op;
}

static int64_t take_addend(struct expression *expression)
{
    const Dwarf_Op *op = take(expression, DW_OP_plus_uconst);
    return op ? (int64_t)op->number : 0;
}

/* Linkers describe all PLT stubs at once: a word more from some point in each 16 bytes on. */
static bool take_plt_term(struct expression *expression, uint64_t *pushed_from)
{
    struct expression rest = *expression;
    const Dwarf_Op *pc = take(&rest, DW_OP_breg0 + ARCH_RETURN_COLUMN);
    if (!pc || pc->number || !take(&rest, DW_OP_lit15) || !take(&rest, DW_OP_and))
        return false;
    const Dwarf_Op *point = take_any(&rest, DW_OP_lit0, DW_OP_lit15);
    if (!point || !take(&rest, DW_OP_ge) || !take(&rest, DW_OP_lit3) || !take(&rest, DW_OP_shl) ||
        !take(&rest, DW_OP_plus))
        return false;
    *pushed_from = point->atom - DW_OP_lit0;
    *expression = rest;
    return true;
}

static bool set_cfa(struct unwind_rule *rule, Dwarf_Frame *frame, uint64_t address, uint64_t *end)
{
    struct expression cfa;
    uint64_t number;
    int64_t offset;
    if (dwarf_frame_cfa(frame, &cfa.ops, &cfa.count) ||
        !take_register_plus(&cfa, &number, &offset) || number >= ARCH_REGISTERS ||
        offset < INT32_MIN || offset > INT32_MAX - 16)
        return false;
    int64_t addend = 0;
    uint64_t pushed_from;
    rule->kind = UNWIND_DIRECT;
    if (take_plt_term(&cfa, &pushed_from)) {
        bool pushed = address % 16 >= pushed_from;
        offset += pushed ? 8 : 0;
        *end = MIN(*end, address - address % 16 + (pushed ? 16 : pushed_from));
    } else if (take(&cfa, DW_OP_deref)) {
        rule->kind = UNWIND_INDIRECT;
        addend = take_addend(&cfa);
    }
    rule->cfa_register = number;
    rule->cfa_offset = (int32_t)offset;
    rule->cfa_addend = (int8_t)addend;
    return !cfa.count && addend == (int8_t)addend;
}

struct location {
    enum unwind_place place;
    int64_t offset;
    bool is_undefined;
    bool is_cfa; /* the value is the CFA itself */
};

static struct location locate_by(struct expression where)
{
    struct location found = {.place = UNWIND_LOST};
    uint64_t number;
    /* libdw starts every expression with the CFA, whether that is used or not. */
    bool from_cfa = take(&where, DW_OP_call_frame_cfa);
    const Dwarf_Op *in_register = take(&where, DW_OP_regx);
    if (in_register) {
        found.offset = (int64_t)in_register->number;
        if (in_register->number < ARCH_REGISTERS)
            found.place = UNWIND_IN_REGISTER;
    } else if (take_register_plus(&where, &number, &found.offset)) {
        if (number == ARCH_SP || number == ARCH_FP)
            found.place = number == ARCH_SP ? UNWIND_AT_SP : UNWIND_AT_FP;
    } else if (from_cfa) {
        found.place = UNWIND_AT_CFA;
        found.offset = take_addend(&where);
        found.is_cfa = !found.offset && where.count == 1 && where.ops->atom == DW_OP_stack_value;
    }
    if (where.count || found.place == UNWIND_LOST || found.offset != (int16_t)found.offset)
        return (struct location){.place = UNWIND_LOST, .is_cfa = found.is_cfa};
    return found;
}

static struct location locate(Dwarf_Frame *frame, int column)
{
    Dwarf_Op room[3];
    struct expression where;
    if (dwarf_frame_register(frame, column, room, &where.ops, &where.count))
        return (struct location){.place = UNWIND_LOST};
    /* libdw calls some callee-saved registers undefined when the file does not mention them. */
    if (!where.count)
        return (struct location){.place = UNWIND_SAME, .is_undefined = where.ops};
    return locate_by(where);
}

/* Context switches give the stack pointer a rule of its own. */
static bool caller_sp_is_cfa(const struct unwind_rule *rule, struct location sp)
{
    if (sp.is_cfa || sp.place == UNWIND_SAME)
        return true;
    return rule->kind == UNWIND_INDIRECT && rule->cfa_register == ARCH_SP && !rule->cfa_addend &&
           sp.place == UNWIND_AT_SP && sp.offset == rule->cfa_offset;
}

static void set_value(struct unwind_rule *rule, enum unwind_value value, struct location location)
{
    /*
     * Where GCC realigns the stack, its rules that count from the frame pointer outlast that
     * register's own restoring. They are sure only while the CFA is loaded through it as well.
     */
    if (location.place == UNWIND_AT_FP && rule->cfa_register != ARCH_FP) {
        bool is_returning = rule->cfa_register == ARCH_SP && rule->cfa_offset == ARCH_CALL_BYTES;
        location = (struct location){.place = is_returning ? UNWIND_SAME : UNWIND_LOST};
    }
    rule->place[value] = location.place;
    rule->offset[value] = (int16_t)location.offset;
}

struct unwind_rule dwarf_rule_of(Dwarf_Frame *frame, uint64_t address, uint64_t *end)
{
    bool is_signal;
    struct location caller = locate(frame, dwarf_frame_info(frame, NULL, end, &is_signal));
    if (caller.is_undefined)
        return rule_of_kind(UNWIND_OUTERMOST);

    struct unwind_rule rule = {0};
    if (!set_cfa(&rule, frame, address, end) || !caller_sp_is_cfa(&rule, locate(frame, ARCH_SP)) ||
        (ARCH_CALL_BYTES && caller.place == UNWIND_SAME) || caller.place == UNWIND_LOST ||
        (is_signal && rule.kind != UNWIND_INDIRECT))
        return rule_of_kind(UNWIND_UNSUPPORTED);
    if (is_signal)
        rule.kind = UNWIND_SIGNAL;
    rule.place[UNWIND_RETURN] = caller.place;
    rule.offset[UNWIND_RETURN] = (int16_t)caller.offset;
    set_value(&rule, UNWIND_FP, locate(frame, ARCH_FP));
    set_value(&rule, UNWIND_SPARE, locate(frame, ARCH_SPARE));
    return rule;
}
