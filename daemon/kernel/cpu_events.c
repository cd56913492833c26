#include "kernel/cpu_events.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/fd.h"
#include "kernel/requirements.h"

enum {
    LARGEST_RECORD_BYTES = PATH_MAX + 256
};

struct cpu_event {
    uint32_t cpu;
    int fd;
    struct perf_event_mmap_page *page;
    uint64_t drained_ns;
};

struct cpu_events {
    struct programs *programs;
    size_t mapped_bytes;
    int epoll_fd;
    uint64_t period_ns;
    GArray *cpus; /* struct cpu_event */
};

static int open_clock(uint32_t cpu, uint64_t period_ns, uint32_t ring_bytes)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_TIME,
        .sample_id_all = true,
        .disabled = true,
        .mmap = true,
        .mmap2 = true,
        .comm = true,
        .comm_exec = true,
        .task = true,
        .ksymbol = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = true,
        .wakeup_watermark = ring_bytes / 4,
    };
    return (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static void close_event(const struct cpu_events *events, const struct cpu_event *event)
{
    munmap(event->page, events->mapped_bytes);
    close(event->fd);
}

static bool add_cpu(struct cpu_events *events, uint32_t cpu, GError **error)
{
    auto_fd int fd =
        open_clock(cpu, events->period_ns, events->programs->budget.mapping_ring_bytes);
    if (fd < 0)
        return errno == ENODEV || fail_perf_event(error, "sample", cpu);
    void *page = mmap(NULL, events->mapped_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        return fail_perf_ring(error, cpu);
    struct cpu_event event = {.cpu = cpu, .fd = g_steal_fd(&fd), .page = page};
    g_array_append_val(events->cpus, event);
    struct epoll_event readable = {.events = EPOLLIN};
    return (epoll_ctl(events->epoll_fd, EPOLL_CTL_ADD, event.fd, &readable) == 0 &&
            ioctl(event.fd, PERF_EVENT_IOC_SET_BPF, events->programs->sampler_fd) == 0 &&
            ioctl(event.fd, PERF_EVENT_IOC_ENABLE, 0) == 0) ||
           fail_perf_event(error, "sample", cpu);
}

struct cpu_events *cpu_events_open(struct programs *programs, uint32_t hz, GError **error)
{
    struct cpu_events *events = g_new(struct cpu_events, 1);
    *events = (struct cpu_events){
        .programs = programs,
        .mapped_bytes = (size_t)getpagesize() + programs->budget.mapping_ring_bytes,
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .cpus = array_of(struct cpu_event),
    };
    cpu_events_set_rate(events, hz);
    for (uint32_t cpu = 0; events && cpu < programs->possible_cpus; cpu++)
        if (!add_cpu(events, cpu, error))
            g_clear_pointer(&events, cpu_events_close);
    return events;
}

void cpu_events_close(struct cpu_events *events)
{
    if (!events)
        return;
    array_each (struct cpu_event, event, events->cpus)
        close_event(events, event);
    g_array_unref(events->cpus);
    close_fd(&events->epoll_fd);
    g_free(events);
}

static struct cpu_event *find(const struct cpu_events *events, uint32_t cpu)
{
    array_each (struct cpu_event, event, events->cpus)
        if (event->cpu == cpu)
            return event;
    return NULL;
}

bool cpu_events_has(const struct cpu_events *events, uint32_t cpu)
{
    return find(events, cpu);
}

bool cpu_events_renew(struct cpu_events *events, uint32_t cpu, GError **error)
{
    const struct cpu_event *old = find(events, cpu);
    if (old) {
        close_event(events, old);
        g_array_remove_index_fast(events->cpus, old - (struct cpu_event *)events->cpus->data);
    }
    return add_cpu(events, cpu, error);
}

void cpu_events_set_rate(struct cpu_events *events, uint32_t hz)
{
    events->period_ns = NS_PER_S / hz;
    array_each (struct cpu_event, event, events->cpus)
        ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &events->period_ns);
    programs_set_period(events->programs, events->period_ns);
}

uint64_t cpu_events_period_ns(const struct cpu_events *events)
{
    return events->period_ns;
}

int cpu_events_fd(const struct cpu_events *events)
{
    return events->epoll_fd;
}

uint32_t cpu_events_count(const struct cpu_events *events)
{
    return events->cpus->len;
}

static void drain(struct cpu_event *event, const struct cpu_events_reader *reader)
{
    struct perf_event_mmap_page *page = event->page;
    const char *ring = (const char *)page + page->data_offset;
    uint64_t size = page->data_size;
    uint64_t first = page->data_tail;
    uint64_t tail = first;
    /* It is read again so that what arrives meanwhile counts towards a full ring. */
    while (tail != __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE)) {
        uint64_t copy[LARGEST_RECORD_BYTES / sizeof(uint64_t)];
        uint64_t at = tail % size;
        size_t bytes = ((const struct perf_event_header *)(ring + at))->size;
        size_t before_end = MIN(bytes, size - at);
        tail += bytes;
        if (bytes > sizeof(copy))
            continue;
        memcpy(copy, ring + at, before_end);
        memcpy((char *)copy + before_end, ring, bytes - before_end);
        event->drained_ns = copy[bytes / sizeof(*copy) - 1];
        reader->record(reader->context, (const struct perf_event_header *)copy, event->drained_ns);
    }
    __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
    if (tail - first + LARGEST_RECORD_BYTES > size)
        reader->overflow(reader->context, event->drained_ns);
}

void cpu_events_drain(struct cpu_events *events, const struct cpu_events_reader *reader)
{
    array_each (struct cpu_event, event, events->cpus)
        drain(event, reader);
}
