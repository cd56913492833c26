#include "config/budget.h"

#include <glib.h>

#include "unwind_cache.h"

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)

static uint32_t power_of_two_within(uint64_t wanted, uint64_t least, uint64_t most)
{
    return 1U << (g_bit_storage(CLAMP(wanted, least, most)) - 1);
}

struct budget budget_share_out(uint64_t memory_bytes, uint32_t possible_cpus)
{
    uint64_t per_cpu = memory_bytes / possible_cpus;
    return (struct budget){
        .sample_ring_bytes = power_of_two_within(memory_bytes / 16, MIB, 64 * MIB),
        .sched_ring_words =
            power_of_two_within(per_cpu / 16, 64 * KIB, 16 * MIB) / sizeof(uint64_t),
        .mapping_ring_bytes = power_of_two_within(per_cpu / 32, 64 * KIB, 4 * MIB),
        .unwind_lines =
            power_of_two_within(memory_bytes / 16, MIB, 32 * MIB) / sizeof(struct unwind_line),
        .code_tables = MIN(memory_bytes / (64 * KIB), 16 * KIB),
        .stack_map_entries = MIN(memory_bytes / KIB, MIB),
        .stack_table_bytes = memory_bytes / 10,
        .flight_bytes = memory_bytes / 10,
        .window_bytes = memory_bytes / 6,
        .backlog_bytes = memory_bytes / 4,
        .elf_reader_bytes = memory_bytes / 4,
        .elf_reader_loan_bytes = memory_bytes / 16,
        .jit_bytes = memory_bytes / 8,
        .python_code_bytes = memory_bytes / 16,
    };
}
