/* What "profctl push" runs. It is a program apart because libcurl is slow to load. */
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/json_fields.h"
#include "base/order.h"
#include "base/wall_time.h"
#include "profctl/command.h"
#include "push/sender.h"
#include "store/file_names.h"

struct listing {
    GHashTable *seconds; /* int64_t by file name */
    int64_t forgettable_before;
};

static bool is_recording(const char *name, int64_t *second)
{
    struct window_name window;
    int kind, form;
    if (!file_name_parse(name, &window, &kind, &form))
        return false;
    *second = window.second;
    return kind == FILE_RECORDING && form == FORM_PLAIN;
}

static bool list_windows(const char *path, GHashTable *seconds, GError **error)
{
    if (access(path, R_OK | X_OK) < 0)
        return fail(error, errno, "cannot read %s: %s; %s", path, g_strerror(errno),
                    errno == EACCES ? "run as root, or join the group profd"
                                    : "set from to profd's dir");
    g_autoptr(GDir) directory = g_dir_open(path, 0, error);
    int64_t second;
    for (const char *name; directory && (name = g_dir_read_name(directory));)
        if (is_recording(name, &second))
            g_hash_table_insert(seconds, g_strdup(name), g_memdup2(&second, sizeof(second)));
    return directory;
}

/* A window that is gone may be copied back while it is young enough to be sent. */
static bool may_be_met_again(const char *name, void *context)
{
    const struct listing *listing = context;
    int64_t second;
    return g_hash_table_contains(listing->seconds, name) ||
           (is_recording(name, &second) && second >= listing->forgettable_before);
}

static int oldest_first(const void *left, const void *right, void *seconds)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    const int64_t *first = g_hash_table_lookup(seconds, a),
                  *second = g_hash_table_lookup(seconds, b);
    return order_of(*first, *second) ?: g_strcmp0(a, b);
}

static bool check_quiet_is_over(const struct journal *journal, int64_t now, GError **error)
{
    int64_t left = journal_quiet_until(journal) - now;
    return left <= 0 || left > 2 * (int64_t)LONGEST_QUIET_S /* the clock was set back */ ||
           fail(error, EAGAIN, "the server asked to be left alone for %" PRId64 " s more", left);
}

static bool send_all(struct sender *sender, GError **error)
{
    const int64_t longest_window_s = 3600, now = clock_ns(CLOCK_REALTIME) / NS_PER_S;
    g_autoptr(GHashTable) seconds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    struct listing listing = {seconds, now - (int64_t)(sender->settings->max_age_ns / NS_PER_S) -
                                           longest_window_s};
    if (!check_quiet_is_over(sender->journal, now, error) ||
        !list_windows(sender->settings->text[PUSH_FROM], seconds, error) ||
        !journal_prune(sender->journal, may_be_met_again, &listing, error))
        return false;

    g_autoptr(GPtrArray) due = g_ptr_array_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, seconds);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
        if (journal_get(sender->journal, name).next_sample != PROGRESS_DONE)
            g_ptr_array_add(due, name);
    g_ptr_array_sort_with_data(due, oldest_first, seconds);
    for (unsigned i = 0; i < due->len; i++)
        if (!sender_send(sender, due->pdata[i], error))
            return false;
    return true;
}

static void report(const struct sender *sender)
{
    if (sender->windows_too_old) {
        g_autofree char *since = format_time_local(sender->too_old.since_ns);
        g_autofree char *until = format_time_local(sender->too_old.until_ns);
        say("windows that are too old for the server are skipped: %" PRIu64 ", from %s to %s",
            sender->windows_too_old, since, until);
    }
    if (!sender->settings->json) {
        printf("Windows sent: %" PRIu64 " (parts: %" PRIu64 ")\n", sender->windows_sent,
               sender->parts_sent);
        return;
    }
    g_autoptr(json_object) counts = json_object_new_object();
    json_set_uint(counts, "windows_sent", sender->windows_sent);
    json_set_uint(counts, "parts_sent", sender->parts_sent);
    json_set_uint(counts, "windows_too_old", sender->windows_too_old);
    json_set_uint(counts, "windows_incomplete", sender->windows_incomplete);
    puts(json_line(counts));
}

static enum exit_code push(char **argv, GError **error)
{
    g_auto(push_settings_t) settings = {0};
    if (!push_settings_load(&settings, argv, error))
        return EXIT_USAGE;
    g_autoptr(pyroscope_t) server = pyroscope_new(&settings, error);
    if (!server)
        return EXIT_USAGE;
    g_autoptr(journal_t) journal = journal_open(settings.text[PUSH_STATE_DIR], error);
    if (!journal)
        return EXIT_FAILED;
    struct sender sender = sender_of(&settings, server, journal);
    bool finished = send_all(&sender, error);
    report(&sender);
    if (finished && sender.windows_incomplete)
        finished = fail(error, EIO, "windows that could not be sent whole: %" PRIu64,
                        sender.windows_incomplete);
    return finished ? EXIT_DONE : EXIT_FAILED;
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    return (int)finish_output(run_command("push", push, argv));
}
