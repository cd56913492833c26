/* Asks a HotSpot JVM to write its perf map, as `jcmd PID Compiler.perfmap` does. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct jvm_target {
    pid_t pid;       /* as profd numbers it */
    pid_t inner_pid; /* as it numbers itself */
    uid_t uid;       /* effective, as profd sees them */
    gid_t gid;
    int root_fd; /* borrowed */
};

/*
 * Blocks until the map is written, for at most timeout_ns. The calling thread alone takes the JVM's
 * user and group meanwhile, if it may: one in a user namespace listens to nobody else.
 *
 * Only a failure with the code EAGAIN is worth another try. After ETIMEDOUT, each further one may
 * make the JVM print its threads.
 */
bool jvm_request_perf_map(const struct jvm_target *target, int64_t timeout_ns, GError **error);
