/* profd's own health and cost, as metrics. */
#pragma once

#include "base/json_fields.h"
#include "recording/health.h"

/*
 * status is the answer to profctl status. Its counts of what was kept fall when a window is
 * dropped, which would pass for a restart, so each counter is the highest so far.
 */
void status_metrics_write(json_object *status, struct health *highest, GString *text);
