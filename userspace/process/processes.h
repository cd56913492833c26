/*
 * Every process's address space, as of the latest event that it was told of. Events and samples
 * come in time order, so a sample meets the mappings of its own moment.
 */
#pragma once

#include "base/errand.h"
#include "jit/frame_habit.h"
#include "jit/jit_readers.h"
#include "jit/jvm_maps.h"
#include "process/mapping.h"
#include "records.h"
#include "symbols/python_build.h"

struct process_jit {
    struct jit_reader *reader; /* NULL until a stack meets generated code */
    enum runtime runtime;      /* known along with habit */
    enum frame_habit habit;
    uint64_t habit_read_ns, habit_pause_ns;
    struct jvm_requests jvm;
    uint64_t refreshed_ns;
    uint64_t map_inode; /* for the code table */
    uint32_t map_known_after_version;
    uint64_t bad_records;
};

/* The code table that the kernel has for a process. */
struct taught_table {
    uint32_t version;
    uint32_t wrong_up_to_version; /* these show code that other code has replaced */
    uint32_t stale_up_to_version; /* these show code that was unmapped */
    bool incomplete;
    uint64_t code_pages;
    uint64_t taught_ns;
};

/* One run of one program: exec makes a new one. */
struct process {
    uint32_t pid;
    struct mappings *mappings;
    /* Most children end or exec unsampled, so they share one copy until then. */
    struct mappings *childrens_mappings;
    bool shares_mappings;
    bool sampled;                     /* and so its instance is known */
    struct program_instance instance; /* stack_start also if it was read from /proc */
    uint64_t complete_since_ns;       /* no event of it was missed from then on */
    uint64_t sampled_ns, looked_up_ns;
    uint64_t checked_ns, checked_code_kib; /* for code that it has unmapped */
    uint64_t check_pause_ns;               /* grows while its code stays the same */
    uint64_t code_pages;                   /* at its last sample */
    uint32_t checked_mappings;
    bool has_gone_mappings;
    uint64_t remarked_ns[2]; /* on its files, and on its generated code */
    struct taught_table table;
    struct process_jit jit;
    struct python_build python; /* as of its last code table */
};

struct processes;

struct processes *processes_new(struct errands *errands);
void processes_free(struct processes *processes);

/* Reads those that are running from /proc. */
void processes_scan(struct processes *processes);

void processes_fork(struct processes *processes, uint32_t parent_pid, uint32_t pid,
                    uint64_t now_ns);
void processes_exec(struct processes *processes, uint32_t pid, uint64_t now_ns);
/* Takes mapping's references. Returns the process if its code table has just become wrong. */
struct process *processes_map(struct processes *processes, uint32_t pid, struct mapping *mapping);
/* The process's first thread has ended, and perhaps the process. */
void processes_leader_exit(struct processes *processes, uint32_t pid);
/* Events from now to until_ns may be missing, so processes are read from /proc again. */
void processes_lose_events(struct processes *processes, uint64_t until_ns);

/* Forgets those that lets_go picks. Each is read from /proc again if it is sampled. */
void processes_forget(struct processes *processes,
                      bool lets_go(struct process *process, void *context), void *context);

/* NULL if its mappings cannot be known any more. */
struct process *processes_for_sample(struct processes *processes,
                                     const struct sample_record *sample);
/* Only if they are known already; NULL if not. */
struct mappings *processes_known_mappings(const struct processes *processes,
                                          const struct sample_record *sample);
/* The mapping at address, looked up in /proc if no event told of it, as after mremap(). */
struct mapping *processes_find_leaf(struct processes *processes, struct process *process,
                                    uint64_t address, uint64_t now_ns);

/* For a stack that has met generated code at pc: finds out how to walk it, unless that is known. */
void processes_study_generated(struct processes *processes, struct process *process, uint32_t tid,
                               uint64_t pc);

/*
 * Forgets the processes that had ended by now_ns, and code that was unmapped by then. All samples
 * up to then must have been seen.
 */
void processes_expire(struct processes *processes, uint64_t now_ns);
