/* Which tasks profd may see, and who they are: its PID namespace, narrowed by the cgroup rules. */
#pragma once

#include "sample_ring.h"

/* What events read is on a page of its own, apart from what CPUs write. */
#define READ_BY_EVERY_CPU SEC(".data.settings")

/* Set once, by learn_scope(). */
__u32 own_pid_level READ_BY_EVERY_CPU;
__u64 own_pid_namespace READ_BY_EVERY_CPU;
__u64 own_cgroup_root, own_v1_cgroup_root;

/* Whether a cgroup that no rule covers is in scope. */
const volatile bool in_scope_by_default = true;

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, struct cgroup_key);
    __type(value, bool);
} cgroup_rules SEC(".maps");

/* By id, whether a cgroup is in scope. If it is, the daemon has its path. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, bool);
} cgroups_seen SEC(".maps");

enum {
    CGROUP_MAX_DEPTH = 64
};

struct cgroup_walk {
    __u64 cgroup;
    __u64 depth, length;
    __u64 names[CGROUP_MAX_DEPTH];
    struct cgroup_record record;
};

/* Sampling and tracing run with interrupts off, and so share scratch space. The rest do not. */
enum scratch {
    SCRATCH_IRQS_OFF,
    SCRATCH_PROBE,
    SCRATCH_SLEEPER,
    SCRATCHES_THAT_WALK,
    SCRATCH_CENSUS = SCRATCHES_THAT_WALK,
    SCRATCHES,
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCHES);
    __type(key, __u32);
    __type(value, struct cgroup_walk);
} cgroup_walks SEC(".maps");

/* A copy, since the verifier follows no variable index. It holds only the two members we know. */
static __always_inline void read_number(const struct task_struct *task, __u32 level,
                                        struct upid *number)
{
    /* Narrow, because Linux 6.1 knows no bounds of such a product. */
    __u16 offset =
        bpf_core_field_offset(struct pid, numbers) + level * bpf_core_type_size(struct upid);
    bpf_probe_read_kernel(number, sizeof(*number), (const void *)task->thread_pid + offset);
}

/* A task's number in profd's namespace; 0 if it has none, or has been reaped. */
static __always_inline __u32 visible_tid(const struct task_struct *task)
{
    if (!own_pid_level)
        return task->pid;
    if (task->thread_pid->level < own_pid_level)
        return 0;
    struct upid number;
    read_number(task, own_pid_level, &number);
    return (__u64)number.ns == own_pid_namespace ? number.nr : 0;
}

/* Its number in its own namespace. */
static __always_inline __u32 innermost_tid(const struct task_struct *task)
{
    if (!task->thread_pid->level)
        return task->pid;
    struct upid number;
    read_number(task, task->thread_pid->level, &number);
    return number.nr;
}

/* Of cgroup v1's hierarchies, systemd and container runtimes all give their tasks a place here. */
static __always_inline const struct cgroup *pids_cgroup(const struct css_set *cgroups)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, pids_cgrp_id))
        return cgroups->dfl_cgrp;
    struct cgroup_subsys_state *const *states = cgroups->subsys;
    barrier_var(states);
    return states[bpf_core_enum_value(enum cgroup_subsys_id, pids_cgrp_id)]->cgroup;
}

/* Each hierarchy numbers its own cgroups. */
#define V1_CGROUP_ID (1ULL << 63)

static long climb_cgroup(__u32 round, struct cgroup_walk **context)
{
    (void)round;
    struct cgroup_walk *walk = *context;
    struct cgroup *cgroup = (struct cgroup *)walk->cgroup;
    struct cgroup *parent = BPF_CORE_READ(cgroup, self.parent, cgroup);
    if (!parent || walk->cgroup == own_cgroup_root || walk->cgroup == own_v1_cgroup_root)
        return 1;
    /* Of a path that is too deep the outer names stay, which are what the rules match. */
    walk->names[walk->depth++ % CGROUP_MAX_DEPTH] = (__u64)BPF_CORE_READ(cgroup, kn, name);
    walk->cgroup = (__u64)parent;
    return 0;
}

