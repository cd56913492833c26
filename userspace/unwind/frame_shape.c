#include "unwind/frame_shape.h"

enum {
    MAX_HEIGHT = 1 << 28
};

/* The height of a register plus amount. Above the return address, the frame is gone. */
static int32_t height_plus(int32_t height, int32_t amount)
{
    int32_t sum = height - amount;
    return height && sum >= ENTRY_HEIGHT && sum < MAX_HEIGHT ? sum : 0;
}

static int16_t slot_of(const struct frame_shape *shape, struct effect effect)
{
    int32_t height = height_plus(effect.base_is_fp ? shape->fp : shape->sp, effect.amount);
    return (int16_t)(height > ENTRY_HEIGHT && height <= INT16_MAX ? height : SAVED_LOST);
}

static void clobber(struct frame_shape *shape, enum unwind_value value)
{
    if (shape->saved[value] == SAVED_IN_PLACE)
        shape->saved[value] = SAVED_LOST;
    if (value == UNWIND_FP)
        shape->fp = 0;
}

/* Slots below the stack pointer may be overwritten at any time. */
static void release_slots(struct frame_shape *shape)
{
    for (int value = 0; value < UNWIND_VALUES; value++)
        if (shape->sp && shape->saved[value] > shape->sp)
            shape->saved[value] = SAVED_LOST;
}

/* Where a value goes to a slot: a store forwards, and a load backwards. */
static void save(struct frame_shape *shape, enum unwind_value value, int16_t slot)
{
    if (shape->saved[value] == SAVED_IN_PLACE && slot != SAVED_LOST)
        shape->saved[value] = slot;
}

static void restore(struct frame_shape *shape, enum unwind_value value, int16_t slot)
{
    if (shape->saved[value] == slot && slot != SAVED_LOST)
        shape->saved[value] = SAVED_IN_PLACE;
}

static void apply(struct frame_shape *shape, struct effect effect)
{
    int16_t slot = slot_of(shape, effect);
    switch (effect.kind) {
    case EFFECT_ADD_SP:
        shape->sp = height_plus(shape->sp, effect.amount);
        break;
    case EFFECT_FP_FROM_SP:
        clobber(shape, UNWIND_FP);
        shape->fp = height_plus(shape->sp, effect.amount);
        break;
    case EFFECT_SP_FROM_FP:
        shape->sp = height_plus(shape->fp, effect.amount);
        break;
    case EFFECT_ROUND_SP:
    case EFFECT_SWITCH_SP:
        shape->sp = 0;
        break;
    case EFFECT_STORE:
        save(shape, effect.value, slot);
        break;
    case EFFECT_LOAD:
        clobber(shape, effect.value);
        restore(shape, effect.value, slot);
        break;
    case EFFECT_CLOBBER:
        clobber(shape, effect.value);
        break;
    case EFFECT_CLEAR_FP:
        clobber(shape, UNWIND_FP);
        break;
    default:
        break;
    }
}

static void undo(struct frame_shape *shape, struct effect effect)
{
    switch (effect.kind) {
    case EFFECT_ADD_SP:
        shape->sp = height_plus(shape->sp, -effect.amount);
        break;
    case EFFECT_FP_FROM_SP:
        if (!shape->sp)
            shape->sp = height_plus(shape->fp, -effect.amount);
        clobber(shape, UNWIND_FP);
        break;
    case EFFECT_SP_FROM_FP:
        shape->fp = height_plus(shape->sp, -effect.amount);
        shape->sp = 0;
        break;
    case EFFECT_STORE:
        restore(shape, effect.value, slot_of(shape, effect));
        break;
    case EFFECT_LOAD:
        if (effect.value == UNWIND_FP)
            shape->fp = 0;
        save(shape, effect.value, slot_of(shape, effect));
        clobber(shape, effect.value);
        break;
    default: /* the others only destroy knowledge, in either direction */
        apply(shape, effect);
    }
}

struct frame_shape frame_shape_after(struct frame_shape shape,
                                     const struct instruction *instruction)
{
    if (shape.kind != SHAPE_FRAME)
        return shape;
    for (int i = 0; i < MAX_EFFECTS; i++)
        apply(&shape, instruction->effects[i]);
    release_slots(&shape);
    return shape;
}

struct frame_shape frame_shape_before(struct frame_shape shape,
                                      const struct instruction *instruction)
{
    for (int i = MAX_EFFECTS - 1; i >= 0; i--)
        undo(&shape, instruction->effects[i]);
    release_slots(&shape);
    return shape;
}

struct frame_shape frame_shape_merge(struct frame_shape a, struct frame_shape b)
{
    if (a.kind == SHAPE_UNREACHED)
        return b;
    if (a.kind != b.kind)
        return (struct frame_shape){.kind = SHAPE_REFUTED};
    a.sp = a.sp == b.sp ? a.sp : 0;
    a.fp = a.fp == b.fp ? a.fp : 0;
    for (int value = 0; value < UNWIND_VALUES; value++)
        if (a.saved[value] != b.saved[value])
            a.saved[value] = SAVED_LOST;
    return a;
}

bool frame_shapes_conflict(struct frame_shape a, struct frame_shape b)
{
    return (a.sp && b.sp && a.sp != b.sp) || (a.fp && b.fp && a.fp != b.fp);
}

struct unwind_rule frame_shape_to_rule(struct frame_shape shape)
{
    struct unwind_rule rule = rule_of_frame(shape.sp ? ARCH_SP : ARCH_FP,
                                            height_below_cfa(shape.sp ? shape.sp : shape.fp));
    for (int value = 0; value < UNWIND_VALUES; value++) {
        if (shape.saved[value] == SAVED_LOST) {
            rule.place[value] = UNWIND_LOST;
        } else if (shape.saved[value] != SAVED_IN_PLACE) {
            rule.place[value] = UNWIND_AT_CFA;
            rule.offset[value] = (int16_t)-height_below_cfa(shape.saved[value]);
        }
    }
    return rule;
}

struct frame_shape frame_shape_from_rule(struct unwind_rule rule)
{
    if (rule.kind == UNWIND_OUTERMOST)
        return (struct frame_shape){.kind = SHAPE_OUTERMOST};
    /* Only a frame at its entry's height is sure to have left all else as the caller had it. */
    struct unwind_rule entry = rule_of_frame(ARCH_SP, ARCH_CALL_BYTES);
    if (memcmp(&rule, &entry, sizeof(rule)) != 0)
        return (struct frame_shape){.kind = SHAPE_UNREACHED};
    return frame_shape_at_height(ENTRY_HEIGHT);
}
