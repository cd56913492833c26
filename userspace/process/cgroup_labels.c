#include "process/cgroup_labels.h"

#include <glib.h>
#include <string.h>

#include "process/cgroup_labels_files.h"

enum {
    CONTAINER_ID_LENGTH = 64,
    POD_UID_LENGTH = 36,
    STATIC_POD_UID_LENGTH = 32,
};

static const char hex_digits[] = "0123456789abcdef";

/*
 * ID with cgroupfs, RUNTIME-ID.scope with systemd, and SLICE:RUNTIME:ID where the kubelet uses
 * systemd and the runtime does not. A monitor (RUNTIME-conmon-ID) runs outside its container.
 */
static char *container_id_in(const char *name)
{
    static const char *const prefixes[] = {
        "", "docker-", "cri-containerd-", "nerdctl-", "crio-", "libpod-", "libpod-payload-",
    };
    const char *colon = strrchr(name, ':');
    name = colon ? colon + 1 : name;
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        if (!g_str_has_prefix(name, prefixes[i]))
            continue;
        const char *id = name + strlen(prefixes[i]);
        if (strspn(id, hex_digits) != CONTAINER_ID_LENGTH)
            continue;
        const char *rest = id + CONTAINER_ID_LENGTH;
        if (!*rest || g_str_equal(rest, ".scope"))
            return g_strndup(id, CONTAINER_ID_LENGTH);
    }
    return NULL;
}

/* podUID with cgroupfs; kubepods-QOS-podUID.slice with systemd, where _ stands for -. */
static char *pod_uid_in(const char *name)
{
    const char *pod = g_str_has_prefix(name, "pod") ? name : g_strrstr(name, "-pod");
    if (!pod)
        return NULL;
    const char *uid = strchr(pod, 'd') + 1;
    size_t length = strspn(uid, "0123456789abcdef-_");
    if ((length != POD_UID_LENGTH && length != STATIC_POD_UID_LENGTH) ||
        (uid[length] && !g_str_has_prefix(uid + length, ".slice")))
        return NULL;
    return g_strdelimit(g_strndup(uid, length), "_", '-');
}

/* Everything below user@UID.service is that user's to name. */
static uid_t user_of_manager(const char *unit)
{
    if (!g_str_has_prefix(unit, "user@"))
        return 0;
    return (uid_t)g_ascii_strtoull(unit + strlen("user@"), NULL, 10);
}

/* Returns the user whose manager the cgroup belongs to, or 0. */
static uid_t parse_path(const char *cgroup_path, struct cgroup_labels *labels)
{
    *labels = (struct cgroup_labels){0};
    uid_t user = 0;
    bool in_kubepods = false;
    const char *parent = "";
    g_auto(GStrv) names = g_strsplit(cgroup_path, "/", -1);
    /* What lies below a container is its own business, and unknown to the node. */
    for (char **each = names; *each && !labels->container_id; each++) {
        /* systemd puts _ before a name that the kernel might use. */
        const char *name = *each + (**each == '_');
        in_kubepods = in_kubepods || strstr(name, "kubepods");
        if (in_kubepods && !labels->pod_uid)
            labels->pod_uid = pod_uid_in(name);
        /* Podman with cgroupfs names a pod's cgroup by a bare id. */
        if (!g_str_equal(parent, "libpod_parent") || g_str_has_prefix(name, "libpod-"))
            labels->container_id = container_id_in(name);
        parent = name;
        if (!labels->container_id &&
            (g_str_has_suffix(name, ".service") || g_str_has_suffix(name, ".scope"))) {
            g_free(labels->unit);
            labels->unit = g_strdup(name);
            user = user ? user : user_of_manager(name);
        }
    }
    return user;
}

void cgroup_labels_read(const char *root, const char *cgroup_path, struct cgroup_labels *labels)
{
    uid_t user = parse_path(cgroup_path, labels);
    if (labels->container_id || labels->pod_uid)
        read_label_files(root, user, labels);
}

struct label_job {
    char *cgroup_path;
    struct cgroup_labels labels;
};

static void read_labels(void *data)
{
    struct label_job *job = data;
    cgroup_labels_read("/", job->cgroup_path, &job->labels);
}

static void job_free(void *data)
{
    struct label_job *job = data;
    cgroup_labels_clear(&job->labels);
    g_free(job->cgroup_path);
    g_free(job);
}

bool cgroup_labels_read_in_time(struct errands *errands, const char *cgroup_path,
                                struct cgroup_labels *labels)
{
    parse_path(cgroup_path, labels);
    if (!labels->container_id && !labels->pod_uid)
        return true;
    struct label_job *job = g_new0(struct label_job, 1);
    job->cgroup_path = g_strdup(cgroup_path);
    if (!errands_run(errands, read_labels, job, job_free))
        return false;
    struct cgroup_labels from_path = *labels;
    *labels = job->labels;
    job->labels = from_path;
    job_free(job);
    return true;
}

void cgroup_labels_clear(struct cgroup_labels *labels)
{
    g_free(labels->unit);
    g_free(labels->container_id);
    g_free(labels->container_name);
    g_free(labels->pod_uid);
    g_free(labels->pod_name);
    g_free(labels->pod_namespace);
    *labels = (struct cgroup_labels){0};
}
