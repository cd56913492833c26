/* Prometheus's text format. */
#pragma once

#include <glib.h>

#include "recording/model.h"

void exposition_family(GString *text, const char *name, const char *type, const char *help);
/* labels is what goes between the braces, or NULL. */
void exposition_count(GString *text, const char *name, const char *labels, uint64_t count);
void exposition_seconds(GString *text, const char *name, const char *labels, uint64_t ns);

/* The labels of a cgroup's series: unit, container and pod. The caller frees it. */
char *exposition_labels(const struct rec_cgroup *cgroup);
