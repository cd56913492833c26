#include "capture/sideband.h"

#include <sys/sysmacros.h>

#include "base/clock.h"

/* The layouts that linux/perf_event.h gives in comments. A pid is 0 outside profd's namespace. */

struct perf_mmap2 {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, length, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char name[];
};

struct perf_task {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct perf_comm {
    struct perf_event_header header;
    uint32_t pid, tid;
};

struct perf_lost {
    struct perf_event_header header;
    uint64_t id, count;
};

struct perf_ksymbol {
    struct perf_event_header header;
    uint64_t address;
    uint32_t length;
    uint16_t type, flags;
    char name[];
};

static void add_mapping(struct batch *batch, const struct perf_mmap2 *mmap, uint64_t time_ns)
{
    struct mapping_record record = {
        .header = {.time_ns = time_ns, .kind = RECORD_MAPPING},
        .start = mmap->address,
        .size = mmap->length,
        .offset = mmap->offset,
        .device = makedev(mmap->major, mmap->minor),
        .inode = mmap->inode,
        .pid = mmap->pid,
    };
    if (mmap->pid)
        batch_add(batch, &record, sizeof(record), mmap->name);
}

static void add_process(struct batch *batch, uint32_t kind, uint32_t pid, uint32_t parent_pid,
                        uint64_t time_ns)
{
    struct process_record record = {{.time_ns = time_ns, .kind = kind}, pid, parent_pid};
    if (pid)
        batch_add(batch, &record, sizeof(record), NULL);
}

static void add_kernel_code(struct batch *batch, const struct perf_ksymbol *symbol,
                            uint64_t time_ns)
{
    struct kernel_code_record record = {
        .header = {.time_ns = time_ns, .kind = RECORD_KERNEL_CODE},
        .address = symbol->address,
        .size = symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? 0 : symbol->length,
    };
    batch_add(batch, &record, sizeof(record), symbol->name);
}

static void on_record(void *context, const struct perf_event_header *record, uint64_t time_ns)
{
    struct batch *batch = context;
    const struct perf_task *task = (const struct perf_task *)record;
    switch (record->type) {
    case PERF_RECORD_MMAP2:
        add_mapping(batch, (const struct perf_mmap2 *)record, time_ns);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        if (task->tid == task->pid)
            add_process(batch, record->type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_LEADER_EXIT,
                        task->pid, task->parent_pid, time_ns);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            add_process(batch, RECORD_EXEC, ((const struct perf_comm *)record)->pid, 0, time_ns);
        break;
    case PERF_RECORD_KSYMBOL:
        add_kernel_code(batch, (const struct perf_ksymbol *)record, time_ns);
        break;
    case PERF_RECORD_LOST:
        batch->health.count[HEALTH_MAPPING_RECORDS_LOST] +=
            ((const struct perf_lost *)record)->count;
        break;
    default:
        break;
    }
}

void sideband_note_loss(struct batch *batch, uint64_t time_ns)
{
    struct loss_record record = {
        .header = {.time_ns = time_ns, .kind = RECORD_MAPPINGS_LOST},
        .until_ns = clock_ns(CLOCK_MONOTONIC),
    };
    batch_add(batch, &record, sizeof(record), NULL);
}

static void on_overflow(void *batch, uint64_t time_ns)
{
    sideband_note_loss(batch, time_ns);
}

void sideband_drain(struct cpu_events *events, struct batch *batch)
{
    cpu_events_drain(events, &(struct cpu_events_reader){on_record, on_overflow, batch});
}
