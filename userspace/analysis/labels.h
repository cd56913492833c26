/* What reports call the things in a recording. The results are still arbitrary bytes. */
#pragma once

#include <glib.h>

#include "recording/reader.h"

/* The frames that stand for a stack's missing root, and for time that has no stack. */
#define LABEL_TRUNCATED "[truncated]"
#define LABEL_MISSED "[missed]"
#define LABEL_WAITING "[waiting for a CPU]"
#define LABEL_UNSAMPLED "[not sampled]"

/* Of a process or thread: the name, or "[unknown]" if there is none. */
const char *label_name(const char *name);

/* Such as "[timer]" or "[outside]"; NULL for a thread. */
const char *label_waker(enum rec_waker waker);
/* Such as "[idle]" or "[quota]"; NULL for a thread. */
const char *label_holder(enum rec_holder_kind kind);
/* "running", "waiting", "sleeping", "uninterruptible", "exited" or "unknown". */
const char *label_state(enum rec_state state);

/* "POD/NAME", the name, or the short id; NULL outside containers. The caller frees it. */
char *label_container(const struct rec_cgroup *cgroup);
/* "NAMESPACE/NAME", the name, or the uid; NULL outside pods. The caller frees it. */
char *label_pod(const struct rec_cgroup *cgroup);

/* Sets label to a location's frame. A location without frames has a frame 0 all the same. */
void label_function(const struct recording *recording, const struct rec_location *location,
                    uint32_t frame, GString *label);
/* The same, with the mark of its kind of code. */
void label_frame(const struct recording *recording, const struct rec_location *location,
                 uint32_t frame, bool mark_inlined, GString *label);
