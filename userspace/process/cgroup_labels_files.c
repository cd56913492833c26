#include "process/cgroup_labels_files.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/json_fields.h"
#include "base/owned_file.h"

enum {
    FILE_MAX_BYTES = 4 * 1024 * 1024,
    /* Parsed JSON can take 300 times the room of its text, and users write their own. */
    JSON_MAX_BYTES = 512 * 1024,
    USER_JSON_MAX_BYTES = 32 * 1024,
    DIRECTORY_MAX_ENTRIES = 16384,
    NAME_MAX_BYTES = 253,
};

/* Where runtimes keep their state: the node's root, or a user's home. */
struct node {
    int root_fd;
    uid_t user;
    const char *data; /* /var/lib, or its counterpart */
};

static void set_name(char **label, const char *name)
{
    if (!*label && name && *name)
        *label = g_strndup(name, NAME_MAX_BYTES);
}

static json_object *member(json_object *object, const char *key)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    return value;
}

static char *read_text(const struct node *node, const char *path)
{
    struct stat status;
    auto_fd int path_fd = path_in_root(node->root_fd, path, &status);
    if (path_fd < 0 || !S_ISREG(status.st_mode) || status.st_size > FILE_MAX_BYTES ||
        (node->user && owned_file_refusal(&status, node->user)))
        return NULL;
    auto_fd int fd = reopen_for_reading(path_fd);
    g_autofree char *text = g_malloc0((size_t)status.st_size + 1);
    return fd >= 0 && read(fd, text, (size_t)status.st_size) > 0 ? g_steal_pointer(&text) : NULL;
}

/* The value at the start of text. */
static json_object *parse_json(const struct node *node, const char *text)
{
    json_tokener *tokener = json_tokener_new();
    size_t length = strnlen(text, node->user ? USER_JSON_MAX_BYTES : JSON_MAX_BYTES);
    json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    json_tokener_free(tokener);
    return value;
}

static json_object *read_json(const struct node *node, const char *directory, const char *id,
                              const char *file)
{
    g_autofree char *path = g_build_filename(directory, id, file, NULL);
    g_autofree char *text = read_text(node, path);
    return text ? parse_json(node, text) : NULL;
}

/* The fields of the kubelet's A_B_C entry that ends in suffix, without the suffix. */
static GStrv find_log_entry(const char *root, const char *directory, const char *suffix)
{
    g_autofree char *path = g_build_filename(root, directory, NULL);
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    for (int i = 0; entries && i < DIRECTORY_MAX_ENTRIES; i++) {
        const char *name = g_dir_read_name(entries);
        if (!name)
            break;
        if (g_str_has_suffix(name, suffix)) {
            g_autofree char *fields = g_strndup(name, strlen(name) - strlen(suffix));
            return g_strsplit(fields, "_", -1);
        }
    }
    return NULL;
}

static void read_container_log(const char *root, struct cgroup_labels *labels)
{
    g_autofree char *suffix = g_strdup_printf("-%s.log", labels->container_id);
    g_auto(GStrv) fields = find_log_entry(root, "var/log/containers", suffix);
    if (!fields || g_strv_length(fields) != 3)
        return;
    set_name(&labels->pod_name, fields[0]);
    set_name(&labels->pod_namespace, fields[1]);
    set_name(&labels->container_name, fields[2]);
}

static void read_pod_log(const char *root, struct cgroup_labels *labels)
{
    g_autofree char *suffix = g_strdup_printf("_%s", labels->pod_uid);
    g_auto(GStrv) fields = find_log_entry(root, "var/log/pods", suffix);
    if (!fields || g_strv_length(fields) != 2)
        return;
    set_name(&labels->pod_namespace, fields[0]);
    set_name(&labels->pod_name, fields[1]);
}

/* The kubelet's own labels, which Docker and CRI-O store as they are. */
static void take_kubelet_labels(json_object *values, struct cgroup_labels *labels)
{
    set_name(&labels->container_name, json_get_text(values, "io.kubernetes.container.name"));
    set_name(&labels->pod_name, json_get_text(values, "io.kubernetes.pod.name"));
    set_name(&labels->pod_namespace, json_get_text(values, "io.kubernetes.pod.namespace"));
}

static void read_docker(const struct node *node, struct cgroup_labels *labels)
{
    g_autofree char *directory = g_build_filename(node->data, "docker/containers", NULL);
    g_autoptr(json_object) config =
        read_json(node, directory, labels->container_id, "config.v2.json");
    /* Outside a pod, such labels are only an image's claim. */
    if (labels->pod_uid)
        take_kubelet_labels(member(member(config, "Config"), "Labels"), labels);
    const char *name = json_get_text(config, "Name");
    set_name(&labels->container_name, name ? name + (*name == '/') : NULL);
}

