/* profd's own health and cost, as metrics. */
#pragma once

#include "base/json_fields.h"

/* status is the answer to profctl status. */
void status_metrics_write(json_object *status, GString *text);
