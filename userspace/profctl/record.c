#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/error.h"
#include "profctl/output_file.h"
#include "profctl/query.h"
#include "profctl/record_named.h"
#include "profctl/record_summary.h"
#include "profctl/recorder.h"

/* As a shell gives them. */
enum {
    STATUS_NOT_RUNNABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

static sigset_t signals_awaited(void)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    return set;
}

static int await_exit(struct recorder *recorder, pid_t child)
{
    const sigset_t awaited = signals_awaited();
    for (int64_t poll_ns = 0;;) {
        int status;
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return WIFEXITED(status) ? WEXITSTATUS(status)
                                         : STATUS_SIGNALLED + WTERMSIG(status);
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        if (now_ns >= poll_ns) {
            recorder_poll(recorder);
            poll_ns = now_ns + RECORDER_POLL_MS * NS_PER_MS;
        }
        siginfo_t info;
        int number = sigtimedwait(&awaited, &info, &(struct timespec){0, poll_ns - now_ns});
        /* What comes from the terminal has reached the command already. */
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(child, number);
    }
}

/* Returns 0 or an errno value. Signals stay blocked here, so that none can cost the recording. */
static int spawn(char **command, pid_t *child)
{
    sigset_t awaited = signals_awaited(), before;
    sigprocmask(SIG_BLOCK, &awaited, &before);
    signal(SIGCHLD, SIG_DFL);
    /* Descendants whose parents exit come to this process, and so stay in the family. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &before);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int code = posix_spawnp(child, command[0], NULL, &attributes, command, environ);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static int record_command(char **command, const struct common_options *options, uint32_t hz,
                          const char *path, GError **error)
{
    g_autoptr(recorder_t) recorder = recorder_start(options->socket, hz, true, error);
    if (!recorder)
        return EXIT_FAILED;
    pid_t child;
    int code = spawn(command, &child);
    if (code) {
        fail(error, code, "cannot run %s: %s", command[0], g_strerror(code));
        return code == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
    }
    int status = await_exit(recorder, child), fd;
    g_autoptr(json_object) summary = recorder_finish(recorder, &fd, error);
    return summary && record_save(fd, summary, path, options->json, error) ? status : EXIT_FAILED;
}

enum action {
    ACTION_START,
    ACTION_STOP,
    ACTION_CANCEL,
    ACTION_RUN,
};

static bool choose_action(char **words, char **command, enum action *action, GError **error)
{
    static const char *const names[] = {"start", "stop", "cancel", NULL};
    unsigned count = words ? g_strv_length(words) : 0;
    *action = ACTION_RUN;
    if (command && *command && !count)
        return true;
    if (command || count != 2 || !*words[1] || !g_strv_contains(names, words[0]))
        return fail(error, EINVAL, "give -- COMMAND, or start NAME, stop NAME or cancel NAME");
    return parse_choice("the action", words[0], names, (int *)action, error);
}

static bool check_options(enum action action, const char *path, uint32_t hz, GError **error)
{
    bool saves = action == ACTION_RUN || action == ACTION_STOP;
    if (saves != (path != NULL))
        return fail(error, EINVAL,
                    saves ? "give -o FILE, to save the recording in" : "-o goes with stop");
    if (hz && action != ACTION_RUN && action != ACTION_START)
        return fail(error, EINVAL, "--hz goes with start");
    return !saves || output_file_refuse_terminal(path, error);
}

enum exit_code command_record(char **argv, GError **error)
{
    g_autofree char *path = NULL, *rate = NULL;
    g_auto(GStrv) words = NULL;
    const GOptionEntry entries[] = {
        OPTION_TEXT("output", 'o', &path, "Save the recording in this file", "FILE"),
        OPTION_TEXT("hz", 0, &rate, "Sample at this rate", "N"),
        OPTION_LIST(G_OPTION_REMAINING, 0, &words, NULL,
                    "-- COMMAND | start NAME | stop NAME | cancel NAME"),
        {0},
    };
    g_autoptr(GOptionContext) context = options_new(
        "Records a command and its descendants, or everything from start to stop, with every\n"
        "scheduler event. Read the file with --from. If profd is not running, it starts its own.",
        entries,
        "  profctl record -o build.rec --hz 999 -- make -j8\n"
        "  profctl record start trial; ./benchmark; profctl record stop trial -o trial.rec\n");
    char **command = NULL;
    for (char **word = argv; *word && !command; word++) {
        if (strcmp(*word, "--") == 0) {
            *word = NULL;
            command = word + 1;
        }
    }
    g_auto(common_options_t) options = {0};
    enum action action;
    uint32_t hz = 0;
    if (!parse_options(context, argv, &options, error) || !parse_hz(rate, &hz, error) ||
        !choose_action(words, command, &action, error) || !check_options(action, path, hz, error))
        return EXIT_USAGE;
    if (path && !output_file_check(path, error))
        return EXIT_FAILED;
    if (command)
        return record_command(command, &options, hz, path, error);
    bool done = action == ACTION_START  ? record_start(words[1], &options, hz, error)
                : action == ACTION_STOP ? record_stop(words[1], &options, path, error)
                                        : record_cancel(words[1], &options, error);
    return done ? EXIT_DONE : EXIT_FAILED;
}
