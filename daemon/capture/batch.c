#include "capture/batch.h"

#include <string.h>

#include "base/array.h"
#include "base/order.h"

struct batch *batch_new(void)
{
    struct batch *batch = g_new0(struct batch, 1);
    batch->bytes = g_byte_array_new();
    batch->entries = array_of(struct batch_entry);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (!batch)
        return;
    g_byte_array_unref(batch->bytes);
    g_array_unref(batch->entries);
    sched_digest_free(batch->digest);
    g_free(batch);
}

size_t batch_bytes(const struct batch *batch)
{
    return sizeof(*batch) + batch->bytes->len + batch->entries->len * sizeof(struct batch_entry) +
           (batch->digest ? sched_digest_bytes(batch->digest) : 0);
}

void batch_add(struct batch *batch, const void *record, size_t size, const char *text)
{
    const struct record_header *header = record;
    GByteArray *bytes = batch->bytes;
    struct batch_entry entry = {header->time_ns, header->cpu, bytes->len, 0};
    g_byte_array_append(bytes, record, size);
    if (text)
        g_byte_array_append(bytes, (const uint8_t *)text, strlen(text) + 1);
    entry.size = bytes->len - entry.offset;
    g_byte_array_set_size(bytes, (bytes->len + sizeof(uint64_t) - 1) & -sizeof(uint64_t));
    g_array_append_val(batch->entries, entry);
}

/*
 * A CPU may have been in the middle of a copy when the ring was read. What it had sent by then is
 * held back for its sample. Returns the copies that have none yet, by CPU.
 */
static GHashTable *find_open_copies(const struct batch *batch, uint64_t until_ns)
{
    GHashTable *open = g_hash_table_new(NULL, NULL);
    array_each (struct batch_entry, entry, batch->entries) {
        const struct record_header *header = batch_record(batch, entry);
        void *cpu = GUINT_TO_POINTER(entry->cpu);
        if (entry->time_ns + STRAGGLER_NS < until_ns)
            continue;
        if (header->kind == RECORD_REGISTERS)
            g_hash_table_insert(open, cpu, (void *)header);
        else if (header->kind == RECORD_SAMPLE)
            g_hash_table_remove(open, cpu);
    }
    return open;
}

static bool is_in_open_copy(GHashTable *open, const struct batch_entry *entry)
{
    const struct record_header *copy = g_hash_table_lookup(open, GUINT_TO_POINTER(entry->cpu));
    return copy && copy->time_ns == entry->time_ns;
}

static void shed_moved_records(struct batch *batch)
{
    g_autoptr(GByteArray) bytes = g_steal_pointer(&batch->bytes);
    g_autoptr(GArray) entries = g_steal_pointer(&batch->entries);
    batch->bytes = g_byte_array_new();
    batch->entries = array_of(struct batch_entry);
    array_each (struct batch_entry, entry, entries)
        batch_add(batch, bytes->data + entry->offset, entry->size, NULL);
}

struct batch *batch_split(struct batch *batch, uint64_t until_ns)
{
    g_autoptr(GHashTable) open = find_open_copies(batch, until_ns);
    struct batch *later = batch_new();
    unsigned kept = 0;
    array_each (struct batch_entry, entry, batch->entries) {
        if (entry->time_ns > until_ns || is_in_open_copy(open, entry))
            batch_add(later, batch_record(batch, entry), entry->size, NULL);
        else
            g_array_index(batch->entries, struct batch_entry, kept++) = *entry;
    }
    g_array_set_size(batch->entries, kept);
    /* After a hold-up, one reading of the rings is split for each window in it. */
    if (later->bytes->len > batch->bytes->len / 2)
        shed_moved_records(batch);
    batch->until_ns = until_ns;
    return later;
}

static int by_time(const void *a, const void *b)
{
    const struct batch_entry *first = a;
    const struct batch_entry *second = b;
    int order = order_of(first->time_ns, second->time_ns);
    return order ? order : order_of(first->cpu, second->cpu);
}

void batch_sort(struct batch *batch)
{
    g_array_sort(batch->entries, by_time);
}
