/* Wall-clock times, in nanoseconds since the epoch, as people write and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "2027-01-02T03:12:30.123456Z". The caller frees it. */
char *format_time_utc(int64_t ns);
/* "2027-01-02 03:12:30.123", which parse_time() reads. The caller frees it. */
char *format_time_local(int64_t ns);

/*
 * Reads "now"; "5m" or "5m ago", before now_ns; "03:12[:30[.5]]", the last such local time up to
 * latest_ns; "2027-01-02[ 03:12[:30[.5]]]", local unless a zone follows as in RFC 3339; and
 * "@EPOCH[.FRACTION]".
 */
bool parse_time(const char *text, int64_t now_ns, int64_t latest_ns, int64_t *ns);
