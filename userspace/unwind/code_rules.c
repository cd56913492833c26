/*
 * Two independent arguments give a frame's shape. Backwards: whatever leads to a return must have
 * the height that gets it there. Forwards: a called function starts with a bare return address.
 * The first needs no list of functions, and the second covers code that never returns. Where they
 * disagree, nothing is claimed.
 */
#include "unwind/code_rules.h"

#include "unwind/frame_shape.h"

/*
 * Bounds time and memory. More than this without call frame information is in practice a runtime's
 * generated code, such as V8's builtins, which keeps frame pointers but no other convention.
 */
enum {
    MAX_CODE_BYTES = 1 << 20
};

struct node {
    struct instruction instruction;
    struct frame_shape implied; /* by what follows */
    struct frame_shape reached; /* by what came before */
    uint32_t offset;
    bool is_entry;
    struct node *target;
    struct node *first_jumper; /* a list of those that jump here */
    struct node *next_jumper;
};

struct analysis {
    const struct bare_code *code;
    struct node *first;
    struct node *end;
    GPtrArray *pending;
};

static bool is_filler(const struct node *node)
{
    return node->instruction.flow == FLOW_PADDING || node->instruction.flow == FLOW_TRAP;
}

static bool jumps(const struct node *node)
{
    return node->instruction.flow == FLOW_BRANCH || node->instruction.flow == FLOW_JUMP;
}

static bool goes_on(const struct node *node)
{
    return node->instruction.flow <= FLOW_BRANCH;
}

static bool has_effect(const struct node *node, enum effect_kind kind)
{
    for (int i = 0; i < MAX_EFFECTS; i++)
        if (node->instruction.effects[i].kind == kind)
            return true;
    return false;
}

static bool grows_stack(const struct node *node)
{
    struct effect effect = node->instruction.effects[0];
    return effect.kind == EFFECT_ADD_SP && effect.amount < 0;
}

/* Compilers do that only as a function's first move of the stack pointer. */
static bool pushes_link_register(const struct node *node)
{
    struct effect store = node->instruction.effects[1];
    return grows_stack(node) && store.kind == EFFECT_STORE && store.value == UNWIND_RETURN;
}

