#include "analysis/labels.h"

#include <inttypes.h>
#include <string.h>

enum {
    SHORT_ID_LENGTH = 12 /* as docker ps shows it */
};

const char *label_name(const char *name)
{
    return name && *name ? name : "[unknown]";
}

const char *label_waker(enum rec_waker waker)
{
    static const char *const labels[] = {
        [REC_WAKER_UNKNOWN] = "[unknown]",
        [REC_WAKER_TIMER] = "[timer]",
        [REC_WAKER_INTERRUPT] = "[interrupt]",
        [REC_WAKER_OUTSIDE] = "[outside]",
    };
    return labels[waker];
}

const char *label_holder(enum rec_holder_kind kind)
{
    static const char *const labels[REC_HOLDER_KINDS] = {
        [REC_HOLDER_IDLE] = "[idle]",
        [REC_HOLDER_OUTSIDE] = "[outside]",
        [REC_HOLDER_OTHERS] = "[others]",
        [REC_HOLDER_QUOTA] = "[quota]",
        [REC_HOLDER_PROCESS] = "[other threads]",
        [REC_HOLDER_NAMESAKES] = "[others of its name]",
        [REC_HOLDER_CGROUP] = "[rest of cgroup]",
    };
    return labels[kind];
}

const char *label_state(enum rec_state state)
{
    static const char *const labels[] = {
        [REC_UNKNOWN] = "unknown",
        [REC_RUNNING] = "running",
        [REC_WAITING] = "waiting",
        [REC_SLEEPING] = "sleeping",
        [REC_UNINTERRUPTIBLE] = "uninterruptible",
        [REC_EXITED] = "exited",
    };
    return labels[state];
}

static char *qualified(const char *scope, const char *name)
{
    return scope ? g_strconcat(scope, "/", name, NULL) : g_strdup(name);
}

char *label_container(const struct rec_cgroup *cgroup)
{
    if (cgroup->container_name)
        return qualified(cgroup->pod_name, cgroup->container_name);
    return g_strndup(cgroup->container_id, SHORT_ID_LENGTH);
}

char *label_pod(const struct rec_cgroup *cgroup)
{
    return cgroup->pod_name ? qualified(cgroup->pod_namespace, cgroup->pod_name)
                            : g_strdup(cgroup->pod_uid);
}

static void label_unnamed(const struct rec_module *module, uint64_t offset, GString *label)
{
    if (module->code == REC_KERNEL) {
        g_string_assign(label, "[kernel]");
    } else if (module->code != REC_NATIVE) {
        g_string_assign(label, module->code == REC_INTERPRETED ? "[interpreted]" : "[jit]");
    } else if (module->path && *module->path) {
        const char *slash = strrchr(module->path, '/');
        g_string_printf(label, "[%s+0x%" PRIx64 "]", slash ? slash + 1 : module->path, offset);
    } else {
        g_string_assign(label, "[unknown]");
    }
}

void label_function(const struct recording *recording, const struct rec_location *location,
                    uint32_t frame, GString *label)
{
    const struct rec_module *module = recording_module(recording, location->module);
    const char *function = frame < location->frame_count ? location->frames[frame].function : NULL;
    if (function && *function)
        g_string_assign(label, function);
    else
        label_unnamed(module, location->function_offset, label);
}

void label_frame(const struct recording *recording, const struct rec_location *location,
                 uint32_t frame, bool mark_inlined, GString *label)
{
    const struct rec_module *module = recording_module(recording, location->module);
    label_function(recording, location, frame, label);
    if (frame > 0 && mark_inlined)
        g_string_append(label, "_[i]");
    else if (module->code == REC_KERNEL)
        g_string_append(label, "_[k]");
    else if (module->code != REC_NATIVE)
        g_string_append(label, "_[j]");
}
