#include "profctl/live.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"

/* A screen of its own, without a cursor, where long lines are cut off. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[?7h\033[?25h\033[?1049l"

enum {
    REFRESH_MS = 1000
};

static bool has_screen(void)
{
    return isatty(STDOUT_FILENO) && !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb");
}

void live_begin_page(void)
{
    fputs(has_screen() ? "\033[H\033[J" : "\n", stdout);
}

/* Returns whether to go on. keys is -1 if there is no keyboard. */
static bool await_refresh(int signals, int keys)
{
    struct pollfd sources[] = {{.fd = signals, .events = POLLIN}, {.fd = keys, .events = POLLIN}};
    poll(sources, G_N_ELEMENTS(sources), REFRESH_MS);
    struct signalfd_siginfo signal;
    if (sources[0].revents)
        return read(signals, &signal, sizeof(signal)) > 0 && signal.ssi_signo == SIGWINCH;
    char key = 0;
    return !sources[1].revents || (read(keys, &key, 1) > 0 && key != 'q');
}

bool live_run(live_show_fn *show, void *context, bool is_text, GError **error)
{
    sigset_t caught;
    sigemptyset(&caught);
    for (const int *signal = (const int[]){SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGWINCH, 0}; *signal;
         signal++)
        sigaddset(&caught, *signal);
    sigprocmask(SIG_BLOCK, &caught, NULL);
    auto_fd int signals = signalfd(-1, &caught, SFD_CLOEXEC);

    struct termios before;
    bool in_place = is_text && has_screen();
    bool has_keys = in_place && tcgetattr(STDIN_FILENO, &before) == 0;
    if (has_keys) {
        struct termios raw = before;
        raw.c_lflag &= ~(ICANON | ECHO);
        raw.c_cc[VSUSP] = _POSIX_VDISABLE;
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    setvbuf(stdout, NULL, _IOFBF, 0); /* a page at a time does not flicker */
    fputs(in_place ? ENTER_SCREEN : "", stdout);

    bool shown;
    do {
        struct winsize size = {0};
        if (in_place)
            ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        shown = show(context, size.ws_row ?: UINT_MAX, error);
    } while (shown && fflush(stdout) == 0 && await_refresh(signals, has_keys ? STDIN_FILENO : -1));

    fputs(in_place ? LEAVE_SCREEN : "", stdout);
    fflush(stdout);
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &before);
    return shown;
}
