#include "kernel/extra_clock.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fd.h"
#include "kernel/requirements.h"

struct extra_clock {
    struct programs *programs;
    int *fds; /* by CPU; -1 for none */
    uint32_t hz;
};

struct extra_clock *extra_clock_new(struct programs *programs)
{
    struct extra_clock *clock = g_new(struct extra_clock, 1);
    *clock = (struct extra_clock){programs, g_new(int, programs->possible_cpus), 0};
    for (uint32_t cpu = 0; cpu < programs->possible_cpus; cpu++)
        clock->fds[cpu] = -1;
    return clock;
}

static void stop(struct extra_clock *clock)
{
    for (uint32_t cpu = 0; cpu < clock->programs->possible_cpus; cpu++)
        close_fd(&clock->fds[cpu]);
    clock->hz = 0;
}

void extra_clock_free(struct extra_clock *clock)
{
    if (!clock)
        return;
    stop(clock);
    g_free(clock->fds);
    g_free(clock);
}

bool extra_clock_renew(struct extra_clock *clock, uint32_t cpu, GError **error)
{
    close_fd(&clock->fds[cpu]);
    if (!clock->hz)
        return true;
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attributes),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = NS_PER_S / clock->hz,
        .disabled = true,
    };
    int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0 && errno == ENODEV)
        return true;
    clock->fds[cpu] = fd;
    return (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, clock->programs->extra_sampler_fd) == 0 &&
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0) ||
           fail_perf_event(error, "start a second clock on", cpu);
}

bool extra_clock_set_rate(struct extra_clock *clock, uint32_t hz, GError **error)
{
    if (!hz) {
        stop(clock);
        return true;
    }
    if (hz == clock->hz)
        return true;
    clock->hz = hz;
    uint64_t period_ns = NS_PER_S / hz;
    programs_set_extra_period(clock->programs, period_ns);
    for (uint32_t cpu = 0; cpu < clock->programs->possible_cpus; cpu++) {
        if (clock->fds[cpu] >= 0) {
            ioctl(clock->fds[cpu], PERF_EVENT_IOC_PERIOD, &period_ns);
        } else if (!extra_clock_renew(clock, cpu, error)) {
            stop(clock);
            return false;
        }
    }
    return true;
}

uint32_t extra_clock_rate(const struct extra_clock *clock)
{
    return clock->hz;
}
