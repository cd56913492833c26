/* The answers that need no waiting. */
#pragma once

#include "control/protocol.h"
#include "flight/flight.h"
#include "store/store.h"

json_object *reply_refusal(const char *reason);

/* These add descriptors to fds. */
json_object *reply_files(struct store *store, bool incidents, json_object *request,
                         struct control_fds *fds);
json_object *reply_events(struct flight *flight, json_object *request, struct control_fds *fds);

json_object *reply_running(json_object *request);
json_object *reply_caller(int connection);
