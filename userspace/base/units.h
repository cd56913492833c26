/* Durations and sizes as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "250ms", "1.5 h", "1h30m", "2 days". Only zero needs no unit. The result is at most INT64_MAX. */
bool parse_duration(const char *text, uint64_t *ns);
/* "4096", "64M", "1g", "1.5 GiB". Every unit is a power of 1024. The result is at most INT64_MAX.
 */
bool parse_size(const char *text, uint64_t *bytes);

/* Rounded to three digits: "850 ns", "12.3 ms", "1.5 min", "7 d". The caller frees it. */
char *format_duration(uint64_t ns);
/* Rounded likewise: "512 B", "1.5 KiB", "64 MiB". The caller frees it. */
char *format_size(uint64_t bytes);

/* Not rounded, in the largest unit that divides it: "90s", "64M". The caller frees it. */
char *format_duration_exact(uint64_t ns);
char *format_size_exact(uint64_t bytes);
