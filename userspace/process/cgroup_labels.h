/* What a cgroup's path, and the node's own files, say about who runs in it. */
#pragma once

#include "base/errand.h"

/* Each is NULL where it does not apply or is unknown. */
struct cgroup_labels {
    char *unit; /* the innermost service or scope that is not a container's own */
    char *container_id;
    char *container_name;
    char *pod_uid;
    char *pod_name;
    char *pod_namespace;
};

/* root is the directory that holds the node's var/ and run/: "/" outside tests. */
void cgroup_labels_read(const char *root, const char *cgroup_path, struct cgroup_labels *labels);
/* The same for "/". If its files do not answer, returns false with what the path alone says. */
bool cgroup_labels_read_in_time(struct errands *errands, const char *cgroup_path,
                                struct cgroup_labels *labels);
void cgroup_labels_clear(struct cgroup_labels *labels);
