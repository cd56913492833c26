#include "base/errand.h"

#include <unistd.h>

#include "base/clock.h"

/* With this many stuck, further errands are refused until one returns. */
enum {
    MOST_WORKERS = 32
};

struct errands {
    GThreadPool *pool;
    int64_t time_limit_us;
    uint64_t abandoned;
};

struct errand {
    GMutex lock;
    GCond finished;
    bool done, abandoned;
    void (*work)(void *job);
    void *job;
    GDestroyNotify discard;
};

static void errand_free(struct errand *errand)
{
    g_mutex_clear(&errand->lock);
    g_cond_clear(&errand->finished);
    g_free(errand);
}

static void carry_out(void *data, void *unused G_GNUC_UNUSED)
{
    struct errand *errand = data;
    errand->work(errand->job);
    g_mutex_lock(&errand->lock);
    errand->done = true;
    bool abandoned = errand->abandoned;
    g_cond_signal(&errand->finished);
    g_mutex_unlock(&errand->lock);
    if (abandoned) {
        errand->discard(errand->job);
        errand_free(errand);
    }
}

struct errands *errands_new(int64_t time_limit_ns)
{
    struct errands *errands = g_new0(struct errands, 1);
    errands->pool = g_thread_pool_new(carry_out, NULL, -1, false, NULL);
    errands->time_limit_us = time_limit_ns / NS_PER_US;
    return errands;
}

void errands_free(struct errands *errands)
{
    if (!errands)
        return;
    g_thread_pool_free(errands->pool, false, false);
    g_free(errands);
}

bool errands_run(struct errands *errands, void work(void *job), void *job, GDestroyNotify discard)
{
    if (g_thread_pool_get_num_threads(errands->pool) >= MOST_WORKERS) {
        errands->abandoned++;
        discard(job);
        return false;
    }
    struct errand *errand = g_new0(struct errand, 1);
    *errand = (struct errand){.work = work, .job = job, .discard = discard};
    g_mutex_init(&errand->lock);
    g_cond_init(&errand->finished);
    int64_t deadline_us = g_get_monotonic_time() + errands->time_limit_us;
    g_thread_pool_push(errands->pool, errand, NULL);

    g_mutex_lock(&errand->lock);
    while (!errand->done && g_cond_wait_until(&errand->finished, &errand->lock, deadline_us))
        continue;
    bool done = errand->done;
    errand->abandoned = !done;
    g_mutex_unlock(&errand->lock);
    if (done)
        errand_free(errand);
    errands->abandoned += !done;
    return done;
}

static void close_descriptor(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

static void keep(void *job G_GNUC_UNUSED)
{
}

void errands_close(struct errands *errands, int *fd)
{
    if (*fd >= 0)
        errands_run(errands, close_descriptor, GINT_TO_POINTER(g_steal_fd(fd)), keep);
}

uint64_t errands_abandoned(const struct errands *errands)
{
    return errands->abandoned;
}
