/* Turns the kernel's description of a task into a recording's thread, with its cgroup's labels. */
#pragma once

#include "recording/writer.h"
#include "records.h"

struct identities;

/* cgroups_seen_fd is the kernel's map of the cgroups whose paths it has sent. */
struct identities *identities_new(int cgroups_seen_fd);
void identities_free(struct identities *identities);

void identities_begin_window(struct identities *identities, struct rec_writer *writer);
void identities_add_cgroup(struct identities *identities, const struct cgroup_record *record);
uint32_t identities_thread(struct identities *identities, const struct task_info *task,
                           uint64_t now_ns);
/* Of a task that identities_thread() has had. Valid until its next call. */
const char *identities_metric_labels(struct identities *identities, const struct task_info *task);
