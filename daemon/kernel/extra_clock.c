#include "kernel/extra_clock.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"

struct extra_clock {
    struct programs *programs;
    GArray *fds;
    uint32_t hz;
};

struct extra_clock *extra_clock_new(struct programs *programs)
{
    struct extra_clock *clock = g_new(struct extra_clock, 1);
    *clock = (struct extra_clock){programs, array_of(int), 0};
    g_array_set_clear_func(clock->fds, (GDestroyNotify)close_fd);
    return clock;
}

void extra_clock_free(struct extra_clock *clock)
{
    if (clock)
        g_array_unref(clock->fds);
    g_free(clock);
}

/* An offline CPU is no failure. */
static bool add_cpu(struct extra_clock *clock, uint32_t cpu, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = true,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return errno == ENODEV;
    g_array_append_val(clock->fds, fd);
    return ioctl(fd, PERF_EVENT_IOC_SET_BPF, clock->programs->extra_sampler_fd) == 0 &&
           ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0;
}

static void stop(struct extra_clock *clock)
{
    g_array_set_size(clock->fds, 0);
    clock->hz = 0;
}

bool extra_clock_set_rate(struct extra_clock *clock, uint32_t hz, GError **error)
{
    if (!hz)
        stop(clock);
    if (hz == clock->hz)
        return true;
    uint64_t period_ns = NS_PER_S / hz;
    programs_set_extra_period(clock->programs, period_ns);
    array_each (int, fd, clock->fds)
        ioctl(*fd, PERF_EVENT_IOC_PERIOD, &period_ns);
    for (uint32_t cpu = 0; !clock->hz && cpu < clock->programs->possible_cpus; cpu++) {
        if (add_cpu(clock, cpu, period_ns))
            continue;
        fail(error, errno, "cannot start a second clock on CPU %u: %s", cpu, g_strerror(errno));
        stop(clock);
        return false;
    }
    clock->hz = hz;
    return true;
}

uint32_t extra_clock_rate(const struct extra_clock *clock)
{
    return clock->hz;
}