static struct node *node_at(const struct analysis *analysis, uint64_t address)
{
    uint64_t offset = address - analysis->code->start;
    for (struct node *low = analysis->first, *high = analysis->end; low < high;) {
        struct node *middle = low + (high - low) / 2;
        if (middle->offset == offset)
            return middle;
        if (middle->offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static void link_nodes(const struct analysis *analysis)
{
    for (struct node *node = analysis->first; node < analysis->end; node++) {
        if (!node->instruction.target)
            continue;
        struct node *target = node->target = node_at(analysis, node->instruction.target);
        if (target && jumps(node)) {
            node->next_jumper = target->first_jumper;
            target->first_jumper = node;
        } else if (target && (node->instruction.flow == FLOW_CALL || grows_stack(target))) {
            target->is_entry = true;
        }
    }
}

static struct unwind_rule rule_outside(const struct bare_code *code, uint64_t address)
{
    if (!code->rule_outside || address - code->start < code->bytes.size)
        return rule_of_kind(UNWIND_NO_RULES);
    return code->rule_outside(code->context, address);
}

static struct frame_shape shape_at_target(const struct analysis *analysis, const struct node *node)
{
    return frame_shape_from_rule(rule_outside(analysis->code, node->instruction.target));
}

static void imply(const struct analysis *analysis, struct node *node, struct frame_shape after)
{
    if (node->implied.kind != SHAPE_UNREACHED || after.kind != SHAPE_FRAME)
        return;
    struct frame_shape shape = frame_shape_before(after, &node->instruction);
    if (frame_shape_has_caller(shape)) {
        node->implied = shape;
        g_ptr_array_add(analysis->pending, node);
    }
}

/* Functions that never return are called directly, and have no path to a return. */
static bool callee_returns(const struct node *call)
{
    return !call->instruction.target || (call->target && call->target->implied.kind == SHAPE_FRAME);
}

/* What follows a call that never returns is unrelated to it, so the surer steps come first. */
enum doubt {
    DOUBT_NONE,
    DOUBT_AFTER_CALL,
    DOUBT_AFTER_CALL_AND_LABEL,
    DOUBTS /* too great to take the step */
};

static enum doubt doubt_of_falling_into(const struct node *node)
{
    if (node[-1].instruction.flow != FLOW_CALL)
        return DOUBT_NONE;
    if (node->implied.sp && height_below_cfa(node->implied.sp) % CALL_ALIGNMENT)
        return DOUBTS;
    if (!node->first_jumper && !is_filler(node))
        return DOUBT_AFTER_CALL;
    return callee_returns(node - 1) ? DOUBT_AFTER_CALL_AND_LABEL : DOUBTS;
}

static void argue_backwards(const struct analysis *analysis)
{
    for (struct node *node = analysis->first; node < analysis->end; node++) {
        if (node->instruction.flow == FLOW_LEAVE)
            imply(analysis, node, frame_shape_at_height(node->instruction.leave_height));
        else if (jumps(node))
            imply(analysis, node, shape_at_target(analysis, node));
    }
    GPtrArray *known = analysis->pending;
    guint done[DOUBTS] = {0};
    while (done[DOUBTS - 1] < known->len) {
        enum doubt doubt = DOUBT_NONE;
        while (done[doubt] == known->len)
            doubt++;
        struct node *node = known->pdata[done[doubt]++];
        for (struct node *from = node->first_jumper; from; from = from->next_jumper)
            imply(analysis, from, node->implied);
        if (node > analysis->first && goes_on(node - 1) && doubt_of_falling_into(node) == doubt)
            imply(analysis, node - 1, node->implied);
    }
    g_ptr_array_set_size(known, 0);
}

static void reach(const struct analysis *analysis, struct node *node, struct frame_shape shape)
{
    /* An entry point may jump to an ordinary function, which stays one. */
    if (shape.kind == SHAPE_OUTERMOST && node->is_entry)
        return;
    if (frame_shapes_conflict(shape, node->implied))
        shape = (struct frame_shape){.kind = SHAPE_REFUTED};
    shape = frame_shape_merge(node->reached, shape);
    if (memcmp(&shape, &node->reached, sizeof(shape)) != 0) {
        node->reached = shape;
        g_ptr_array_add(analysis->pending, node);
    }
}

/* False if the code after the call may belong elsewhere, as after one that never returns. */
static bool call_returns(const struct analysis *analysis, const struct node *call)
{
    const struct node *next = call + 1;
    while (next < analysis->end && next->instruction.flow == FLOW_PADDING)
        next++;
    if (next == analysis->end || next->is_entry ||
        frame_shapes_conflict(call->reached, next->implied))
        return false;
    if (analysis->code->is_one_function)
        return true;
    if (next->implied.kind == SHAPE_FRAME)
        return call->reached.kind != SHAPE_OUTERMOST && next->implied.sp != ENTRY_HEIGHT;
    return !grows_stack(next) && (callee_returns(call) || call->reached.kind == SHAPE_OUTERMOST);
}

static bool starts_thread(const struct analysis *analysis, const struct node *node)
{
    if (analysis->code->new_stack_is_outermost)
        return has_effect(node, EFFECT_SWITCH_SP);
    /* The ABI marks the outermost frame by clearing the frame pointer, with no way back. */
    return has_effect(node, EFFECT_CLEAR_FP) && node->implied.kind == SHAPE_UNREACHED &&
           node->reached.sp == ENTRY_HEIGHT && node->reached.saved[UNWIND_FP] == SAVED_IN_PLACE;
}

static void spread(const struct analysis *analysis, struct node *seed, struct frame_shape shape)
{
    reach(analysis, seed, shape);
    while (analysis->pending->len) {
        struct node *node = g_ptr_array_steal_index(analysis->pending, analysis->pending->len - 1);
        if (starts_thread(analysis, node))
            node->reached = (struct frame_shape){.kind = SHAPE_OUTERMOST};
        struct frame_shape after = frame_shape_after(node->reached, &node->instruction);
        if (jumps(node) && node->target)
            reach(analysis, node->target, after);
        if (goes_on(node) && node + 1 < analysis->end &&
            (node->instruction.flow != FLOW_CALL || call_returns(analysis, node)))
            reach(analysis, node + 1, after);
    }
}

static void argue_forwards(const struct analysis *analysis)
{
    struct node *entry = node_at(analysis, analysis->code->program_entry);
    /* Old linkers give a library the start of its text as an entry point. */
    if (entry && entry->implied.kind == SHAPE_UNREACHED) {
        entry->is_entry = false;
        spread(analysis, entry, (struct frame_shape){.kind = SHAPE_OUTERMOST});
    }
    for (struct node *node = analysis->first; node < analysis->end; node++)
        if (node->is_entry)
            spread(analysis, node, frame_shape_at_height(ENTRY_HEIGHT));
    for (struct node *node = analysis->first; node < analysis->end; node++)
        if (node->reached.kind == SHAPE_UNREACHED && node->implied.kind == SHAPE_FRAME &&
            !is_filler(node))
            spread(analysis, node, node->implied);
    for (struct node *node = analysis->first; node < analysis->end; node++)
        if (node->reached.kind == SHAPE_UNREACHED && pushes_link_register(node))
            spread(analysis, node, frame_shape_at_height(ENTRY_HEIGHT));
}

/* Whether a new thread starts just after the node, on either side of a branch. */
static bool leads_to_thread(const struct analysis *analysis, const struct node *node)
{
    if (node->target)
        return node->target->reached.kind == SHAPE_OUTERMOST ||
               (node + 1 < analysis->end && node[1].reached.kind == SHAPE_OUTERMOST);
    return shape_at_target(analysis, node).kind == SHAPE_OUTERMOST;
}

/* From a clone system call to the branch on its result, parent and child run the same code. */
static void refute_forks(const struct analysis *analysis)
{
    for (struct node *call = analysis->first; call < analysis->end; call++) {
        if (call->instruction.flow != FLOW_SYSCALL || call->reached.kind != SHAPE_FRAME)
            continue;
        for (struct node *node = call + 1; node < analysis->end && node - call <= 3; node++)
            if (node->instruction.flow == FLOW_BRANCH && leads_to_thread(analysis, node))
                for (struct node *shared = call + 1; shared <= node; shared++)
                    shared->reached = (struct frame_shape){.kind = SHAPE_REFUTED};
    }
}

static struct unwind_rule rule_of(const struct analysis *analysis, const struct node *node)
{
    if (node->instruction.flow == FLOW_SIGNAL)
        return machine_code_signal_rule();
    if (node->reached.kind == SHAPE_OUTERMOST)
        return rule_of_kind(UNWIND_OUTERMOST);
    if (node->reached.kind == SHAPE_REFUTED)
        return rule_of_kind(UNWIND_UNSUPPORTED);
    if (frame_shape_has_caller(node->reached))
        return frame_shape_to_rule(node->reached);
    if (frame_shape_has_caller(node->implied))
        return frame_shape_to_rule(node->implied);
    /*
     * Code that is known to keep no frame record must not be walked as if it did. Where a link
     * register is saved with each record, that is all that is left.
     */
    bool has_no_record = node->reached.kind == SHAPE_FRAME || !ARCH_CALL_BYTES;
    return rule_of_kind(has_no_record ? UNWIND_UNSUPPORTED : analysis->code->unproven);
}

/*
 * Filler that never runs takes the rule of what follows it. That saves rows, and is what the byte
 * before a signal trampoline or an entry point needs, as they are looked up like return addresses.
 */
static void add_rows(const struct analysis *analysis, GArray *rows)
{
    const struct bare_code *code = analysis->code;
    uint32_t start = 0;
    for (const struct node *node = analysis->first; node < analysis->end; node++) {
        bool precedes_trampoline =
            node + 1 < analysis->end && node[1].instruction.flow == FLOW_SIGNAL;
        if (is_filler(node) && (node->reached.kind == SHAPE_UNREACHED || precedes_trampoline))
            continue;
        /* Without filler, that byte is the last of a return, which nothing else looks up. */
        if (node->instruction.flow == FLOW_SIGNAL && node > analysis->first &&
            start == node->offset && node[-1].instruction.flow == FLOW_LEAVE &&
            node[-1].instruction.size > 1)
            start--;
        rule_rows_add(rows, start, rule_of(analysis, node));
        start = node->offset + node->instruction.size;
    }
    if (start < code->bytes.size)
        rule_rows_add(rows, start, rule_outside(code, code->start + code->bytes.size));
}

/* No instruction reaches past to, so that data before a function cannot hide its start. */
static void decode(const struct bare_code *code, uint32_t from, uint32_t to, bool is_function,
                   GArray *nodes)
{
    struct bytes bytes = {code->bytes.data, to};
    for (uint32_t offset = from; offset < to;) {
        struct node node = {.instruction = machine_code_decode(bytes, code->start, offset),
                            .offset = offset,
                            .is_entry = is_function && offset == from};
        g_array_append_val(nodes, node);
        offset += node.instruction.size;
    }
}

void code_rules(const struct bare_code *code, GArray *rows)
{
    if (!code->bytes.size || code->bytes.size > MAX_CODE_BYTES) {
        rule_rows_add(rows, 0, rule_of_kind(code->unproven));
        return;
    }
    g_autoptr(GArray) nodes = g_array_new(FALSE, FALSE, sizeof(struct node));
    const GArray *starts = code->function_starts;
    uint32_t from = 0;
    for (guint i = 0; starts && i < starts->len; i++) {
        uint32_t to = MIN(g_array_index(starts, uint64_t, i) - code->start, code->bytes.size);
        decode(code, from, to, i > 0, nodes);
        from = to;
    }
    decode(code, from, code->bytes.size, code->is_one_function || (starts && starts->len), nodes);
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    struct node *first = &g_array_index(nodes, struct node, 0);
    struct analysis analysis = {code, first, first + nodes->len, pending};
    link_nodes(&analysis);
    argue_backwards(&analysis);
    argue_forwards(&analysis);
    refute_forks(&analysis);
    add_rows(&analysis, rows);
}
