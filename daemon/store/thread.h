#pragma once

#include <glib.h>
#include <pthread.h>
#include <signal.h>

/* A thread that hangs for this long does not keep profd from stopping. */
#define THREAD_HOPELESS_US (10 * G_TIME_SPAN_SECOND)
#define THREAD_CHECK_US (500 * G_TIME_SPAN_MILLISECOND)

/* Signals are for the event loop, which may not have blocked them yet. */
static inline GThread *thread_start_without_signals(const char *name, GThreadFunc run, void *data)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    GThread *thread = g_thread_new(name, run, data);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return thread;
}
