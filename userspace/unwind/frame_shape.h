/* What is known of a frame at one instruction, and how instructions change that. */
#pragma once

#include "unwind/machine_code.h"

enum shape_kind {
    SHAPE_UNREACHED,
    SHAPE_FRAME,
    SHAPE_OUTERMOST,
    SHAPE_REFUTED, /* the evidence contradicts itself */
};

/* A saved value is where the call left it, lost, or in the stack slot at this height. */
enum {
    SAVED_IN_PLACE = 0,
    SAVED_LOST = -1,
};

struct frame_shape {
    /* The heights that the registers point at. 0 if unknown. */
    int32_t sp;
    int32_t fp;
    int16_t saved[UNWIND_VALUES];
    int16_t kind;
};

static inline struct frame_shape frame_shape_at_height(int32_t sp)
{
    return (struct frame_shape){.kind = SHAPE_FRAME, .sp = sp};
}

static inline bool frame_shape_has_caller(struct frame_shape shape)
{
    return shape.kind == SHAPE_FRAME && (shape.sp || shape.fp) &&
           shape.saved[UNWIND_RETURN] != SAVED_LOST;
}

/* The shape after an instruction, and the shape before it. */
struct frame_shape frame_shape_after(struct frame_shape shape,
                                     const struct instruction *instruction);
struct frame_shape frame_shape_before(struct frame_shape shape,
                                      const struct instruction *instruction);

/* What holds where two paths meet. */
struct frame_shape frame_shape_merge(struct frame_shape a, struct frame_shape b);
bool frame_shapes_conflict(struct frame_shape a, struct frame_shape b);

/* shape has a caller. */
struct unwind_rule frame_shape_to_rule(struct frame_shape shape);
/* SHAPE_UNREACHED if no shape says the same. */
struct frame_shape frame_shape_from_rule(struct unwind_rule rule);
