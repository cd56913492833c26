#include "resolve/steal.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

/* cpuN user nice system idle iowait irq softirq steal */
enum {
    STEAL_COLUMN = 8
};

void steal_meter_clear(struct steal_meter *meter)
{
    g_clear_pointer(&meter->ticks, g_array_unref);
}

static void note(struct steal_meter *meter, struct rec_writer *writer, char *line, uint64_t now_ns)
{
    uint32_t cpu = (uint32_t)strtoul(line + strlen("cpu"), &line, 10);
    uint64_t ticks = 0;
    for (int column = 0; column < STEAL_COLUMN; column++)
        ticks = strtoull(line, &line, 10);
    if (cpu >= meter->ticks->len)
        g_array_set_size(meter->ticks, cpu + 1);
    /* Kept plus 1, so that 0 is a CPU not seen before. */
    uint64_t *before = &g_array_index(meter->ticks, uint64_t, cpu);
    if (*before && ticks >= *before)
        rec_writer_steal(
            writer, &(struct rec_steal){cpu, meter->read_ns, now_ns,
                                        (ticks + 1 - *before) * (NS_PER_S / sysconf(_SC_CLK_TCK))});
    *before = ticks + 1;
}

void steal_meter_write(struct steal_meter *meter, struct rec_writer *writer, uint64_t now_ns)
{
    FILE *stat = fopen("/proc/stat", "re");
    if (!stat)
        return;
    if (!meter->ticks)
        meter->ticks = g_array_new(false, true, sizeof(uint64_t));
    for (char line[512]; fgets(line, sizeof(line), stat) && g_str_has_prefix(line, "cpu");)
        if (g_ascii_isdigit(line[strlen("cpu")]))
            note(meter, writer, line, now_ns);
    (void)fclose(stat);
    meter->read_ns = now_ns;
}
