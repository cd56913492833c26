#include "resolve/generated_code.h"

#include "base/array.h"
#include "base/clock.h"
#include "process/mapped_file.h"

static void open_dump(const struct generated_code *code, int root_fd)
{
    struct process *process = code->process;
    array_each (struct mapping, mapping, process->mappings) {
        if (mapping->kind != MAPPING_JITDUMP || process->jit.has_dump)
            continue;
        struct stat status;
        int fd = mapped_file_open(code->errands, mapping, code->sample->task.tid, root_fd, &status,
                                  NULL);
        process->jit.has_dump = fd >= 0;
        if (fd >= 0)
            jit_names_add_dump(process->jit.names, fd);
    }
}

static void refresh(const struct generated_code *code)
{
    const struct sample_record *sample = code->sample;
    struct process_jit *jit = &code->process->jit;
    jit->refreshed_ns = clock_ns(CLOCK_MONOTONIC);
    if (!jit->names) {
        int64_t age_ns = (int64_t)(jit->refreshed_ns - sample->task.process_start_ns);
        struct jit_owner owner = {(pid_t)sample->inner_pid, sample->uid,
                                  clock_ns(CLOCK_REALTIME) - age_ns};
        jit->names = jit_names_new(&owner, code->programs->budget.jit_process_bytes);
    }
    int root_fd = roots_find(code->roots, sample);
    open_dump(code, root_fd);
    int map_fd = jit_names_refresh(jit->names, root_fd);
    uint64_t inode = map_fd < 0 ? 0 : programs_find_inode(code->programs, map_fd);
    if (inode != jit->map_inode) {
        jit->map_inode = inode;
        jit->map_known_after_version = code->process->table.version;
        code->process->table.incomplete = true;
    }
}

const char *generated_code_name(void *context, uint64_t address)
{
    struct generated_code *code = context;
    code->asked = true;
    if (!code->process)
        return NULL;
    const struct sample_record *sample = code->sample;
    struct process_jit *jit = &code->process->jit;
    if (sample->header.time_ns > jit->refreshed_ns)
        refresh(code);

    /* An older table had the kernel measure another file, or none. */
    bool measured = sample->jit_table_version > jit->map_known_after_version;
    struct jit_moment moment = {sample->header.time_ns,
                                measured ? sample->jit_map_bytes : JIT_MAP_BYTES_UNKNOWN};
    const char *name = jit_names_find(jit->names, address, moment);

    uint64_t bad_records = jit_names_report(jit->names).bad_records;
    code->health->count[HEALTH_JIT_BAD_RECORDS] += bad_records - MIN(jit->bad_records, bad_records);
    jit->bad_records = bad_records;
    code->unnamed |= !name;
    return name;
}
