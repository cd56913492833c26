#include "daemon.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "confinement.h"

static struct store_settings store_settings_of(const struct config *config)
{
    return (struct store_settings){config->retain_bytes, config->retain_ns, config->compress};
}

static int on_reload(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
    (void)source;
    (void)signal;
    struct daemon *daemon = context;
    g_autoptr(GError) error = NULL;
    enum config_action action;
    g_autoptr(config_t) fresh = config_load(daemon->argv, &action, &error);
    if (!fresh) {
        (void)fprintf(stderr, "profd: not reloaded, and running as before: %s\n", error->message);
        return 0;
    }
    g_autofree char *need_restart = config_reload(daemon->config, fresh);
    struct store_settings settings = store_settings_of(daemon->config);
    store_configure(daemon->store, &settings);
    capture_reconfigure(daemon->capture);
    jvm_maps_allow_all(resolver_jvm_maps(daemon->resolver), daemon->config->jvm_attach);
    (void)fprintf(stderr, "profd: reloaded%s%s\n",
                  need_restart ? "; these need a restart to change: " : "",
                  need_restart ? need_restart : "");
    return 0;
}

static int on_synced(sd_event_source *source, int fd, uint32_t events, void *context)
{
    (void)source;
    (void)fd;
    (void)events;
    struct daemon *daemon = context;
    control_server_synced(daemon->server, resolver_take_synced_ticket(daemon->resolver));
    return 0;
}

static uint64_t request_sync(void *daemon)
{
    return capture_request_sync(((struct daemon *)daemon)->capture);
}

static void allow_jvm_attach(void *daemon, pid_t pid, uint64_t duration_ns)
{
    jvm_maps_allow(resolver_jvm_maps(((struct daemon *)daemon)->resolver), pid,
                   clock_ns(CLOCK_MONOTONIC) + duration_ns);
}

static struct json_object *report_status(void *daemon)
{
    return daemon_status(daemon);
}

static bool set_extra_rate(void *daemon, uint32_t hz, GError **error)
{
    return extra_clock_set_rate(((struct daemon *)daemon)->extra_clock, hz, error);
}

/* Comes before any thread is started, since they inherit the blocked signals. */
static void prepare_process(const struct config *config)
{
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGTERM);
    sigaddset(&handled, SIGINT);
    sigaddset(&handled, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &handled, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    /* It needs little CPU, but needs it most when the host has none to spare. */
    enum {
        NICENESS = -10
    };
    if (getpriority(PRIO_PROCESS, 0) == 0)
        setpriority(PRIO_PROCESS, 0, NICENESS);

    descriptors_set_limit(config->descriptors);
    /* Fixing the threshold makes large tables go back to the kernel when they are freed. */
    enum {
        MMAP_THRESHOLD_BYTES = 256 * 1024
    };
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
}

static bool make_loop(struct daemon *daemon, GError **error)
{
    int result = sd_event_new(&daemon->loop);
    if (result >= 0)
        result = sd_event_add_signal(daemon->loop, NULL, SIGTERM, NULL, NULL);
    if (result >= 0)
        result = sd_event_add_signal(daemon->loop, NULL, SIGINT, NULL, NULL);
    if (result >= 0)
        result = sd_event_add_signal(daemon->loop, NULL, SIGHUP, on_reload, daemon);
    if (result >= 0)
        result = sd_event_add_io(daemon->loop, NULL, resolver_sync_fd(daemon->resolver), EPOLLIN,
                                 on_synced, daemon);
    if (result >= 0)
        result = sd_event_set_watchdog(daemon->loop, true);
    return result >= 0 ||
           fail(error, -result, "cannot set up the event loop: %s", g_strerror(-result));
}

static bool start(struct daemon *daemon, GError **error)
{
    const struct config *config = daemon->config;
    struct store_settings settings = store_settings_of(config);
    struct control_hooks hooks = {.request_sync = request_sync,
                                  .status = report_status,
                                  .set_extra_rate = set_extra_rate,
                                  .allow_jvm_attach = allow_jvm_attach,
                                  .context = daemon};
    if (!(daemon->programs = programs_load(config, error)))
        return false;
    /* What loading took must not pass for a shortage. */
    malloc_trim(0);
    hooks.flight = daemon->flight = flight_new(daemon->programs->budget.flight_bytes);
    daemon->extra_clock = extra_clock_new(daemon->programs);
    hooks.probe_fds = daemon->programs->probe_fds;
    return (daemon->store = store_open(config->dir, &settings, error)) &&
           (daemon->resolver =
                resolver_new(daemon->programs, metrics_file_ledger(daemon->metrics), daemon->store,
                             daemon->flight, config->stack_map_entries, error)) &&
           make_loop(daemon, error) &&
           (daemon->server =
                control_server_new(daemon->loop, config->socket, daemon->store, &hooks, error)) &&
           programs_attach(daemon->programs, error) &&
           (daemon->governor = governor_new(config, daemon->programs, daemon->resolver)) &&
           (daemon->capture = capture_start(daemon->loop, daemon->programs, daemon->resolver,
                                            daemon->extra_clock, daemon->governor, config, error));
}

/* exit() would flush the streams of a thread that hangs in writing one, and hang too. */
static void exit_unflushed(int status, G_GNUC_UNUSED void *unused)
{
    _exit(status);
}

static void stop(struct daemon *daemon)
{
    capture_stop(g_steal_pointer(&daemon->capture));
    resolver_finish(daemon->resolver);
    metrics_file_finish(daemon->metrics);
    if (daemon->server)
        control_server_free(daemon->server);
    sd_event_unref(daemon->loop);
    governor_free(daemon->governor);
    resolver_free(daemon->resolver);
    metrics_file_free(daemon->metrics);
    if (!store_close(daemon->store))
        on_exit(exit_unflushed, NULL);
    flight_free(daemon->flight);
    extra_clock_free(daemon->extra_clock);
    programs_free(daemon->programs);
}

bool daemon_run(char *const *argv, struct config *config, GError **error)
{
    struct daemon daemon = {
        .argv = argv, .config = config, .started_ns = clock_ns(CLOCK_MONOTONIC)};
    confine_process();
    prepare_process(config);
    daemon.metrics = metrics_file_new(config);
    bool ran = start(&daemon, error) &&
               metrics_file_start(daemon.metrics, daemon.loop, report_status, &daemon, error);
    if (ran) {
        jvm_maps_allow_all(resolver_jvm_maps(daemon.resolver), config->jvm_attach);
        malloc_trim(0);
        (void)fprintf(stderr, "profd: sampling %u CPUs at %u Hz%s, into %s\n",
                      capture_cpus(daemon.capture), (unsigned)config->hz,
                      daemon.programs->sees_whole_host ? "" : " in this PID namespace only",
                      config->dir);
        for (unsigned i = 0; i < daemon.programs->limitations->len; i++)
            (void)fprintf(stderr, "profd: %s\n", (char *)daemon.programs->limitations->pdata[i]);
        sd_notify(false, "READY=1");
        int result = sd_event_loop(daemon.loop);
        sd_notify(false, "STOPPING=1");
        ran = result >= 0 || fail(error, -result, "the event loop failed: %s", g_strerror(-result));
    }
    stop(&daemon);
    return ran;
}
