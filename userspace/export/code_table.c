#include "export/code_table.h"

#include <string.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/text.h"

struct code_table *code_table_new(void)
{
    struct code_table table = {
        .texts = intern_new(INTERN_ANY_SIZE),
        .modules = intern_new(sizeof(struct code_module)),
        .functions = intern_new(sizeof(struct code_function)),
        .lines = intern_new(sizeof(struct code_line)),
        .locations = intern_new(sizeof(struct code_location)),
        .stacks = intern_new(sizeof(struct rec_stack)),
        .recorded_locations = array_of_numbers(),
        .recorded_stacks = array_of_numbers(),
        .path = array_of_numbers(),
        .label = g_string_new(NULL),
    };
    return g_memdup2(&table, sizeof(table));
}

void code_table_free(struct code_table *table)
{
    intern_free(table->texts);
    intern_free(table->modules);
    intern_free(table->functions);
    intern_free(table->lines);
    intern_free(table->locations);
    intern_free(table->stacks);
    g_array_unref(table->recorded_locations);
    g_array_unref(table->recorded_stacks);
    g_array_unref(table->path);
    g_string_free(table->label, true);
    g_free(table);
}

uint32_t code_table_add_text(struct code_table *table, const char *bytes)
{
    if (!bytes || !*bytes)
        return 0;
    g_autofree char *text = text_printable(bytes);
    return intern_add_sized(table->texts, text, strlen(text) + 1);
}

const char *code_table_text(const struct code_table *table, uint32_t text)
{
    return text ? intern_key(table->texts, text) : "";
}

void code_table_begin(struct code_table *table, const struct view *view)
{
    table->recording = view->recording;
    g_array_set_size(table->recorded_locations, 0);
    g_array_set_size(table->recorded_stacks, 0);
}

static uint32_t add_module(struct code_table *table, const struct rec_module *module)
{
    static const char *const nameless[] = {
        [REC_NATIVE] = "[unknown]",
        [REC_KERNEL] = "[kernel.kallsyms]",
        [REC_JIT] = "[jit]",
        [REC_INTERPRETED] = "[interpreted]",
    };
    uint32_t path = code_table_add_text(table, module->path)
                        ?: code_table_add_text(table, nameless[module->code]);
    uint32_t build_id = code_table_add_text(table, module->build_id);
    return intern_add(table->modules, &(struct code_module){module->code, path, build_id});
}

static void add_line(struct code_table *table, struct code_location *location,
                     const struct source_frame *frame)
{
    struct code_function function = {.module = location->module};
    function.name = code_table_add_text(table, frame->function);
    function.file = code_table_add_text(table, frame->file);
    struct code_line line = {intern_add(table->functions, &function), frame->line, location->line};
    location->line = intern_add(table->lines, &line);
}

static uint32_t add_location(struct code_table *table, uint32_t number)
{
    uint32_t *known = array_number_at(table->recorded_locations, number);
    if (*known)
        return *known;
    const struct rec_location *recorded = recording_location(table->recording, number);
    const struct rec_module *module = recording_module(table->recording, recorded->module);
    struct code_location location = {.offset = module->code == REC_NATIVE ? recorded->offset : 0,
                                     .module = add_module(table, module)};
    for (uint32_t i = 0; i < MAX(recorded->frame_count, 1); i++) {
        struct source_frame frame =
            recorded->frame_count ? recorded->frames[i] : (struct source_frame){0};
        label_function(table->recording, recorded, i, table->label);
        frame.function = table->label->str;
        add_line(table, &location, &frame);
    }
    return *known = intern_add(table->locations, &location);
}

static uint32_t add_root(struct code_table *table, enum code_root root)
{
    static const char *const names[] = {LABEL_TRUNCATED, LABEL_MISSED, LABEL_WAITING,
                                        LABEL_UNSAMPLED};
    if (table->roots[root])
        return table->roots[root];
    struct code_location location = {0};
    add_line(table, &location, &(struct source_frame){.function = names[root]});
    return table->roots[root] = intern_add(
               table->stacks, &(struct rec_stack){0, intern_add(table->locations, &location)});
}

static uint32_t *number_of(struct code_table *table, uint32_t stack, bool truncated)
{
    return array_number_at(table->recorded_stacks, 2 * stack + truncated);
}

uint32_t code_table_add_stack(struct code_table *table, const struct stack_time *time)
{
    if (time->state == REC_WAITING)
        return add_root(table, ROOT_WAITING);
    if (!time->stack)
        return add_root(table,
                        time->state == REC_RUNNING || time->block ? ROOT_MISSED : ROOT_UNSAMPLED);
    uint32_t number = 0;
    for (uint32_t stack = time->stack;
         stack && !(number = *number_of(table, stack, time->truncated));
         stack = recording_stack(table->recording, stack)->caller)
        g_array_append_val(table->path, stack);
    if (!number && time->truncated)
        number = add_root(table, ROOT_TRUNCATED);
    for (; table->path->len; g_array_set_size(table->path, table->path->len - 1)) {
        uint32_t stack = g_array_index(table->path, uint32_t, table->path->len - 1);
        uint32_t location = add_location(table, recording_stack(table->recording, stack)->location);
        number = intern_add(table->stacks, &(struct rec_stack){number, location});
        *number_of(table, stack, time->truncated) = number;
    }
    return number;
}

void code_table_functions(const struct code_table *table, uint32_t stack, GArray *functions)
{
    g_array_set_size(functions, 0);
    while (stack) {
        const struct rec_stack *top = intern_key(table->stacks, stack);
        const struct code_location *location = intern_key(table->locations, top->location);
        for (uint32_t inner = location->line; inner;) {
            const struct code_line *line = intern_key(table->lines, inner);
            g_array_append_val(functions, line->function);
            inner = line->outer;
        }
        stack = top->caller;
    }
    uint32_t *first = &g_array_index(functions, uint32_t, 0);
    for (uint32_t *last = first + functions->len - 1; first < last; first++, last--) {
        uint32_t outer = *last;
        *last = *first;
        *first = outer;
    }
}
