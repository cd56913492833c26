#include "resolve/stack_table.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/intern.h"
#include "capture/batch.h"
#include "resolve/stack_map_policy.h"

struct known_stack {
    uint32_t node;
    uint32_t review; /* the last period in which it was sampled */
};

struct generation {
    uint32_t number, capacity;
    uint64_t born_ns, kernel_bytes;
    struct intern *ids;
    GArray *stacks; /* struct known_stack, in the order of ids */
    struct frame_tree tree;
};

struct stack_table {
    const struct programs *programs;
    struct generation *current, *previous;
    uint32_t review, live;
    uint64_t review_start_ns;
};

static void generation_free(struct generation *generation)
{
    if (!generation)
        return;
    intern_free(generation->ids);
    g_array_unref(generation->stacks);
    frame_tree_clear(&generation->tree);
    g_free(generation);
}

/* The swap returns once no sampler is using the old map, which the kernel then frees. */
static bool start_generation(struct stack_table *table, uint32_t capacity)
{
    uint32_t number = table->current ? table->current->number + 1 : 1;
    const uint64_t generation_id = STACK_ID_GENERATION;
    const uint32_t only = 0;
    auto_fd int fd = bpf_map_create(BPF_MAP_TYPE_HASH, "stack_ids", sizeof(generation_id),
                                    sizeof(number), capacity + 1, NULL);
    if (fd < 0 || bpf_map_update_elem(fd, &generation_id, &number, BPF_ANY) ||
        bpf_map_update_elem(table->programs->stack_map_fd, &only, &fd, BPF_ANY))
        return false;

    table->previous = table->current;
    table->current = g_new(struct generation, 1);
    *table->current = (struct generation){
        .number = number,
        .capacity = capacity,
        .born_ns = clock_ns(CLOCK_MONOTONIC),
        .kernel_bytes = bpf_map_bytes(fd),
        .ids = intern_new(sizeof(uint64_t)),
        .stacks = array_of(struct known_stack),
    };
    frame_tree_init(&table->current->tree);
    table->review_start_ns = table->current->born_ns;
    table->review++;
    table->live = 0;
    return true;
}

struct stack_table *stack_table_new(const struct programs *programs, uint32_t entries,
                                    GError **error)
{
    g_autofree struct stack_table *table = g_new0(struct stack_table, 1);
    table->programs = programs;
    if (start_generation(table, entries))
        return g_steal_pointer(&table);
    fail(error, errno, "cannot make a stack map of %u entries: %s; lower stack-map-entries",
         entries, g_strerror(errno));
    return NULL;
}

void stack_table_free(struct stack_table *table)
{
    if (!table)
        return;
    generation_free(table->current);
    generation_free(table->previous);
    g_free(table);
}

bool stack_table_callers(struct stack_table *table, const struct sample_record *sample,
                         struct tree_stack *callers)
{
    struct generation *generation =
        sample->generation == table->current->number ? table->current : table->previous;
    bool has_generation = generation && generation->number == sample->generation;
    uint32_t index = has_generation ? intern_find(generation->ids, &sample->stack_id) : 0;
    if (!index) {
        if (sample->stack != SAMPLE_NEW_STACK)
            return false;
        uint32_t count = sample->frame_count ? sample->frame_count - 1 : 0;
        if (!has_generation) {
            *callers = stack_table_add(table, sample->frames + 1, count);
            return true;
        }
        struct known_stack added = {frame_tree_add(&generation->tree, sample->frames + 1, count),
                                    0};
        index = intern_add(generation->ids, &sample->stack_id);
        g_array_append_val(generation->stacks, added);
    }
    struct known_stack *stack = &g_array_index(generation->stacks, struct known_stack, index - 1);
    table->live += stack->review != table->review;
    stack->review = table->review;
    *callers = (struct tree_stack){&generation->tree, stack->node};
    return true;
}

struct tree_stack stack_table_add(struct stack_table *table, const __u64 *frames, uint32_t count)
{
    struct frame_tree *tree = &table->current->tree;
    return (struct tree_stack){tree, frame_tree_add(tree, frames, count)};
}

bool stack_table_review(struct stack_table *table, uint32_t least_entries, uint64_t most_bytes,
                        uint64_t seen_until_ns)
{
    const struct generation *current = table->current;
    if (seen_until_ns < current->born_ns + STRAGGLER_NS)
        return false;
    g_clear_pointer(&table->previous, generation_free);

    const struct budget *budget = &table->programs->budget;
    uint64_t bytes = frame_tree_bytes(&current->tree) + intern_memory_bytes(current->ids) +
                     current->stacks->len * sizeof(struct known_stack);
    struct stack_map_load load = {
        .capacity = current->capacity,
        .least = least_entries,
        .most = budget->stack_map_entries,
        .stacks = current->stacks->len,
        .age_ns = seen_until_ns - current->born_ns,
        .reviewed = seen_until_ns >= table->review_start_ns + STACK_MAP_REVIEW_NS,
        .live = table->live,
        .daemon_table_full = bytes > most_bytes,
    };
    if (load.reviewed) {
        table->review_start_ns = seen_until_ns;
        table->review++;
        table->live = 0;
    }
    uint32_t capacity = stack_map_next_capacity(&load);
    return capacity && start_generation(table, capacity) && capacity != load.capacity;
}

struct stack_map_usage stack_table_usage(const struct stack_table *table)
{
    const struct generation *current = table->current;
    return (struct stack_map_usage){current->capacity, MIN(current->stacks->len, current->capacity),
                                    current->kernel_bytes};
}
