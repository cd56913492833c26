#include "export/diff_formats.h"

#include <inttypes.h>

#include "base/amounts.h"
#include "base/array.h"
#include "export/json_stream.h"

static void set_double(json_object *object, const char *key, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    json_set(object, key,
             json_object_new_double_s(value, g_ascii_formatd(text, sizeof(text), "%.6g", value)));
}

static json_object *side_json(const struct diff_side *side)
{
    json_object *object = json_object_new_object();
    json_set_int(object, "since_ns", side->covered.since_ns);
    json_set_int(object, "until_ns", side->covered.until_ns);
    json_set_uint(object, "covered_ns", side->covered_ns);
    json_set_uint(object, "samples", side->samples);
    json_set_uint(object, "total_ns", side->total_ns);
    set_double(object, "rate", diff_rate(side, side->total_ns));
    return object;
}

static json_object *change_json(const struct change *change)
{
    json_object *object = json_object_new_object();
    json_set_text(object, "name", change->name);
    json_set_text(object, "verdict", verdict_name(change->verdict));
    json_set_bool(object, "significant", change->verdict != VERDICT_NOISE);
    json_set_text(object, "cost", change->with_callees ? "total" : "self");
    json_set_uint(object, "base_ns", change->ns[SIDE_BASE]);
    json_set_uint(object, "ns", change->ns[SIDE_CURRENT]);
    set_double(object, "base_share", change->share[SIDE_BASE]);
    set_double(object, "share", change->share[SIDE_CURRENT]);
    set_double(object, "base_rate", change->rate[SIDE_BASE]);
    set_double(object, "rate", change->rate[SIDE_CURRENT]);
    set_double(object, "z", change->z);
    return object;
}

void export_diff_json(const struct diff *diff, const GArray *changes, FILE *out)
{
    struct json_stream stream = json_stream_begin(out, diff->sides[SIDE_CURRENT].covered);
    json_stream_member(&stream, "base", side_json(&diff->sides[SIDE_BASE]));
    json_stream_member(&stream, "current", side_json(&diff->sides[SIDE_CURRENT]));
    json_stream_array(&stream, "functions");
    array_each (struct change, change, changes)
        json_stream_element(&stream, change_json(change));
    json_stream_end(&stream);
}

static void spell_stack(const struct call_tree *tree, uint32_t node, GString *stack)
{
    g_string_assign(stack, call_tree_text(tree, call_tree_node_name(tree, node)));
    while ((node = call_tree_parent(tree, node)))
        g_string_prepend(g_string_prepend_c(stack, ';'),
                         call_tree_text(tree, call_tree_node_name(tree, node)));
}

void export_diff_folded(const struct diff *diff, FILE *out)
{
    g_autofree uint64_t *base_ns = diff_own_ns(diff, SIDE_BASE);
    g_autofree uint64_t *current_ns = diff_own_ns(diff, SIDE_CURRENT);
    g_autoptr(GString) stack = g_string_new(NULL);
    uint64_t passed_ns[SIDES] = {0}, written[SIDES] = {0};
    for (uint32_t node = 1; node <= call_tree_node_count(diff->tree); node++) {
        passed_ns[SIDE_BASE] += base_ns[node];
        passed_ns[SIDE_CURRENT] += current_ns[node];
        /* Rounding the running sums keeps the totals. */
        uint64_t counts[SIDES];
        for (enum side side = 0; side < SIDES; side++) {
            counts[side] = share_of(diff->sides[SIDE_CURRENT].samples, passed_ns[side],
                                    diff->sides[side].total_ns) -
                           written[side];
            written[side] += counts[side];
        }
        if (counts[SIDE_BASE] || counts[SIDE_CURRENT]) {
            spell_stack(diff->tree, node, stack);
            fprintf(out, "%s %" PRIu64 " %" PRIu64 "\n", stack->str, counts[SIDE_BASE],
                    counts[SIDE_CURRENT]);
        }
    }
}
