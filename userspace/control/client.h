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

/* Has the daemon run its second clock, at least this fast, until the descriptor is closed; or -1.
 */
int control_hold_rate(const char *path, uint32_t hz, GError **error);
/* False once the daemon has gone. */
bool control_is_held(int fd);
