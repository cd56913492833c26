#include "analysis/labels.h"
#include "analysis/thread_states.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/wall_time.h"
#include "export/json_stream.h"
#include "profctl/query.h"

static uint64_t age_ns(int64_t time_ns, struct range covered)
{
    return MAX(covered.until_ns - time_ns, 0);
}

static json_object *state_json(const struct thread_state *state, struct range covered)
{
    json_object *object = json_object_new_object();
    g_autofree char *since = state->since_ns ? format_time_utc(state->since_ns) : NULL;
    json_set_uint(object, "pid", state->task->pid);
    json_set_uint(object, "tid", state->task->tid);
    json_set_text(object, "comm", state->task->name);
    json_set_text(object, "state", label_state(state->state));
    json_set_text(object, "since", since);
    json_set_int(object, "since_ns", state->since_ns);
    json_set_text(object, "stack", state->stack ? state->stack->folded : NULL);
    json_set_bool(object, "truncated", state->truncated);
    json_set_uint(object, "stack_age_ns",
                  state->stack && !state->current ? age_ns(state->stack_ns, covered) : 0);
    return object;
}

static void print_heading(const struct thread_state *state, struct range covered)
{
    g_autofree char *name = text_printable(state->task->name);
    printf("%s (pid %u, tid %u): ", name, state->task->pid, state->task->tid);
    fputs(state->state == REC_WAITING   ? "waiting for a CPU"
          : state->state == REC_UNKNOWN ? "state unknown"
                                        : label_state(state->state),
          stdout);
    if (state->since_ns) {
        g_autofree char *length = format_duration(age_ns(state->since_ns, covered));
        g_autofree char *since = format_time_local(state->since_ns);
        printf(" for %s, since %s", length, since);
    } else if (state->state != REC_UNKNOWN) {
        fputs(" since before profd could see", stdout);
    }
    g_autofree char *age = format_duration(age_ns(state->stack_ns, covered));
    if (state->stack && !state->current)
        printf("; its stack is from %s earlier", age);
    putchar('\n');
}

static void print_stack(const struct thread_state *state)
{
    g_autofree char *text = text_printable(state->stack ? state->stack->folded : NO_STACK);
    g_auto(GStrv) frames = g_strsplit(text, ";", -1);
    for (unsigned i = g_strv_length(frames); i--;)
        printf("    %s\n", frames[i]);
    if (state->truncated)
        puts("    [truncated]");
}

/* The threads of a pool share one stack, which is printed once. */
static void print_states(const GPtrArray *list, struct range covered)
{
    g_autoptr(GHashTable) by_stack = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < list->len; i++) {
        const struct thread_state *state = list->pdata[i];
        char *stack = state->stack ? state->stack->folded : "";
        GPtrArray *group = g_hash_table_lookup(by_stack, stack);
        if (!group) {
            g_ptr_array_add(groups, group = g_ptr_array_new());
            g_hash_table_insert(by_stack, stack, group);
        }
        g_ptr_array_add(group, list->pdata[i]);
    }
    for (unsigned i = 0; i < groups->len; i++) {
        const GPtrArray *group = groups->pdata[i];
        if (i)
            putchar('\n');
        for (unsigned member = 0; member < group->len; member++)
            print_heading(group->pdata[member], covered);
        print_stack(group->pdata[0]);
    }
}

static void add_view(void *states, const struct view *view)
{
    thread_states_add(states, view);
}

static bool is_empty(const void *states)
{
    g_autoptr(GPtrArray) list = thread_states_list(states);
    return !list->len;
}

enum exit_code command_stacks(char **argv, GError **error)
{
    g_autoptr(GOptionContext) context =
        options_new("Shows what each thread is doing now, or at --at or --until: its state, since "
                    "when, and its\n"
                    "stack, innermost frame first. No thread is stopped.",
                    NULL,
                    "  profctl stacks --pid 1234\n"
                    "  profctl stacks --unit postgresql --at 03:12:30\n");
    g_auto(query_t) query = {0};
    if (!query_parse(&query, context, argv, error))
        return EXIT_USAGE;
    if (query.around)
        query.range.until_ns -= (query.range.until_ns - query.range.since_ns) / 2;
    else if (!query.has_end)
        query.range.until_ns = INT64_MAX; /* up to the moment at which profd answers */

    g_autoptr(thread_states_t) states = thread_states_new();
    const struct query_consumer consumer = {add_view, is_empty, .context = states,
                                            .scheduling = true};
    if (!query_views(&query, &consumer, error))
        return EXIT_FAILED;
    g_autoptr(GPtrArray) list = thread_states_list(states);
    if (!query.options.json) {
        print_states(list, query.covered);
        return EXIT_DONE;
    }
    struct json_stream stream = json_stream_begin(stdout, query.covered);
    json_stream_array(&stream, "threads");
    for (unsigned i = 0; i < list->len; i++)
        json_stream_element(&stream, state_json(list->pdata[i], query.covered));
    json_stream_end(&stream);
    return EXIT_DONE;
}
