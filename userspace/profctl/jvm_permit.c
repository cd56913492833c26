#include "profctl/jvm_permit.h"

#include <errno.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "control/client.h"

bool jvm_permit_check(const struct query *query, GError **error)
{
    if (!query->selection.pids->len)
        return fail(error, EINVAL, "--jvm-attach signals a JVM, so it needs --pid to say which");
    return query->duration_ns ||
           fail(error, EINVAL,
                "--jvm-attach cannot name samples that are already written; add --duration 10s");
}

bool jvm_permit(const struct query *query, bool granted, GError **error)
{
    /* The wait starts after a sync. */
    uint64_t duration_ns = granted ? query->duration_ns + CONTROL_SYNC_TIMEOUT_MS * NS_PER_MS : 0;
    array_each (uint32_t, pid, query->selection.pids) {
        json_object *request = control_request_new("jvm-attach");
        json_set_int(request, "id", *pid);
        json_set_uint(request, "duration_ns", duration_ns);
        g_autoptr(json_object) reply = control_call(query->options.socket, request, NULL, error);
        if (!reply)
            return false;
    }
    return true;
}
