#include "resolve/sleeper_copy.h"

#include <bpf/bpf.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "resolve/python_sleeper.h"

static bool describe(int link_fd, struct sleeper *sleeper, struct sample_record *sample)
{
    auto_fd int fd = bpf_iter_create(link_fd);
    return read(fd, sleeper, sizeof(*sleeper)) == sizeof(*sleeper) &&
           (!sample || read(fd, sample, SLEEPER_SAMPLE_BYTES) == SLEEPER_SAMPLE_BYTES);
}

/* The read ends at the first page that is not mapped, which is where a stack does. */
static void copy_pages(struct sleeper_copy *taken, const struct sleeper *sleeper)
{
    struct iovec local[STACK_COPY_PAGES];
    struct iovec remote[STACK_COPY_PAGES];
    size_t count = MIN(sleeper->pages, STACK_COPY_PAGES);
    taken->pages = g_new(struct stack_page_record, count);
    for (size_t i = 0; i < count; i++) {
        struct stack_page_record *page = &taken->pages[i];
        page->address = sleeper->first_page + i * STACK_PAGE_BYTES;
        local[i] = (struct iovec){page->words, STACK_PAGE_BYTES};
        // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
        remote[i] = (struct iovec){(void *)page->address, STACK_PAGE_BYTES};
        taken->copy.pages[i] = page;
    }
    ssize_t bytes = process_vm_readv((pid_t)taken->sample.task.tid, local, count, remote, count, 0);
    taken->copy.page_count = bytes > 0 ? bytes / STACK_PAGE_BYTES : 0;
}

static void take(void *job)
{
    struct sleeper_copy *taken = job;
    struct sleeper before;
    struct sleeper after;
    if (!describe(taken->link_fd, &before, &taken->sample))
        return;
    taken->sample.stack = SAMPLE_PART_STACK;
    taken->registers.frame = before.frame;
    taken->copy.registers = &taken->registers;
    copy_pages(taken, &before);
    taken->copy.python = taken->python = python_sleeper_read(
        taken->sample.task.tid, before.thread_pointer, taken->hash_seed, taken->python_codes);
    taken->taken = describe(taken->link_fd, &after, NULL) && after.switches == before.switches;
}

void sleeper_copy_free(void *sleeper)
{
    struct sleeper_copy *taken = sleeper;
    close_fd(&taken->link_fd);
    g_free(taken->pages);
    g_free(taken->python);
    g_ptr_array_unref(taken->python_codes);
    g_free(taken);
}

struct sleeper_copy *sleeper_copy_take(const struct programs *programs, struct errands *errands,
                                       uint32_t tid)
{
    union bpf_iter_link_info only = {.task.tid = tid};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &only, .iter_info_len = sizeof(only));
    struct sleeper_copy *taken = g_new0(struct sleeper_copy, 1);
    taken->hash_seed = programs->hash_seed;
    taken->python_codes = g_ptr_array_new_with_free_func(g_free);
    taken->link_fd = bpf_link_create(programs->sleeper_fd, 0, BPF_TRACE_ITER, &options);
    if (!errands_run(errands, take, taken, sleeper_copy_free))
        return NULL;
    if (taken->taken)
        return taken;
    sleeper_copy_free(taken);
    return NULL;
}
