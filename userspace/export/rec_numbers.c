#include "export/rec_numbers.h"

struct rec_numbers rec_numbers_of(const struct view *view, struct rec_writer *writer)
{
    recording_load(view->recording, REC_LOAD_STACKS);
    return (struct rec_numbers){
        .view = view,
        .writer = writer,
        .threads = g_new0(uint32_t, recording_thread_count(view->recording) + 1),
        .locations = g_new0(uint32_t, recording_location_count(view->recording) + 1),
        .stacks = g_new0(uint32_t, recording_stack_count(view->recording) + 1),
    };
}

void rec_numbers_clear(struct rec_numbers *numbers)
{
    g_free(numbers->threads);
    g_free(numbers->locations);
    g_free(numbers->stacks);
}

uint32_t rec_numbers_thread(struct rec_numbers *numbers, uint32_t thread)
{
    if (thread && !numbers->threads[thread]) {
        const struct recording *recording = numbers->view->recording;
        struct rec_thread copy = *recording_thread(recording, thread);
        if (copy.cgroup)
            copy.cgroup =
                rec_writer_cgroup(numbers->writer, recording_cgroup(recording, copy.cgroup));
        copy.bystander |= !view_has_thread(numbers->view, thread);
        numbers->threads[thread] = rec_writer_thread(numbers->writer, &copy);
    }
    return numbers->threads[thread];
}

static uint32_t location_number(struct rec_numbers *numbers, uint32_t location)
{
    if (!numbers->locations[location]) {
        const struct recording *recording = numbers->view->recording;
        struct rec_location copy = *recording_location(recording, location);
        if (copy.module)
            copy.module =
                rec_writer_module(numbers->writer, recording_module(recording, copy.module));
        numbers->locations[location] = rec_writer_location(numbers->writer, &copy);
    }
    return numbers->locations[location];
}

uint32_t rec_numbers_stack(struct rec_numbers *numbers, uint32_t stack)
{
    const struct recording *recording = numbers->view->recording;
    uint32_t undefined[REC_DEPTH_MAX], count = 0;
    for (uint32_t at = stack; at && !numbers->stacks[at];
         at = recording_stack(recording, at)->caller)
        undefined[count++] = at;
    while (count--) {
        const struct rec_stack *old = recording_stack(recording, undefined[count]);
        numbers->stacks[undefined[count]] = rec_writer_stack(
            numbers->writer, numbers->stacks[old->caller], location_number(numbers, old->location));
    }
    return numbers->stacks[stack];
}
