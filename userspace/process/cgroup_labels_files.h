/* Names of containers and pods, from the files that their runtimes leave on the node. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "process/cgroup_labels.h"

/* Fills in the names for labels' ids. user runs a rootless container, and is 0 otherwise. */
void read_label_files(const char *root, uid_t user, struct cgroup_labels *labels);
