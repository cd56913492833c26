#include "export/folded.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "export/json_stream.h"

struct lines {
    const struct call_tree *tree;
    uint64_t unit_ns;
    uint64_t unwritten_ns; /* starts at half a unit, to round to the nearest */
    GString *stack;        /* each frame with a semicolon after it */
    void (*write)(void *context, GString *stack, uint64_t count);
    void *context;
};

/* flamegraph.pl takes "worker 7 12" for a stack with two counts. */
static void join_trailing_number(char *name)
{
    char *at = name + strlen(name);
    bool digits = false;
    while ((at = g_utf8_find_prev_char(name, at))) {
        gunichar character = g_utf8_get_char(at);
        if (digits && g_unichar_isspace(character)) {
            const char *number = g_utf8_next_char(at);
            *at = '_';
            memmove(at + 1, number, strlen(number) + 1);
            return;
        }
        digits = g_unichar_isdigit(character);
        if (!digits && character != '.')
            return;
    }
}

char *folded_spell(const char *bytes, bool may_be_leaf)
{
    char *name = g_strdelimit(text_printable(bytes), ";", ':');
    if (may_be_leaf)
        join_trailing_number(name);
    else if (*name == '#') /* which would make the line a comment */
        *name = '_';
    return name;
}

struct profile *folded_profile_new(enum stack_kind kind, enum grouping grouping)
{
    return profile_new(
        &(struct profile_shape){.kind = kind, .grouping = grouping, .spell = folded_spell});
}

static void enter_frame(void *context, uint32_t name, uint64_t own_ns)
{
    struct lines *lines = context;
    g_string_append(lines->stack, call_tree_text(lines->tree, name));
    lines->unwritten_ns += own_ns;
    if (lines->unwritten_ns >= lines->unit_ns) {
        lines->write(lines->context, lines->stack, lines->unwritten_ns / lines->unit_ns);
        lines->unwritten_ns %= lines->unit_ns;
    }
    g_string_append_c(lines->stack, ';');
}

static void leave_frame(void *context, uint32_t name)
{
    struct lines *lines = context;
    size_t length = strlen(call_tree_text(lines->tree, name)) + 1;
    g_string_truncate(lines->stack, lines->stack->len - length);
}

static void each_line(const struct profile *profile, uint64_t unit_ns,
                      void (*write)(void *context, GString *stack, uint64_t count), void *context)
{
    static const struct call_tree_walker walker = {enter_frame, leave_frame};
    g_autoptr(GString) stack = g_string_new(NULL);
    struct lines lines = {profile_tree(profile), unit_ns, unit_ns / 2, stack, write, context};
    call_tree_walk(lines.tree, &walker, &lines);
}

static void write_line(void *out, GString *stack, uint64_t count)
{
    fwrite(stack->str, 1, stack->len, out);
    fprintf(out, " %" PRIu64 "\n", count);
}

void export_folded(const struct profile *profile, uint64_t unit_ns, FILE *out)
{
    each_line(profile, unit_ns, write_line, out);
}

static void write_element(void *stream, GString *stack, uint64_t count)
{
    json_object *element = json_object_new_object();
    json_set(element, "stack", json_object_new_string(stack->str));
    json_set_uint(element, "count", count);
    json_stream_element(stream, element);
}

void export_stacks_json(const struct profile *profile, struct range covered, FILE *out)
{
    struct json_stream stream = json_stream_begin(out, covered);
    json_stream_member(&stream, "period_ns", json_object_new_uint64(profile_period_ns(profile)));
    json_stream_array(&stream, "stacks");
    each_line(profile, profile_period_ns(profile), write_element, &stream);
    json_stream_end(&stream);
}
