/* The sentences and phrases of why's report. They are not yet printable. The caller frees each. */
#pragma once

#include "analysis/why.h"

/* The answer, in a sentence or two. */
char *why_summary(const struct why *why);

/* "backup (pid 812)", "its own threads", "its CPU quota of 20 ms every 100 ms" */
char *why_culprit_words(const struct why *why, const struct why_culprit *culprit);
/* "backup (pid 812)", "thread flusher (tid 9)" within the process own_pid, "a timer" */
char *why_who_words(const struct why_who *who, uint32_t own_pid);
/* "blocked on a lock in save"; where is the function or stack to name. */
char *why_wait_words(enum blocker blocker, const char *where);
/* "since 03:12:30.123", or "since before ..." */
char *why_since_words(const struct why *why, const struct why_stall *stall);
/* Local time, with its date unless the range ends on that day. */
char *why_time_words(const struct why *why, int64_t ns);
/* What a waker was doing, such as "asleep in poll_loop"; NULL if that is unknown. */
char *why_hop_words(const struct why_hop *hop);
/* "waiting for a CPU behind backup (pid 812)", or as why_wait_words() with the waker. */
char *why_stall_words(const struct why_stall *stall);
