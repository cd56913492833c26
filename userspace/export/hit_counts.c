#include "export/hit_counts.h"

#include <inttypes.h>

#include "analysis/labels.h"
#include "base/array.h"
#include "base/json_fields.h"
#include "base/order.h"
#include "export/folded.h"

struct hit_counts {
    struct hit_style style;
    GHashTable *by_stack; /* folded, to its count */
};

/* A recording's hits are counted by number first, so that each stack is spelled once. */
struct numbered_hit {
    uint32_t thread, stack, truncated;
};

struct counting {
    const struct view *view;
    struct intern *hits;
    GArray *counts; /* uint64_t, in the order of hits */
};

struct hit_counts *hit_counts_new(const struct hit_style *style)
{
    struct hit_counts *counts = g_new(struct hit_counts, 1);
    *counts =
        (struct hit_counts){*style, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return counts;
}

void hit_counts_free(struct hit_counts *counts)
{
    g_hash_table_unref(counts->by_stack);
    g_free(counts);
}

static void count_hit(void *context, const struct rec_sample *hit)
{
    struct counting *counting = context;
    if (!view_has_time(counting->view, hit->time_ns))
        return;
    uint32_t number =
        intern_add(counting->hits, &(struct numbered_hit){hit->thread, hit->stack, hit->truncated});
    g_array_set_size(counting->counts, intern_count(counting->hits));
    g_array_index(counting->counts, uint64_t, number - 1)++;
}

static void prepend_frame(GString *stack, const char *name)
{
    g_autofree char *safe = folded_spell(name, !stack->len);
    g_string_prepend(g_string_prepend(stack, safe), ";");
}

static void prepend_location(GString *stack, const struct hit_style *style,
                             const struct recording *recording, const struct rec_location *location)
{
    const struct rec_module *module = recording_module(recording, location->module);
    /* A caller is recorded at its call, and shown at its return address, as debuggers do. */
    uint64_t offset = location->offset + (stack->len > 0);
    g_autoptr(GString) label = g_string_new(NULL);
    for (uint32_t frame = MAX(location->frame_count, 1); frame-- > 0;) {
        if (style->folded)
            label_frame(recording, location, frame, true, label);
        else
            label_function(recording, location, frame, label);
        if (style->offsets && !frame && module->code <= REC_KERNEL)
            g_string_append_printf(label, "+0x%" PRIx64, offset - location->function_offset);
        if (style->verbose && module->code == REC_NATIVE && module->path)
            g_string_append_printf(label, " (%s+0x%" PRIx64 ")", module->path, offset);
        else if (style->verbose && module->code == REC_KERNEL)
            g_string_append_printf(label, " (%s)", module->path ? module->path : "kernel");
        prepend_frame(stack, label->str);
    }
}

/* The kernel calls a tracepoint through an iterator, but only while it has several users. */
static uint32_t without_iterator(const struct recording *recording, uint32_t number)
{
    if (!number)
        return 0;
    const struct rec_stack *stack = recording_stack(recording, number);
    const struct rec_location *location = recording_location(recording, stack->location);
    const char *function = location->frame_count ? location->frames[0].function : NULL;
    bool is_iterator = function && g_str_has_prefix(function, "__traceiter_") &&
                       recording_module(recording, location->module)->code == REC_KERNEL;
    return is_iterator && stack->caller ? stack->caller : number;
}

static char *spell(const struct hit_style *style, const struct recording *recording,
                   const struct numbered_hit *hit)
{
    GString *stack = g_string_new(NULL);
    bool in_kernel = false;
    for (uint32_t number = without_iterator(recording, hit->stack); number;
         number = recording_stack(recording, number)->caller) {
        const struct rec_location *location =
            recording_location(recording, recording_stack(recording, number)->location);
        bool is_kernel = recording_module(recording, location->module)->code == REC_KERNEL;
        if (style->delimited && in_kernel && !is_kernel)
            prepend_frame(stack, style->folded ? "-" : "--");
        in_kernel = is_kernel;
        prepend_location(stack, style, recording, location);
    }
    if (hit->truncated || !hit->stack)
        prepend_frame(stack, hit->stack ? LABEL_TRUNCATED : LABEL_MISSED);

    const struct rec_thread *thread = recording_thread(recording, hit->thread);
    g_autofree char *process = folded_spell(label_name(thread->process_name), false);
    g_autofree char *with_pid = g_strdup_printf("%s [%u]", process, thread->pid);
    if (style->per_process || style->folded || style->json)
        g_string_prepend(stack, style->per_process ? with_pid : process);
    return g_string_free(stack, false);
}

void hit_counts_add(struct hit_counts *counts, const struct view *view)
{
    g_autoptr(intern_t) hits = intern_new(sizeof(struct numbered_hit));
    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(uint64_t));
    recording_visit(view->recording, &(struct rec_visitor){.extra_sample = count_hit},
                    &(struct counting){view, hits, tallies});
    for (uint32_t i = 0; i < tallies->len; i++) {
        char *stack = spell(&counts->style, view->recording, intern_key(hits, i + 1));
        size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(counts->by_stack, stack));
        g_hash_table_insert(counts->by_stack, stack,
                            GSIZE_TO_POINTER(before + g_array_index(tallies, uint64_t, i)));
    }
}

static int rarest_first(const void *a, const void *b, void *by_stack)
{
    int order = order_of(GPOINTER_TO_SIZE(g_hash_table_lookup(by_stack, a)),
                         GPOINTER_TO_SIZE(g_hash_table_lookup(by_stack, b)));
    return order ? order : strcmp(a, b);
}

static void write_indented(const char *stack, uint64_t count, FILE *out)
{
    g_auto(GStrv) frames = g_strsplit(stack, ";", -1);
    for (unsigned i = g_strv_length(frames); i-- > 1;)
        fprintf(out, "  %s\n", frames[i]);
    if (*frames[0])
        fprintf(out, "    %s\n", frames[0]);
    fprintf(out, "    %" PRIu64 "\n\n", count);
}

/* Each process has lines of its own, but under its name alone. */
static void write_folded(const char *stack, uint64_t count, bool has_pid, FILE *out)
{
    const char *frames = strchr(stack, ';');
    const char *name_end = has_pid ? g_strrstr_len(stack, frames - stack, " [") : frames;
    fprintf(out, "%.*s%s %" PRIu64 "\n", (int)(name_end - stack), stack, frames, count);
}

uint64_t hit_counts_write(struct hit_counts *counts, FILE *out)
{
    g_autoptr(GList) stacks = g_list_sort_with_data(g_hash_table_get_keys(counts->by_stack),
                                                    rarest_first, counts->by_stack);
    g_autoptr(json_object) report = json_object_new_object();
    json_object *rows = json_object_new_array();
    json_set(report, "stacks", rows);
    uint64_t total = 0;
    for (GList *link = stacks; link; link = link->next) {
        const char *stack = link->data;
        uint64_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts->by_stack, stack));
        total += count;
        if (counts->style.json) {
            json_object *row = json_object_new_object();
            json_set_text(row, "stack", stack);
            json_set_uint(row, "count", count);
            json_object_array_add(rows, row);
        } else if (counts->style.folded) {
            write_folded(stack, count, counts->style.per_process, out);
        } else {
            write_indented(stack, count, out);
        }
    }
    if (counts->style.json)
        fprintf(out, "%s\n", json_line(report));
    g_hash_table_remove_all(counts->by_stack);
    return total;
}
