/* Reports for a browser: one file that holds its data and the viewer in userspace/report/. */
#pragma once

#include "analysis/diff_changes.h"
#include "export/exporter.h"

extern const struct exporter html_exporter;

bool export_diff_html(const struct diff *diff, const GArray *changes,
                      const struct caveats caveats[SIDES], FILE *out, GError **error);
