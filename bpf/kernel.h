/* The kernel's types, cut down to the members in use. libbpf finds their offsets on loading. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "compiler.h"

/*
 * Under lockdown, the verifier refuses a program that can reach one of these two helpers. What they
 * would read, for BPF_CORE_READ() too, is then zeros.
 */
const volatile bool kernel_is_readable = true;
#define bpf_probe_read_kernel(to, size, from)                   \
    (kernel_is_readable ? bpf_probe_read_kernel(to, size, from) \
                        : (__builtin_memset(to, 0, size), -1))
#define bpf_probe_read_kernel_str(to, size, from) \
    (kernel_is_readable ? bpf_probe_read_kernel_str(to, size, from) : -1)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
    int nr;
    void *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct kernfs_node {
    const char *name;
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
    int id;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
    struct cgroup *dfl_cgrp;
};

struct cgroup_namespace {
    struct css_set *root_cset;
};

struct ns_common {
    unsigned inum;
};

struct mnt_namespace {
    struct ns_common ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
    struct cgroup_namespace *cgroup_ns;
};

struct mm_struct {
    unsigned long start_code, start_stack, exec_vm;
};

struct inode {
    long long i_size;
};

struct file {
    struct inode *f_inode;
};

struct fdtable {
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct cfs_bandwidth {
    __s64 period;
    __u64 quota;
};

struct task_group {
    struct cgroup_subsys_state css;
    struct task_group *parent;
    struct cfs_bandwidth cfs_bandwidth;
};

struct cfs_rq {
    __u64 throttled_clock_pelt_time, throttled_clock_self_time;
};

struct sched_entity {
    struct cfs_rq *cfs_rq;
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct thread_info {
    __u32 cpu;
};

#include "arch_types.h"

struct task_struct {
    struct thread_info thread_info;
    unsigned __state;
    void *stack;
    unsigned flags;
    int on_cpu;
    int normal_prio;
    struct sched_entity se;
    struct task_group *sched_task_group;
    bool throttled;
    unsigned long nvcsw, nivcsw;
    const struct cred *real_cred;
    int pid;
    struct mm_struct *mm;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    int *clear_child_tid;
    __u64 start_time;
    __u64 self_exec_id;
    char comm[16];
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct css_set *cgroups;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

/* libbpf finds these values too. */
enum cpuhp_state {
    CPUHP_TEARDOWN_CPU,
    CPUHP_AP_PERF_ONLINE
};

enum cgroup_subsys_id {
    pids_cgrp_id
};

enum {
    TASK_RUNNING = 0,
    TASK_UNINTERRUPTIBLE = 0x2,
    TASK_DEAD = 0x80,
    TASK_WAKING = 0x200,
    TASK_NOLOAD = 0x400,

    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,
};
