/* How the memory setting is shared out. */
#pragma once

#include <stdint.h>

struct budget {
    /* In the kernel, from the start. The first four are powers of two. */
    uint32_t sample_ring_bytes;
    uint32_t sched_ring_words;   /* for each CPU */
    uint32_t mapping_ring_bytes; /* for each CPU */
    uint32_t unwind_lines;
    uint32_t code_tables;
    /* Limits on what grows. */
    uint32_t stack_map_entries;
    uint64_t stack_table_bytes, window_bytes, backlog_bytes, elf_reader_bytes,
        elf_reader_loan_bytes, jit_bytes;
    uint64_t flight_bytes; /* an incident can hold half as much again, until it is saved */
    uint64_t python_code_bytes;
};

struct budget budget_share_out(uint64_t memory_bytes, uint32_t possible_cpus);
