/* profctl's end of the control socket. */
#pragma once

#include "control/protocol.h"

json_object *control_request_new(const char *command);

/*
 * Releases the request, and returns the reply within CONTROL_TIMEOUT_MS. A refusal is an error. fds
 * may be NULL where none are expected.
 */
json_object *control_call(const char *path, json_object *request, struct control_fds *fds,
                          GError **error);