static long append_cgroup_name(__u32 round, struct cgroup_walk **context)
{
    (void)round;
    struct cgroup_walk *walk = *context;
    __u64 length = walk->length;
    if (!walk->depth || length >= CGROUP_PATH_BYTES - 1)
        return 1;
    char *end = walk->record.path + length;
    const void *name = (const void *)walk->names[--walk->depth % CGROUP_MAX_DEPTH];
    long size = bpf_probe_read_kernel_str(end, CGROUP_NAME_BYTES, name);
    if (size < 1 || size > CGROUP_NAME_BYTES)
        return 1;
    end[size - 1] = '/';
    end[size] = '\0';
    walk->length = length + size;
    return 0;
}

/* Rules are paths, not ids, so that they also cover a cgroup that is made, or made again, later. */
__noinline int judge_cgroup(__u64 cgroup, __u64 id, __u32 scratch)
{
    struct cgroup_walk *walk = bpf_map_lookup_elem(&cgroup_walks, &scratch);
    if (!walk)
        return false;
    struct cgroup_record *record = &walk->record;
    walk->cgroup = cgroup;
    walk->depth = 0;
    walk->length = 1;
    record->path[0] = '/';
    record->path[1] = '\0';
    bpf_loop(CGROUP_PATH_BYTES, climb_cgroup, &walk, 0);
    bpf_loop(CGROUP_MAX_DEPTH, append_cgroup_name, &walk, 0);

    record->header = record_header_now(RECORD_CGROUP);
    record->id = id;
    record->prefix_bits = CGROUP_KEY_BYTES * 8;
    const bool *rule = bpf_map_lookup_elem(&cgroup_rules, &record->prefix_bits);
    bool in_scope = rule ? *rule : in_scope_by_default;

    __u64 size = offsetof(struct cgroup_record, path) + walk->length + 1;
    barrier_var(size);
    if (!in_scope || !kernel_is_readable ||
        (size <= sizeof(*record) && sample_ring_send(record, size)))
        bpf_map_update_elem(&cgroups_seen, &id, &in_scope, BPF_ANY);
    return in_scope;
}

/* A global function takes no kernel pointer, and the verifier knows one until it is copied. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

/* False if the task is out of scope. */
static __always_inline bool describe_task(const struct task_struct *task, struct task_info *info,
                                          enum scratch scratch)
{
    info->tid = visible_tid(task);
    if (!info->tid && own_pid_level)
        return false;

    const struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    __u64 cgroup_id = cgroup->kn->id;
    /* With cgroup v1 alone, every task stays in the root of v2. */
    if (!cgroup->self.parent && pids_cgroup(task->cgroups)->self.parent) {
        cgroup = pids_cgroup(task->cgroups);
        cgroup_id = cgroup->kn->id | V1_CGROUP_ID;
    }
    const bool *seen = bpf_map_lookup_elem(&cgroups_seen, &cgroup_id);
    if (seen ? !*seen : !judge_cgroup(address_of(cgroup), cgroup_id, scratch))
        return false;

    const struct task_struct *leader = task->group_leader;
    info->start_ns = task->start_time;
    info->process_start_ns = leader->start_time;
    info->cgroup_id = cgroup_id;
    info->pid = leader == task ? info->tid : visible_tid(leader);
    info->parent_pid = visible_tid(leader->real_parent->group_leader);
    info->priority = task->normal_prio;
    info->cpu_group =
        bpf_core_field_exists(task->sched_task_group) ? task->sched_task_group->css.id : 0;
    info->unused = 0;
    __builtin_memcpy(info->name, task->comm, TASK_NAME_BYTES);
    __builtin_memcpy(info->process_name, leader->comm, TASK_NAME_BYTES);
    return true;
}

const volatile __u32 own_pid;

static __always_inline bool is_profds(const struct task_info *task)
{
    return task->pid == own_pid || task->parent_pid == own_pid;
}

/* The daemon runs this on itself before it attaches anything. */
SEC("raw_tp")
int learn_scope(void *context)
{
    (void)context;
    const struct task_struct *task = bpf_get_current_task_btf();
    own_pid_level = task->thread_pid->level;
    struct upid number;
    read_number(task, own_pid_level, &number);
    own_pid_namespace = (__u64)number.ns;
    const struct css_set *roots = task->nsproxy->cgroup_ns->root_cset;
    own_cgroup_root = (__u64)roots->dfl_cgrp;
    if (!roots->dfl_cgrp->self.parent)
        own_v1_cgroup_root = (__u64)pids_cgroup(roots);
    return 0;
}