static void read_containerd(const struct node *node, struct cgroup_labels *labels)
{
    static const char *const bundles[] = {
        "/run/containerd/io.containerd.runtime.v2.task/k8s.io",
        "/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io",
        "/run/containerd/io.containerd.runtime.v2.task/default",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bundles) && !labels->container_name; i++) {
        g_autoptr(json_object) config =
            read_json(node, bundles[i], labels->container_id, "config.json");
        json_object *values = member(config, "annotations");
        set_name(&labels->container_name, json_get_text(values, "nerdctl/name"));
        set_name(&labels->container_name,
                 json_get_text(values, "io.kubernetes.cri.container-name"));
        /* The other runtimes' name for a pod's pause container. */
        if (g_strcmp0(json_get_text(values, "io.kubernetes.cri.container-type"), "sandbox") == 0)
            set_name(&labels->container_name, "POD");
        set_name(&labels->pod_name, json_get_text(values, "io.kubernetes.cri.sandbox-name"));
        set_name(&labels->pod_namespace,
                 json_get_text(values, "io.kubernetes.cri.sandbox-namespace"));
    }
}

static void read_crio(const struct node *node, struct cgroup_labels *labels)
{
    g_autoptr(json_object) config = read_json(node, "/run/containers/storage/overlay-containers",
                                              labels->container_id, "userdata/config.json");
    take_kubelet_labels(member(config, "annotations"), labels);
}

/* The list has every container; only the wanted one, whose first member is its id, is parsed. */
static void read_podman_list(const struct node *node, const char *path,
                             struct cgroup_labels *labels)
{
    g_autofree char *text = read_text(node, path);
    g_autofree char *quoted_id = g_strdup_printf("\"%s\"", labels->container_id);
    const char *id = text ? strstr(text, quoted_id) : NULL;
    const char *start = id ? memrchr(text, '{', (size_t)(id - text)) : NULL;
    g_autoptr(json_object) container = start ? parse_json(node, start) : NULL;
    json_object *names = member(container, "names");
    if (g_strcmp0(json_get_text(container, "id"), labels->container_id) == 0 && json_length(names))
        set_name(&labels->container_name,
                 json_object_get_string(json_object_array_get_idx(names, 0)));
}

static void read_podman(const struct node *node, struct cgroup_labels *labels)
{
    static const char *const drivers[] = {"overlay", "btrfs", "zfs", "vfs"};
    static const char *const lists[] = {"containers.json", "volatile-containers.json"};
    for (size_t driver = 0; driver < G_N_ELEMENTS(drivers); driver++) {
        for (size_t list = 0; list < G_N_ELEMENTS(lists) && !labels->container_name; list++) {
            g_autofree char *path = g_strdup_printf("%s/containers/storage/%s-containers/%s",
                                                    node->data, drivers[driver], lists[list]);
            read_podman_list(node, path, labels);
        }
    }
}

/* From the file, since getpwuid() may wait for a directory server. */
static char *data_directory_of(const char *root, uid_t user)
{
    g_autofree char *path = g_build_filename(root, "etc/passwd", NULL);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *directory = NULL;
    char strings[4096];
    struct passwd entry;
    struct passwd *found = NULL;
    while (!directory && fgetpwent_r(file, &entry, strings, sizeof strings, &found) == 0)
        if (entry.pw_uid == user)
            directory = g_build_filename(entry.pw_dir, ".local/share", NULL);
    fclose(file);
    return directory;
}

static void read_runtimes(const char *root, uid_t user, struct cgroup_labels *labels)
{
    auto_fd int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autofree char *data = user ? data_directory_of(root, user) : g_strdup("/var/lib");
    if (!data)
        return;
    const struct node node = {root_fd, user, data};
    read_docker(&node, labels);
    if (!labels->container_name)
        read_containerd(&node, labels);
    if (!labels->container_name && labels->pod_uid)
        read_crio(&node, labels);
    if (!labels->container_name && !labels->pod_uid)
        read_podman(&node, labels);
}

void read_label_files(const char *root, uid_t user, struct cgroup_labels *labels)
{
    /* A user could otherwise name a cgroup after one of the node's pods, and pass for it. */
    bool in_pod = labels->pod_uid && !user;
    if (in_pod && labels->container_id)
        read_container_log(root, labels);
    if (labels->container_id && !labels->container_name)
        read_runtimes(root, user, labels);
    if (in_pod && !labels->pod_name)
        read_pod_log(root, labels);
}
