#include "resolve/generated_code.h"

#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "process/mapped_file.h"

/* -1 if it has none, or that is open already. */
static int open_dump(const struct generated_code *code, int root_fd)
{
    struct process *process = code->process;
    array_each (struct mapping, mapping, process->mappings) {
        if (mapping->kind != MAPPING_JITDUMP || mapping->met)
            continue;
        struct mapped_file_facts facts;
        g_autoptr(GError) error = NULL;
        int fd = mapped_file_open(code->errands, mapping, code->sample->task.tid, root_fd, &facts,
                                  &error);
        mapping->met = !error || error->code != EMFILE;
        return fd;
    }
    return -1;
}

static void refresh(const struct generated_code *code)
{
    const struct sample_record *sample = code->sample;
    struct process_jit *jit = &code->process->jit;
    jit->refreshed_ns = clock_ns(CLOCK_MONOTONIC);
    if (!jit->reader) {
        int64_t age_ns = (int64_t)(jit->refreshed_ns - sample->task.process_start_ns);
        struct jit_owner owner = {(pid_t)sample->inner_pid, sample->uid,
                                  clock_ns(CLOCK_REALTIME) - age_ns};
        jit->reader = jit_reader_new(code->readers, &owner);
    }
    int root_fd = roots_find(code->roots, sample);
    int map_fd = jit_reader_refresh(jit->reader, root_fd, open_dump(code, root_fd));
    uint64_t inode = map_fd < 0 ? 0 : programs_find_inode(code->programs, map_fd);
    if (inode != jit->map_inode) {
        jit->map_inode = inode;
        jit->map_known_after_version = code->process->table.version;
        code->process->table.incomplete = true;
    }
}

static const char *find(const struct generated_code *code, uint64_t address)
{
    const struct sample_record *sample = code->sample;
    struct process_jit *jit = &code->process->jit;
    /* An older table had the kernel measure another file, or none. */
    bool measured = sample->jit_table_version > jit->map_known_after_version;
    struct jit_moment moment = {sample->header.time_ns,
                                measured ? sample->jit_map_bytes : JIT_MAP_BYTES_UNKNOWN};
    return jit_reader_find(jit->reader, address, moment);
}

/* The samples wait for the answer, since those that are written cannot be named later. */
static void ask_jvm(const struct generated_code *code)
{
    const struct sample_record *sample = code->sample;
    /* No code is at 0, so this reads all of the old map, which the new one is checked against. */
    find(code, 0);
    struct jvm_target target = {.pid = (pid_t)sample->task.pid,
                                .inner_pid = (pid_t)sample->inner_pid,
                                .uid = sample->uid,
                                .root_fd = roots_find(code->roots, sample)};
    if (jvm_maps_ask(code->jvm_maps, &code->process->jit.jvm, target))
        refresh(code);
}

const char *generated_code_name(void *context, uint64_t address)
{
    struct generated_code *code = context;
    code->asked = true;
    if (!code->process)
        return NULL;
    const struct sample_record *sample = code->sample;
    struct process_jit *jit = &code->process->jit;
    processes_study_generated(code->processes, code->process, sample->task.tid, address);
    if (sample->header.time_ns > jit->refreshed_ns)
        refresh(code);

    const char *name = find(code, address);
    if (jit->runtime == RUNTIME_JVM &&
        jvm_maps_is_due(code->jvm_maps, &jit->jvm, (pid_t)sample->task.pid, sample->header.time_ns,
                        name)) {
        ask_jvm(code);
        name = find(code, address);
    }

    uint64_t bad_records = MAX(jit_reader_report(jit->reader).bad_records, jit->bad_records);
    code->health->count[HEALTH_JIT_BAD_RECORDS] += bad_records - jit->bad_records;
    jit->bad_records = bad_records;
    code->unnamed |= !name;
    return name;
}
