#include "store/sleepers.h"

#include "base/array.h"
#include "base/intern.h"
#include "recording/writer.h"

/* The latest of each kind, of a thread under any of its names. */
struct latest {
    struct rec_activity activity;
    struct rec_block block;
};

struct search {
    const struct recording *recording;
    struct intern *threads; /* tid and start time; numbered as in latest, from 1 */
    GArray *latest;
    uint64_t gap_end_ns;
};

static struct latest *latest_of(struct search *search, uint32_t number)
{
    const struct rec_thread *thread = recording_thread(search->recording, number);
    uint32_t place = intern_add(search->threads, (uint64_t[]){thread->tid, thread->start_ns}) - 1;
    if (place == search->latest->len)
        g_array_append_vals(search->latest, &(struct latest){0}, 1);
    return &g_array_index(search->latest, struct latest, place);
}

static void note_activity(void *search, const struct rec_activity *activity)
{
    struct latest *latest = latest_of(search, activity->thread);
    if (activity->end_ns >= latest->activity.end_ns)
        latest->activity = *activity;
}

static void note_block(void *search, const struct rec_block *block)
{
    struct latest *latest = latest_of(search, block->thread);
    if (block->end_ns >= latest->block.end_ns)
        latest->block = *block;
}

static void note_gap(void *context, const struct rec_gap *gap)
{
    struct search *search = context;
    search->gap_end_ns = MAX(search->gap_end_ns, gap->end_ns);
}

static void add_rest(struct rec_writer *writer, const struct rec_activity *last, uint64_t end_ns)
{
    uint64_t ns = end_ns - last->end_ns;
    rec_writer_activity(writer, &(struct rec_activity){
                                    .thread = last->thread,
                                    .start_ns = last->end_ns,
                                    .end_ns = end_ns,
                                    .blocked_ns = ns,
                                    .uninterruptible_ns = last->state == REC_SLEEPING ? 0 : ns,
                                    .state = last->state,
                                    .state_since_ns = last->state_since_ns,
                                });
}

/* A stack that was never read is a missed one: the time must not go to the thread's other blocks.
 */
static struct rec_block ongoing_block(const struct latest *latest, uint64_t start_ns,
                                      uint64_t end_ns)
{
    const struct rec_activity *activity = &latest->activity;
    struct rec_block block = latest->block;
    if (!block.ongoing || block.end_ns < activity->state_since_ns)
        block = (struct rec_block){.uninterruptible = activity->state == REC_UNINTERRUPTIBLE,
                                   .ongoing = true,
                                   .start_ns = activity->state_since_ns,
                                   .end_ns = activity->state_since_ns ?: activity->end_ns};
    block.thread = activity->thread;
    block.from_ns = CLAMP(block.end_ns, start_ns, end_ns);
    block.end_ns = end_ns;
    return block;
}

bool sleepers_complete(struct recording *recording, GError **error)
{
    g_autoptr(intern_t) threads = intern_new(2 * sizeof(uint64_t));
    g_autoptr(GArray) all = array_of(struct latest);
    struct search search = {recording, threads, .latest = all};
    const struct rec_visitor visitor = {
        .activity = note_activity, .block = note_block, .gap = note_gap};
    recording_visit(recording, &visitor, &search);
    /* What cannot be read might be a waking, as might the events of a gap. */
    if (recording_damage(recording))
        return true;

    const struct rec_header *header = recording_header(recording);
    uint64_t end_ns = recording_end_ns(recording);
    struct rec_writer *writer = rec_writer_new(-1, header);
    struct health health = *recording_health(recording);
    array_each (struct latest, latest, all) {
        const struct rec_activity *last = &latest->activity;
        if ((last->state != REC_SLEEPING && last->state != REC_UNINTERRUPTIBLE) ||
            last->end_ns <= search.gap_end_ns)
            continue;
        if (last->end_ns < end_ns)
            add_rest(writer, last, end_ns);
        struct rec_block block = ongoing_block(latest, header->start_ns, end_ns);
        if (!header->offcpu || block.from_ns == end_ns)
            continue;
        rec_writer_block(writer, &block);
        health.count[HEALTH_BLOCKS_TOTAL]++;
        health.count[HEALTH_BLOCKS_TRUNCATED] += block.truncated || !block.stack;
    }
    g_autoptr(GString) chunks = g_string_new(NULL);
    rec_writer_put_events(writer, chunks);
    rec_writer_free(writer);
    return !chunks->len || recording_append(recording, chunks, &health, error);
}
