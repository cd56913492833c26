#include "resolve/unwinder.h"

#include <bpf/bpf.h>

#include "base/array.h"
#include "base/clock.h"
#include "process/copied_code.h"
#include "resolve/by_file.h"
#include "resolve/python_join.h"
#include "unwind/rule_cache.h"
#include "unwind_generated.h"

/*
 * The kernel cannot notice code being replaced by other code of the same size. Where that has
 * happened it may again, so the address is left to the daemon until it has been quiet this long.
 */
#define SETTLING_NS (10 * NS_PER_S)

struct unwinder {
    int code_tables_fd;
    struct code_files *files;
    struct roots *roots;
    struct processes *processes;
    struct rule_cache *rules;
    uint32_t last_version;
};

struct unwinder *unwinder_new(const struct programs *programs, struct code_files *files,
                              struct roots *roots, struct processes *processes)
{
    struct unwinder *unwinder = g_new(struct unwinder, 1);
    *unwinder = (struct unwinder){
        .code_tables_fd = programs->code_tables_fd,
        .files = files,
        .roots = roots,
        .processes = processes,
        .rules = rule_cache_new(programs->unwind_lines, programs->budget.unwind_lines,
                                programs->unwind_rules),
    };
    return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    rule_cache_free(unwinder->rules);
    g_free(unwinder);
}

uint64_t unwinder_to_frame(const struct mapping *mapping)
{
    return mapping->file ? frame_in_file(mapping->file->number, mapping->offset) - mapping->start
                         : 0;
}

static bool is_settled(const struct mapping *mapping, uint64_t now_ns)
{
    return !mapping->replaced_code || now_ns >= mapping->mapped_ns + SETTLING_NS;
}

static void recognise_copy(struct unwinder *unwinder, const struct process *process,
                           const struct sample_record *sample, struct mapping *mapping)
{
    if (copied_code_is_possible(process, mapping))
        copied_code_recognise(unwinder->files, process, mapping, sample->task.tid,
                              roots_find(unwinder->roots, sample));
}

static const struct mapping *meet(struct unwinder *unwinder, struct process *process,
                                  const struct sample_record *sample, uint64_t pc)
{
    uint64_t now_ns = sample->header.time_ns;
    if (!process)
        return NULL;
    struct mapping *mapping = pc == sample->user_pc
                                  ? processes_find_leaf(unwinder->processes, process, pc, now_ns)
                                  : mappings_find(process->mappings, pc);
    if (!mapping || mapping->kind == MAPPING_JITDUMP || frame_kind(pc) != FRAME_GENERATED)
        return NULL;
    if (mapping->kind != MAPPING_GENERATED && !mapping->file &&
        !code_files_bind_known(unwinder->files, mapping))
        code_files_bind(unwinder->files, mapping, sample->task.tid,
                        roots_find(unwinder->roots, sample));
    if (!mapping->file)
        processes_study_generated(unwinder->processes, process, sample->task.tid, pc);
    recognise_copy(unwinder, process, sample, mapping);
    mapping->met = true;
    process->table.incomplete |= !mapping->taught && is_settled(mapping, now_ns);
    return mapping;
}

const struct unwind_rule *unwinder_known_rule(const struct unwinder *unwinder, uint64_t frame)
{
    return rule_cache_find(unwinder->rules, frame);
}

struct lesson {
    struct rule_cache *rules;
    uint32_t file;
    const uint64_t *offsets;
    const struct unwind_rule *last_rule; /* at the last of them */
};

static void on_rows(void *context, size_t index, const struct unwind_row *rows, size_t count)
{
    struct lesson *lesson = context;
    uint64_t frame = frame_in_file(lesson->file, lesson->offsets[index]);
    lesson->last_rule = rule_cache_learn(lesson->rules, frame, rows, count);
}

/* Learns the pages that the offsets are in. Returns the last one's rule; NULL if it cannot. */
static const struct unwind_rule *learn(struct unwinder *unwinder, struct code_file *file,
                                       const uint64_t *offsets, size_t count)
{
    struct lesson lesson = {unwinder->rules, file->number, offsets, NULL};
    g_autoptr(GError) error = NULL;
    if (!file->elf || elf_file_rules(file->elf, offsets, count, on_rows, &lesson, &error))
        return lesson.last_rule;
    code_files_blame(unwinder->files, file, error);
    return NULL;
}

static void learn_in_file(void *context, uint32_t file, uint64_t *offsets, size_t count)
{
    struct unwinder *unwinder = context;
    learn(unwinder, code_files_find(unwinder->files, file), offsets, count);
}

void unwinder_learn(struct unwinder *unwinder, GArray *frames)
{
    array_each (uint64_t, frame, frames)
        *frame -= *frame % UNWIND_PAGE_BYTES;
    frames_drain_by_file(frames, learn_in_file, unwinder);
}

static const struct unwind_rule *find_rule(struct unwinder *unwinder, struct code_file *file,
                                           uint64_t frame)
{
    /* The frame pointer is no way out: without one, following it would skip callers unnoticed. */
    static const struct unwind_row unreadable = {.rule.kind = UNWIND_UNSUPPORTED};
    const struct unwind_rule *rule = rule_cache_find(unwinder->rules, frame);
    if (!rule)
        rule = learn(unwinder, file, &(uint64_t){frame_offset(frame)}, 1);
    return rule ?: rule_cache_learn(unwinder->rules, frame, &unreadable, 1);
}

