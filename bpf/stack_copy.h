/* Hands the rest of a stack to the daemon, which finishes the walk and teaches what it met. */
#pragma once

#include "arch_registers.h"
#include "sample_ring.h"
#include "stack_walk.h"

enum {
    /* An end farther away than this belongs to some other stack. */
    STACK_END_REACH = 16 << 20,
    STACK_COPY_PAGES_WITHOUT_END = 16,
};

struct stack_copy {
    const struct record_header *header;
    __u64 first_page;
};

static __always_inline __u64 first_page_to_copy(const struct walk *walk)
{
    return (walk->frame.reg[ARCH_SP] - ARCH_RED_ZONE) & ~(__u64)(STACK_PAGE_BYTES - 1);
}

static __always_inline __u32 pages_to_copy(const struct task_struct *task, __u64 first_page,
                                           __u64 main_stack_start)
{
    __u64 bytes = main_stack_start - first_page;
    if (bytes > STACK_END_REACH)
        bytes = arch_thread_pointer(task) - first_page;
    if (bytes > STACK_END_REACH)
        return STACK_COPY_PAGES_WITHOUT_END;
    __u64 pages = bytes / STACK_PAGE_BYTES + 1;
    return pages < STACK_COPY_PAGES ? pages : STACK_COPY_PAGES;
}

/* A page that was never touched cannot be read, and holds nothing: the copy goes on past it. */
static long copy_stack_page(__u32 index, struct stack_copy *copy)
{
    struct stack_page_record *page = bpf_ringbuf_reserve(&samples, sizeof(*page), 0);
    if (!page)
        return 1;
    page->header = *copy->header;
    page->header.kind = RECORD_STACK_PAGE;
    __u64 address = copy->first_page + (__u64)index * STACK_PAGE_BYTES;
    page->address = address;
    if (bpf_probe_read_user(page->words, STACK_PAGE_BYTES, (const void *)address))
        bpf_ringbuf_discard(page, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_submit(page, BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline bool send_stack_copy(const struct task_struct *task, struct walk *walk)
{
    struct stack_copy copy = {
        .header = &walk->sample.header,
        .first_page = first_page_to_copy(walk),
    };
    __u32 pages = pages_to_copy(task, copy.first_page, walk->sample.instance.stack_start);
    if (!sample_ring_has_spare(pages * sizeof(struct stack_page_record)))
        return false;

    struct registers_record *registers = bpf_ringbuf_reserve(&samples, sizeof(*registers), 0);
    if (!registers)
        return false;
    registers->header = *copy.header;
    registers->header.kind = RECORD_REGISTERS;
    registers->frame = walk->frame;
    bpf_probe_read_user(&registers->code, sizeof(registers->code), (const void *)walk->frame.pc);
    bpf_ringbuf_submit(registers, BPF_RB_NO_WAKEUP);
    bpf_loop(pages, copy_stack_page, &copy, 0);
    send_python_stack(&walk->python, copy.header);
    return true;
}
