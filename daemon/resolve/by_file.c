#include "resolve/by_file.h"

#include "base/order.h"
#include "frame.h"

static int by_value(const void *a, const void *b)
{
    return order_of(*(const uint64_t *)a, *(const uint64_t *)b);
}

void frames_drain_by_file(GArray *frames, file_offsets_fn *take, void *context)
{
    g_array_sort(frames, by_value);
    uint64_t *words = (uint64_t *)(void *)frames->data;
    for (size_t next = 0; next < frames->len;) {
        uint32_t file = frame_file(words[next]);
        size_t count = 0;
        for (; next < frames->len && frame_file(words[next]) == file; next++)
            if (!count || words[count - 1] != frame_offset(words[next]))
                words[count++] = frame_offset(words[next]);
        take(context, file, words, count);
    }
    g_array_set_size(frames, 0);
}