static void walk_copy(struct unwinder *unwinder, struct process *process,
                      const struct sample_record *sample, const struct stack_copy *copy,
                      uint32_t first_user, struct python_join *python, struct walked_stack *stack)
{
    struct unwind_frame frame = copy->registers->frame;
    for (stack->end = UNWIND_GOES_ON; stack->end == UNWIND_GOES_ON;) {
        const struct mapping *mapping = meet(unwinder, process, sample, frame.pc);
        if (!mapping) {
            if (stack->count == first_user)
                stack->frames[stack->count++] = FRAME_UNMAPPED;
            stack->end = UNWIND_CUT_UNMAPPED;
            return;
        }
        struct unwind_rule generated = frame_habit_rule(process->jit.habit);
        uint64_t word = frame.pc + unwinder_to_frame(mapping);
        if (stack->count == first_user)
            unwind_adapt_to_leaf(&generated, copy->registers->code);
        const struct unwind_rule *rule =
            mapping->file ? find_rule(unwinder, mapping->file, word) : &generated;
        if (stack->count == first_user + MAX_USER_FRAMES) {
            stack->end = UNWIND_CUT_TOO_DEEP;
            return;
        }
        stack->frames[stack->count] = word + unwind_naming_offset(rule, stack->count == first_user);
        stack->count += !python_stack_hides(&python->stack, word);
        uint64_t sp = frame.reg[ARCH_SP];
        stack->end = stack_copy_step(copy, &frame, rule);
        python_join_at(python, mapping, sp, frame.reg[ARCH_SP],
                       mapping->file && rule->kind != UNWIND_NO_RULES, stack);
    }
}

void unwinder_finish(struct unwinder *unwinder, struct process *process,
                     const struct sample_record *sample, const struct stack_copy *copy,
                     struct walked_stack *stack)
{
    uint32_t first_user = 0;
    while (first_user < stack->count && frame_kind(stack->frames[first_user]) == FRAME_KERNEL)
        first_user++;
    if (!copy) {
        if (stack->count == first_user) {
            const struct mapping *leaf = meet(unwinder, process, sample, sample->user_pc);
            stack->frames[stack->count++] =
                leaf ? sample->user_pc + unwinder_to_frame(leaf) : FRAME_UNMAPPED;
        }
        return;
    }

    struct python_join python;
    python_join_begin(&python, copy->python, process, first_user + MAX_USER_FRAMES);
    walk_copy(unwinder, process, sample, copy, first_user, &python, stack);
    python_join_end(&python, stack);
}

/* Neighbouring generated code shares a range, since a JIT compiler can have hundreds. */
static void fill_ranges(struct code_table *table, struct process *process, uint64_t now_ns)
{
    struct mapped_range *open = NULL;
    array_each (struct mapping, mapping, process->mappings) {
        bool generated = mapping->kind == MAPPING_GENERATED;
        if (!is_settled(mapping, now_ns) || (generated ? !process->jit.habit : !mapping->file) ||
            frame_kind(mapping->start) != FRAME_GENERATED) {
            open = NULL;
            continue;
        }
        mapping->taught = mapping->met = true;
        if (generated && open) {
            open->end = mapping->end;
        } else if (table->count < MAPPED_RANGES) {
            struct mapped_range *range = &table->ranges[table->count++];
            *range =
                (struct mapped_range){mapping->start, mapping->end, unwinder_to_frame(mapping)};
            open = generated ? range : NULL;
        } else {
            open = NULL;
        }
    }
}

static bool files_stay(const struct unwinder *unwinder, const struct process *process)
{
    array_each (struct mapping, mapping, process->mappings)
        if (mapping->kind != MAPPING_VDSO && !mapping->file &&
            !code_files_is_installed(unwinder->files, mapping->device, mapping->path))
            return false;
    return true;
}

void unwinder_teach(struct unwinder *unwinder, struct process *process,
                    const struct sample_record *sample)
{
    struct taught_table *taught = &process->table;
    /* A sample that was taken after the last lesson, and yet without a table, finds it evicted. */
    bool evicted = !sample->table_version && sample->header.time_ns > taught->taught_ns;
    if (!taught->incomplete && !evicted && taught->code_pages == sample->code_pages)
        return;
    process->python = python_in_process(process);
    struct code_table table = {
        .version = ++unwinder->last_version,
        .instance = process->instance,
        .code_pages = sample->code_pages,
        .jit_map_inode = process->jit.map_inode,
        .generated_rule = frame_habit_rule(process->jit.habit),
        .python_minor = python_build_minor(process->python),
        .files_stay = files_stay(unwinder, process),
    };
    /* The table has all generated code, whether or not a stack has met it. */
    array_each (struct mapping, mapping, process->mappings)
        recognise_copy(unwinder, process, sample, mapping);
    fill_ranges(&table, process, sample->header.time_ns);
    taught->incomplete =
        bpf_map_update_elem(unwinder->code_tables_fd, &process->pid, &table, BPF_ANY);
    taught->version = table.version;
    taught->code_pages = sample->code_pages;
    taught->taught_ns = clock_ns(CLOCK_MONOTONIC);
}

void unwinder_retract(struct unwinder *unwinder, struct process *process)
{
    bpf_map_delete_elem(unwinder->code_tables_fd, &process->pid);
    process->table.incomplete = true;
}

void unwinder_retract_all(struct unwinder *unwinder)
{
    for (uint32_t pid; bpf_map_get_next_key(unwinder->code_tables_fd, NULL, &pid) == 0;)
        if (bpf_map_delete_elem(unwinder->code_tables_fd, &pid))
            return;
}
