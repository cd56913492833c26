#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fake_root.h"
#include "process/cgroup_labels.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define OTHER "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
#define POD "1544eb37-e4f7-49eb-8cc4-3d01c41be77b"
#define POD_SLICE "kubepods-burstable-pod1544eb37_e4f7_49eb_8cc4_3d01c41be77b.slice"
#define IN_POD "/kubepods.slice/kubepods-burstable.slice/" POD_SLICE
#define STATIC_POD "0123456789abcdef0123456789abcdef"
#define DOCKER_CONFIG "var/lib/docker/containers/" ID "/config.v2.json"
#define BUNDLE "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json"

/* expected is unit|container id|container|pod uid|pod|namespace. */
static void assert_labels(const struct fake_root *root, const char *path, const char *expected)
{
    struct cgroup_labels labels;
    cgroup_labels_read(root->path, path, &labels);
    const char *fields[] = {labels.unit,    labels.container_id, labels.container_name,
                            labels.pod_uid, labels.pod_name,     labels.pod_namespace};
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        g_string_append_printf(text, "%s%s", i ? "|" : "", fields[i] ? fields[i] : "");
    cgroup_labels_clear(&labels);
    assert_string_equal(text->str, expected);
}

/* With ' for ", to keep JSON readable here. */
static void put(const struct fake_root *root, const char *path, const char *text)
{
    g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
    fake_root_write(root, path, O_TRUNC, json, strlen(json));
}

static void paths_give_units_and_ids(void **state)
{
    static const char *const cases[][2] = {
        {"/", "|||||"},
        {"", "|||||"},
        {"/system.slice/nginx.service/workers", "nginx.service|||||"},
        {"/system.slice/_cpu.service", "cpu.service|||||"},
        {"/system.slice/system-a.slice/a@b\\x2dc.service", "a@b\\x2dc.service|||||"},
        {"/user.slice/user-1.slice/user@1.service/app.slice/a.scope", "a.scope|||||"},
        {"/docker/" ID, "|" ID "||||"},
        {"/docker/" ID "0", "|||||"},
        {"/system.slice/docker-" ID ".scope/system.slice/cron.service", "|" ID "||||"},
        {"/docker/" ID "/kubepods/pod" POD "/" OTHER, "|" ID "||||"},
        {"/system.slice/nerdctl-" ID ".scope", "|" ID "||||"},
        {"/machine.slice/libpod-" ID ".scope/container", "|" ID "||||"},
        {"/libpod_parent/" OTHER "/libpod-" ID, "|" ID "||||"},
        {"/libpod_parent/" OTHER "/conmon", "|||||"},
        {"/system.slice/web.service/libpod-payload-" ID, "web.service|" ID "||||"},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope|||||"},
        {"/kubepods/besteffort/pod" POD "/" ID, "|" ID "||" POD "||"},
        {"/kubepods/pod" STATIC_POD "/crio-" ID, "|" ID "||" STATIC_POD "||"},
        {IN_POD, "|||" POD "||"},
        {IN_POD "/cri-containerd-" ID ".scope", "|" ID "||" POD "||"},
        {IN_POD "/crio-" ID ".scope/container", "|" ID "||" POD "||"},
        {"/system.slice/k3s.service/" POD_SLICE ":cri-containerd:" ID,
         "k3s.service|" ID "||" POD "||"},
        {"/tripods/pod" POD, "|||||"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_labels(*state, cases[i][0], cases[i][1]);
}

static void the_kubelet_s_logs_name_pods_and_containers(void **state)
{
    put(*state, "var/log/pods/shop_web-0_" POD "/app/0.log", "");
    put(*state, "var/log/containers/db-0_shop_db-" OTHER ".log", "");
    assert_labels(*state, IN_POD "/crio-" ID ".scope", "|" ID "||" POD "|web-0|shop");
    put(*state, "var/log/containers/web-0_shop_side-car-" ID ".log", "");
    assert_labels(*state, IN_POD "/crio-" ID ".scope", "|" ID "|side-car|" POD "|web-0|shop");
    assert_labels(*state, "/user@5.service" IN_POD "/" ID, "user@5.service|" ID "||" POD "||");
}

static void bundles_name_them_too(void **state)
{
    put(*state, "run/containers/storage/overlay-containers/" ID "/userdata/config.json",
        "{'annotations':{'io.kubernetes.container.name':'app','io.kubernetes.pod.name':'web',"
        "'io.kubernetes.pod.namespace':'shop'}}");
    assert_labels(*state, IN_POD "/crio-" ID ".scope", "|" ID "|app|" POD "|web|shop");
    put(*state, BUNDLE,
        "{'annotations':{'io.kubernetes.cri.container-type':'sandbox',"
        "'io.kubernetes.cri.sandbox-name':'db','io.kubernetes.cri.sandbox-namespace':'bank'}}");
    assert_labels(*state, IN_POD "/" ID, "|" ID "|POD|" POD "|db|bank");
}

static void docker_names_its_containers(void **state)
{
    put(*state, DOCKER_CONFIG,
        "{'Config':{'Labels':{'io.kubernetes.container.name':'app',"
        "'io.kubernetes.pod.name':'web'}},'Name':'/k8s_app'}");
    assert_labels(*state, "/docker/" ID, "|" ID "|k8s_app|||");
    assert_labels(*state, IN_POD "/docker-" ID ".scope", "|" ID "|app|" POD "|web|");
}

static void podman_names_a_user_s_containers(void **state)
{
    const struct fake_root *root = *state;
    static const char list[] = "home/a/.local/share/containers/storage/overlay-containers/"
                               "volatile-containers.json";
    uid_t user = geteuid() ? geteuid() : 1000;
    g_autofree char *passwd = g_strdup_printf("a:x:%u:1::/home/a:/bin/sh\n", user);
    put(root, "etc/passwd", passwd);
    put(root, list,
        "[{'id':'" OTHER "','names':['db'],'metadata':'{\\'pod\\':\\'" ID "\\'}'},"
        "{'id':'" ID "','names':['web'],'flags':{}}]");
    assert_return_code(fchownat(root->fd, list, user, -1, 0), 0);
    g_autofree char *path =
        g_strdup_printf("/user@%u.service/user.slice/libpod-" ID ".scope", user);
    g_autofree char *expected = g_strdup_printf("user@%u.service|" ID "|web|||", user);
    assert_labels(root, path, expected);
    assert_labels(root, "/machine.slice/libpod-" ID ".scope", "|" ID "||||");
}

static void broken_files_cost_only_the_name(void **state)
{
    const struct fake_root *root = *state;
    static const char *const texts[] = {"", "{'Name':'/we", "[]", "7", "{'Name':null,'Config':1}"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        put(root, DOCKER_CONFIG, texts[i]);
        put(root, BUNDLE, texts[i]);
        assert_labels(root, IN_POD "/" ID, "|" ID "||" POD "||");
    }
    assert_return_code(unlinkat(root->fd, DOCKER_CONFIG, 0), 0);
    assert_return_code(mkfifoat(root->fd, DOCKER_CONFIG, 0600), 0);
    assert_labels(root, "/docker/" ID, "|" ID "||||");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FAKE_ROOT(paths_give_units_and_ids),
        IN_FAKE_ROOT(the_kubelet_s_logs_name_pods_and_containers),
        IN_FAKE_ROOT(bundles_name_them_too),
        IN_FAKE_ROOT(docker_names_its_containers),
        IN_FAKE_ROOT(podman_names_a_user_s_containers),
        IN_FAKE_ROOT(broken_files_cost_only_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
