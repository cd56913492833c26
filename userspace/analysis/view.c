#include "analysis/view.h"

#include <string.h>

void range_extend(struct range *hull, struct range more)
{
    if (!hull->since_ns && !hull->until_ns)
        *hull = more;
    hull->since_ns = MIN(hull->since_ns, more.since_ns);
    hull->until_ns = MAX(hull->until_ns, more.until_ns);
}

static uint64_t recording_clock(struct recording *recording, int64_t wall_ns)
{
    __int128 time_ns = (__int128)wall_ns - recording_header(recording)->realtime_offset_ns;
    return time_ns < 0 ? 0 : (uint64_t)time_ns;
}

struct view view_of(struct recording *recording, struct range range)
{
    return (struct view){
        .recording = recording,
        .since_ns = recording_clock(recording, range.since_ns),
        .until_ns = recording_clock(recording, range.until_ns),
    };
}

struct range view_covered(const struct view *view)
{
    uint64_t start_ns = recording_header(view->recording)->start_ns;
    uint64_t end_ns = recording_end_ns(view->recording);
    start_ns = MAX(start_ns, view->since_ns);
    end_ns = MIN(end_ns, view->until_ns);
    return (struct range){view_wall_clock(view, start_ns),
                          view_wall_clock(view, MAX(start_ns, end_ns))};
}

static uint64_t share_before(uint64_t time_ns, uint64_t start_ns, uint64_t end_ns, uint64_t amount)
{
    if (time_ns <= start_ns)
        return 0;
    if (time_ns >= end_ns)
        return amount;
    uint64_t span = end_ns - start_ns;
    return (uint64_t)(((unsigned __int128)amount * (time_ns - start_ns) + span / 2) / span);
}

uint64_t view_prorate(const struct view *view, uint64_t start_ns, uint64_t end_ns, uint64_t amount)
{
    return share_before(view->until_ns, start_ns, end_ns, amount) -
           share_before(view->since_ns, start_ns, end_ns, amount);
}

uint32_t view_boot(const struct view *view, struct intern *boots)
{
    const char *boot_id = recording_header(view->recording)->boot_id ?: "";
    return intern_add_sized(boots, boot_id, strlen(boot_id) + 1);
}
