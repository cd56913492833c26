#include "unwind/go_rules.h"

#include "unwind/code_rules.h"
#include "unwind/machine_code.h"

static bool is_runtime(const struct go_function *function, const char *name)
{
    return g_str_has_prefix(function->name, "runtime.") &&
           g_str_equal(function->name + strlen("runtime."), name);
}

/* The kind of all the function's code, or UNWIND_DIRECT if it has frames to describe. */
static enum unwind_kind overall_kind(const struct go_function *function)
{
    /* Go's own tracebacks stop at a signal, but the interrupted frames are there. */
    if (function->is_top && !is_runtime(function, "sigtramp"))
        return UNWIND_OUTERMOST;
    if (g_str_has_prefix(function->name, "_rt0_") && !strstr(function->name, "_lib"))
        return UNWIND_OUTERMOST;
    /* A signal handler fakes calls to these, so the caller's rule is not at its address less 1. */
    if (is_runtime(function, "asyncPreempt") || is_runtime(function, "sigpanic") ||
        is_runtime(function, "sigpanic0"))
        return UNWIND_UNSUPPORTED;
    return UNWIND_DIRECT;
}

static struct unwind_rule rule_at_height(int32_t height, enum unwind_place fp)
{
    if (height < 0 || height > INT32_MAX - ENTRY_HEIGHT)
        return rule_of_kind(UNWIND_UNSUPPORTED);
    struct unwind_rule rule = rule_of_frame(ARCH_SP, height + ARCH_CALL_BYTES);
    /* A link register goes to the bottom of the frame, no later than the frame is made. */
    if (!ARCH_CALL_BYTES && height)
        rule.place[UNWIND_RETURN] = UNWIND_AT_SP;
    rule.place[UNWIND_FP] = fp;
    rule.offset[UNWIND_FP] = fp == UNWIND_AT_CFA ? ARCH_FRAME_FP : 0;
    rule.place[UNWIND_SPARE] = UNWIND_LOST; /* Go preserves no other register across calls */
    return rule;
}

static void add_height_rows(struct bytes code, const GArray *heights, GArray *rows)
{
    enum unwind_place fp = UNWIND_SAME;
    size_t start = 0;
    for (guint i = 0; i < heights->len; i++) {
        struct go_height height = g_array_index(heights, struct go_height, i);
        if (height.bytes > 0 && fp == UNWIND_SAME) {
            size_t saved_from;
            bool saves = machine_code_go_saves_fp(code, start, height.bytes, &saved_from);
            fp = saves ? UNWIND_AT_CFA : UNWIND_LOST;
            if (saves && saved_from > start) {
                rule_rows_add(rows, start, rule_at_height(height.bytes, UNWIND_SAME));
                start = saved_from;
            }
        }
        if (start < height.end)
            rule_rows_add(rows, start,
                          rule_at_height(height.bytes, height.bytes ? fp : UNWIND_SAME));
        start = height.end;
    }
}

/* A call back from C can move the goroutine's stack away from the frame pointer that C keeps. */
static void distrust_fp(GArray *rows)
{
    for (guint i = 0; i < rows->len; i++) {
        struct unwind_rule *rule = &g_array_index(rows, struct unwind_row, i).rule;
        if (rule->cfa_register == ARCH_FP)
            *rule = rule_of_kind(UNWIND_UNSUPPORTED);
    }
}

uint32_t go_rules(Elf *elf, const struct pclntab *table, const struct go_function *function,
                  GArray *rows)
{
    g_autoptr(GArray) heights = g_array_new(FALSE, FALSE, sizeof(struct go_height));
    pclntab_heights(table, function, heights);
    if (!heights->len)
        return 0;
    uint32_t size = g_array_index(heights, struct go_height, heights->len - 1).end;
    struct bytes code = elf_image_at(elf, function->start);
    code.size = MIN(code.size, size);

    enum unwind_kind kind = overall_kind(function);
    if (kind != UNWIND_DIRECT) {
        rule_rows_add(rows, 0, rule_of_kind(kind));
    } else if (is_runtime(function, "sigreturn") || is_runtime(function, "sigreturn__sigaction")) {
        rule_rows_add(rows, 0, machine_code_signal_rule());
    } else if (function->writes_sp) {
        /* mcall parks its goroutine and starts the scheduler afresh on the thread's own stack. */
        bool leaves = is_runtime(function, "clone") || is_runtime(function, "mcall");
        code_rules(&(struct bare_code){.bytes = code,
                                       .start = function->start,
                                       .is_one_function = true,
                                       .new_stack_is_outermost = leaves,
                                       .unproven = UNWIND_UNSUPPORTED},
                   rows);
        if (is_runtime(function, "asmcgocall") && pclntab_has_callbacks(table))
            distrust_fp(rows);
    } else {
        add_height_rows(code, heights, rows);
    }
    return size;
}
