#include "analysis/blocker.h"

#include <string.h>

/* Further out, a lock function is more likely to be running a callback than to be waiting. */
enum {
    USER_FRAMES_SEARCHED = 10
};

/* A rule applies if a function's name contains one of its parts. The first to apply decides. */
struct rule {
    enum blocker blocker;
    const char *const *parts;
};

#define RULE(blocker, ...)             \
    {                                  \
        blocker, (const char *const[]) \
        {                              \
            __VA_ARGS__, NULL          \
        }                              \
    }

static const struct rule uninterruptible_rules[] = {
    RULE(BLOCKER_CHILD, "vfork", "kernel_clone"),
    RULE(BLOCKER_DISK, "io_schedule", "fsync", "fdatasync", "sys_sync", "jbd2", "xlog_", "blk_",
         "submit_bio", "folio_wait", "writeback", "balance_dirty", "nfs_", "fuse_", "swap"),
    {0},
};

/* In the kernel, a lock's futex looks like any other. */
static const struct rule user_rules[] = {
    RULE(BLOCKER_LOCK, "pthread_mutex_lock", "pthread_mutex_timedlock", "pthread_mutex_clocklock",
         "pthread_mutex_cond_lock", "lll_lock_wait", "pthread_rwlock_", "lock_contended",
         "read_contended", "write_contended", "RawMutex::lock_slow", "Mutex::LockSlow",
         "ObjectMonitor::enter", "ObjectMonitor::EnterI", "take_gil", "LWLockAcquire", "ProcSleep",
         "perform_spin_delay"),
    RULE(BLOCKER_CHILD, "pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thread::join"),
    {0},
};

static const struct rule kernel_rules[] = {
    RULE(BLOCKER_KERNEL, "do_signal_stop", "ptrace_stop", "do_freezer_trap", "refrigerator"),
    RULE(BLOCKER_LOCK, "futex_lock_pi", "locks_lock_", "fcntl_setlk", "sys_flock"),
    RULE(BLOCKER_DISK, "fsync", "fuse_", "nfs_", "io_getevents"),
    RULE(BLOCKER_EVENTS, "epoll_", "ep_poll", "sys_poll", "sys_ppoll", "select", "accept",
         "sigtimedwait", "sigsuspend", "sys_pause", "signalfd", "io_cqring_wait", "inotify_read",
         "tty_read"),
    RULE(BLOCKER_OUTPUT, "pipe_write", "sendmsg", "sys_sendto", "sys_connect", "tty_write",
         "sys_write"),
    RULE(BLOCKER_SLEEP, "nanosleep", "timerfd_read"),
    RULE(BLOCKER_INPUT, "pipe_read", "recvmsg", "sys_recv", "sys_read", "vfs_read", "msgrcv",
         "mq_timedreceive"),
    RULE(BLOCKER_CHILD, "do_wait", "sys_wait"),
    RULE(BLOCKER_THREAD, "futex", "semtimedop"),
    RULE(BLOCKER_EVENTS, "kthread", "io_wq_worker", "io_sq_thread"),
    {0},
};

static enum blocker match(const struct rule *rules, char *const *functions, size_t limit,
                          enum blocker otherwise)
{
    for (const struct rule *rule = rules; rule->parts; rule++)
        for (size_t i = 0; i < limit && functions[i]; i++)
            for (const char *const *part = rule->parts; *part; part++)
                if (strstr(functions[i], *part))
                    return rule->blocker;
    return otherwise;
}

enum blocker blocker_of(char *const *kernel, char *const *user, bool uninterruptible)
{
    if (uninterruptible)
        return match(uninterruptible_rules, kernel, SIZE_MAX, BLOCKER_KERNEL);
    enum blocker blocker = match(kernel_rules, kernel, SIZE_MAX, BLOCKER_UNKNOWN);
    return blocker_is_involuntary(blocker) ? blocker
                                           : match(user_rules, user, USER_FRAMES_SEARCHED, blocker);
}

unsigned blocker_depth(char *const *user)
{
    unsigned depth = 0;
    for (unsigned i = 0; i < USER_FRAMES_SEARCHED && user[i]; i++)
        if (match(user_rules, &user[i], 1, BLOCKER_UNKNOWN) != BLOCKER_UNKNOWN)
            depth = i + 1;
    return depth;
}

const char *blocker_name(enum blocker blocker)
{
    static const char *const names[] = {
        [BLOCKER_LOCK] = "lock",     [BLOCKER_DISK] = "disk",       [BLOCKER_KERNEL] = "kernel",
        [BLOCKER_OUTPUT] = "output", [BLOCKER_INPUT] = "input",     [BLOCKER_THREAD] = "thread",
        [BLOCKER_SLEEP] = "sleep",   [BLOCKER_UNKNOWN] = "unknown", [BLOCKER_CHILD] = "child",
        [BLOCKER_EVENTS] = "events",
    };
    return names[blocker];
}
