#include "kernel/nudges.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "kernel/requirements.h"

struct nudges {
    int map_fd;
    uint32_t count;
    size_t ring_bytes;
    void **rings; /* by CPU; a mapping keeps its event open */
};

struct nudges *nudges_new(int map_fd, uint32_t possible_cpus)
{
    struct nudges *nudges = g_new(struct nudges, 1);
    *nudges = (struct nudges){map_fd, possible_cpus, 2 * (size_t)getpagesize(),
                              g_new0(void *, possible_cpus)};
    return nudges;
}

static void set_ring(struct nudges *nudges, uint32_t cpu, void *ring)
{
    if (nudges->rings[cpu])
        munmap(nudges->rings[cpu], nudges->ring_bytes);
    nudges->rings[cpu] = ring;
}

void nudges_free(struct nudges *nudges)
{
    if (!nudges)
        return;
    for (uint32_t cpu = 0; cpu < nudges->count; cpu++)
        set_ring(nudges, cpu, NULL);
    g_free(nudges->rings);
    g_free(nudges);
}

bool nudges_renew(struct nudges *nudges, uint32_t cpu, GError **error)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_BPF_OUTPUT,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_RAW,
        .wakeup_events = 1,
    };
    auto_fd int fd =
        (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV || fail_perf_event(error, "take blocked stacks on", cpu);
    /* A ring that is mapped read-only is never full. */
    void *ring = mmap(NULL, nudges->ring_bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return fail_perf_ring(error, cpu);
    set_ring(nudges, cpu, ring);
    return bpf_map_update_elem(nudges->map_fd, &cpu, &fd, BPF_ANY) == 0 ||
           fail_perf_event(error, "take blocked stacks on", cpu);
}
