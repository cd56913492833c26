/*
 * What profctl and profd say on the control socket. A connection carries one request and one reply,
 * each a JSON object on one line, so the daemon keeps nothing for a client that has gone.
 *
 *   "command"  with                          the reply has
 *   status                                   "status", and what sync has
 *   sync                                     "synced": whether all up to now was written in time
 *   windows    "since_ns" "until_ns" "from"  descriptors of the next few recordings, oldest first;
 *                                            their "numbers"; "next": the "from" of any more
 *                                            "stuck": the disk did not answer for some
 *              or "only"                     a descriptor of that number's recording
 *   incidents  the same, and "meta"          the same; with "meta", of their meta files
 *   events     "after_ns"                    a descriptor of the next few event batches that end
 *                                            later, if any; whether there are "more";
 *                                            "window_ns": the start of the open window
 *   rate       "hz"                          nothing; the second clock runs until the client goes
 *   caller                                   "pid": the client's, as the daemon numbers it, or 0
 *   probes                                   for root: programs for functions and for tracepoints
 *   jvm-attach "id", "duration_ns"           for root: nothing; that JVM may be asked meanwhile
 *   running    "id", "process"               "running"; "pid_namespace": the daemon's, as an inode
 *
 * Every request has "protocol". A refusal is {"error": TEXT}.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/json_fields.h"

#define CONTROL_DEFAULT_SOCKET "/run/profd/profd.sock"

enum {
    CONTROL_PROTOCOL = 1,
    CONTROL_HZ_MAX = 9999,
    CONTROL_REQUEST_MAX = 1024, /* with the newline */
    CONTROL_FDS_MAX = 8,
    CONTROL_SYNC_TIMEOUT_MS = 2000,
    CONTROL_TIMEOUT_MS = 5000, /* for a request to arrive, or a reply */
};

/* Descriptors that travel with a reply. */
typedef struct control_fds {
    int fd[CONTROL_FDS_MAX];
    unsigned count;
} control_fds_t;

void control_fds_close(struct control_fds *fds);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(control_fds_t, control_fds_close)

bool control_address(const char *path, struct sockaddr_un *address, GError **error);

/* send() and recv(), with descriptors. Those sent are closed; those received are appended. */
ssize_t control_send(int socket, const char *bytes, size_t size, struct control_fds *fds);
ssize_t control_receive(int socket, void *bytes, size_t size, struct control_fds *fds);

/* Who connected, as the kernel noted it then; pid 0 and ids of -1 if that is unknown. */
struct ucred control_peer(int connection);

/* The caller's, as the reply to "running" gives it; 0 if unknown. */
int64_t control_pid_namespace(void);
