/*
 * The thread that turns batches into recordings. All that can be slow happens here, such as opening
 * a process's files, while the event loop goes on emptying the kernel's rings.
 */
#pragma once

#include "capture/batch.h"
#include "flight/flight.h"
#include "jit/jvm_maps.h"
#include "metrics/ledger.h"
#include "resolve/stack_table.h"
#include "store/store.h"
#include "symbols/elf_reader.h"

struct resolver;

struct resolver *resolver_new(const struct programs *programs, struct ledger *ledger,
                              struct store *store, struct flight *flight,
                              uint32_t stack_map_entries, GError **error);
/* If it was started, waits for it to reach a batch that says stop. */
void resolver_finish(struct resolver *resolver);
void resolver_free(struct resolver *resolver);

/* The first window starts at start_ns, and events of processes must be flowing by now. */
void resolver_start(struct resolver *resolver, uint64_t start_ns);

/* Keeps a brief process's files within reach, however long its sample waits for its turn. */
void resolver_expect(struct resolver *resolver, const struct sample_record *sample);
/* Takes batch. */
void resolver_submit(struct resolver *resolver, struct batch *batch);
uint64_t resolver_backlog_bytes(const struct resolver *resolver);
/* Whether the open window takes so much memory that it should end early. True once for each. */
bool resolver_take_window_full(struct resolver *resolver);
/* Whether an incident is waiting for a sync. */
bool resolver_take_sync_wish(struct resolver *resolver);

/* For saying which JVMs may be asked. */
struct jvm_maps *resolver_jvm_maps(const struct resolver *resolver);

/* Readable when a batch with a sync ticket has been written. */
int resolver_sync_fd(const struct resolver *resolver);
uint64_t resolver_take_synced_ticket(struct resolver *resolver);

struct resolver_holdings {
    const struct elf_reader *elf_reader;
    uint64_t stack_map_bytes;
    uint64_t waiting_record_bytes; /* in its backlog; a large one is mostly copies of stacks */
};
struct resolver_holdings resolver_holdings(struct resolver *resolver);

struct resolver_status {
    struct health total;
    struct health recent; /* of the last one to two minutes */
    uint64_t written_until_ns, waits_skipped;
    struct stack_map_usage stack_map;
    GPtrArray *notes; /* strings; the caller frees it */
};
struct resolver_status resolver_status(struct resolver *resolver);
