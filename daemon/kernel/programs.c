#include "kernel/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <sys/uio.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/fd.h"
#include "kernel/cgroup_scope.h"
#include "kernel/limitations.h"
#include "kernel/requirements.h"
#include "kernel/user_reads.h"
#include "profd.skel.h"

#define SCHED_PROGRAMS(skeleton)                                                                 \
    {                                                                                            \
        (skeleton)->progs.on_switch, (skeleton)->progs.on_waking, (skeleton)->progs.on_new_task, \
            (skeleton)->progs.on_migration                                                       \
    }

static bool has_tracepoint(const struct btf *btf, const char *name)
{
    g_autofree char *type = g_strconcat("btf_trace_", name, NULL);
    return btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
}

static void choose_programs(struct profd_bpf *skeleton, const struct config *config)
{
    struct bpf_program *sched[] = SCHED_PROGRAMS(skeleton);
    for (size_t i = 0; i < G_N_ELEMENTS(sched); i++)
        bpf_program__set_autoload(sched[i], config->sched);
    bpf_program__set_autoload(skeleton->progs.on_rename, config->sched);
    bpf_program__set_autoload(skeleton->progs.on_cgroup_move, config->sched);
    bpf_program__set_autoload(skeleton->progs.take_census, config->sched);

    bpf_program__set_autoload(skeleton->progs.on_function_hit, config->probes && !config->sched);
    bpf_program__set_autoload(skeleton->progs.on_tracepoint_hit, config->probes && !config->sched);

    struct btf *btf = btf__load_vmlinux_btf();
    bool has_modules = btf && has_tracepoint(btf, "module_load");
    bpf_program__set_autoload(skeleton->progs.on_module_load, has_modules);
    bpf_program__set_autoload(skeleton->progs.on_module_free, has_modules);
    bpf_program__set_autoload(skeleton->progs.on_hotplug_step,
                              btf && has_tracepoint(btf, "cpuhp_exit"));

    bool offcpu = config->sched && config->offcpu;
    bpf_program__set_autoload(skeleton->progs.on_nudge, offcpu);
    bpf_program__set_autoload(skeleton->progs.describe_sleeper, offcpu);
    bpf_program__set_autoattach(skeleton->progs.describe_sleeper, false);
    btf__free(btf);
}

static void configure(struct programs *programs, const struct config *config)
{
    struct profd_bpf *skeleton = programs->skeleton;
    const struct budget *budget = &programs->budget;
    uint32_t cpus = programs->possible_cpus;
    skeleton->rodata->sample_ring_bytes = budget->sample_ring_bytes;
    skeleton->rodata->sched_ring_words = budget->sched_ring_words;
    skeleton->rodata->unwind_slot_mask = budget->unwind_lines - 1;
    /* Bit 55 would make it an address in the kernel. */
    skeleton->rodata->code_address_mask = arch_code_address((1ULL << 55) - 1);
    skeleton->rodata->trace_scheduler = config->sched;
    skeleton->rodata->kernel_is_readable = programs->reads_kernel;
    skeleton->rodata->own_pid = getpid();
    skeleton->rodata->started_ns = clock_ns(CLOCK_MONOTONIC);
    skeleton->rodata->in_scope_by_default = config->include_cgroups->len == 0;
    programs->hash_seed = (uint64_t)g_random_int() << 32 | g_random_int();
    skeleton->rodata->stack_hash_seed = programs->hash_seed;

    bpf_map__set_max_entries(skeleton->maps.samples, budget->sample_ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.sampler_counts, cpus);
    bpf_map__set_max_entries(skeleton->maps.sched_rings, cpus);
    bpf_map__set_max_entries(skeleton->maps.sched_words,
                             config->sched ? cpus * budget->sched_ring_words : 1);
    bpf_map__set_max_entries(skeleton->maps.unwind_lines, budget->unwind_lines);
    bpf_map__set_max_entries(skeleton->maps.code_tables, budget->code_tables);
    bpf_map__set_max_entries(skeleton->maps.cgroup_rules,
                             config->include_cgroups->len + config->exclude_cgroups->len + 1);
}

static void *share(struct programs *programs, const struct bpf_map *map)
{
    struct iovec area = {.iov_len = (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map)};
    area.iov_base = mmap(NULL, area.iov_len, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                         bpf_map__fd(map), 0);
    if (area.iov_base == MAP_FAILED)
        return NULL;
    g_array_append_val(programs->mappings, area);
    return area.iov_base;
}

static bool share_maps(struct programs *programs)
{
    const struct profd_bpf *skeleton = programs->skeleton;
    programs->python_sent = &skeleton->bss->python_sent;
    programs->sampler_fd = bpf_program__fd(skeleton->progs.on_tick);
    programs->extra_sampler_fd = bpf_program__fd(skeleton->progs.on_extra_tick);
    programs->probe_fds[0] = bpf_program__fd(skeleton->progs.on_function_hit);
    programs->probe_fds[1] = bpf_program__fd(skeleton->progs.on_tracepoint_hit);
    programs->sleeper_fd = bpf_program__fd(skeleton->progs.describe_sleeper);
    programs->sample_ring_fd = bpf_map__fd(skeleton->maps.samples);
    programs->stack_map_fd = bpf_map__fd(skeleton->maps.stack_map);
    programs->code_tables_fd = bpf_map__fd(skeleton->maps.code_tables);
    programs->cgroups_seen_fd = bpf_map__fd(skeleton->maps.cgroups_seen);
    return (programs->sampler_counts = share(programs, skeleton->maps.sampler_counts)) &&
           (programs->sched_rings = share(programs, skeleton->maps.sched_rings)) &&
           (programs->sched_words = share(programs, skeleton->maps.sched_words)) &&
           (programs->unwind_lines = share(programs, skeleton->maps.unwind_lines)) &&
           (programs->unwind_rules = share(programs, skeleton->maps.unwind_rules));
}

static bool add_cgroup_rules(const struct programs *programs, const GPtrArray *paths, bool in_scope)
{
    for (unsigned i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        struct cgroup_key key = {0};
        key.prefix_bits = 8 * g_snprintf(key.path, sizeof(key.path), "%s/", path[1] ? path : "");
        if (bpf_map__update_elem(programs->skeleton->maps.cgroup_rules, &key, sizeof(key),
                                 &in_scope, sizeof(in_scope), BPF_ANY))
            return false;
    }
    return true;
}

static bool run_once(const struct bpf_program *program, uint64_t argument)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &argument, .ctx_size_in = sizeof(argument));
    return bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0;
}

static bool can_apply_cgroup_rules(const struct programs *programs, const struct config *config,
                                   GError **error)
{
    if (programs->reads_kernel)
        return cgroup_scope_check(config, error);
    return config->include_cgroups->len + config->exclude_cgroups->len == 0 ||
           fail(error, EPERM,
                UNREADABLE_KERNEL ", so include-cgroup and exclude-cgroup cannot be applied");
}

static bool can_tell_pids(const struct programs *programs, GError **error)
{
    return programs->reads_kernel || programs->sees_whole_host ||
           fail(error, EPERM,
                UNREADABLE_KERNEL ", so profd cannot tell which tasks are in this PID namespace; "
                                  "run it in the host's");
}

struct programs *programs_load(const struct config *config, GError **error)
{
    if (!requirements_check(error))
        return NULL;
    g_autoptr(programs_t) programs = g_new0(struct programs, 1);
    programs->mappings = array_of(struct iovec);
    programs->reads_kernel = kernel_is_readable();
    programs->limitations = limitations_find(programs->reads_kernel);
    if (!can_apply_cgroup_rules(programs, config, error))
        return NULL;
    programs->possible_cpus = (uint32_t)MAX(libbpf_num_possible_cpus(), 1);
    programs->budget = budget_share_out(config->memory_bytes, programs->possible_cpus);
    if (programs->reads_kernel || user_reads_keep())
        programs->skeleton = profd_bpf__open();
    if (programs->skeleton) {
        choose_programs(programs->skeleton, config);
        configure(programs, config);
    }
    if (!programs->skeleton || profd_bpf__load(programs->skeleton) || !share_maps(programs) ||
        !add_cgroup_rules(programs, config->include_cgroups, true) ||
        !add_cgroup_rules(programs, config->exclude_cgroups, false) ||
        !run_once(programs->skeleton->progs.learn_scope, 0)) {
        fail(error, errno,
             "the kernel refused profd's BPF programs: %s; it takes Linux 6.1 or later, and "
             "profd --check-host has the details",
             g_strerror(errno));
        return NULL;
    }
    programs->sees_whole_host = programs->skeleton->data_settings->own_pid_level == 0;
    return can_tell_pids(programs, error) ? g_steal_pointer(&programs) : NULL;
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;
    array_each (struct iovec, area, programs->mappings)
        munmap(area->iov_base, area->iov_len);
    g_array_unref(programs->mappings);
    profd_bpf__destroy(programs->skeleton);
    nudges_free(programs->nudges);
    g_ptr_array_unref(programs->limitations);
    g_free(programs);
}

static void start_blocked_stacks(struct programs *programs)
{
    programs->nudges =
        nudges_new(bpf_map__fd(programs->skeleton->maps.nudges), programs->possible_cpus);
    g_autoptr(GError) error = NULL;
    for (uint32_t cpu = 0; cpu < programs->possible_cpus; cpu++) {
        if (nudges_renew(programs->nudges, cpu, &error))
            continue;
        g_ptr_array_add(programs->limitations, g_strdup(error->message));
        return;
    }
    programs->takes_blocked_stacks = programs->skeleton->data_settings->take_blocked_stacks = true;
}

bool programs_attach(struct programs *programs, GError **error)
{
    if (profd_bpf__attach(programs->skeleton))
        return fail(error, errno,
                    "cannot attach to the kernel's tracepoints: %s; see profd --check-host",
                    g_strerror(errno));
    /* Only now is a CPU that comes online noticed. */
    if (programs->sleeper_fd >= 0)
        start_blocked_stacks(programs);
    return true;
}

uint64_t programs_hotplugs(const struct programs *programs)
{
    return __atomic_load_n(&programs->skeleton->bss->hotplugs, __ATOMIC_ACQUIRE);
}

bool programs_renew_nudge(struct programs *programs, uint32_t cpu, GError **error)
{
    return !programs->takes_blocked_stacks || nudges_renew(programs->nudges, cpu, error);
}

void programs_set_period(struct programs *programs, uint32_t period_ns)
{
    programs->skeleton->bss->tick_period_ns = period_ns;
}

void programs_set_behind(struct programs *programs, bool behind)
{
    /* Every CPU reads this cache line, so it is written only when it changes. */
    if (programs->skeleton->bss->daemon_is_behind != behind)
        programs->skeleton->bss->daemon_is_behind = behind;
}

void programs_shed(struct programs *programs, bool blocked_stacks, uint32_t ticks_per_sample)
{
    programs->skeleton->data_settings->take_blocked_stacks =
        programs->takes_blocked_stacks && !blocked_stacks;
    programs->skeleton->data->ticks_per_sample = ticks_per_sample;
}

void programs_set_extra_period(struct programs *programs, uint32_t period_ns)
{
    programs->skeleton->bss->extra_tick_period_ns = period_ns;
}

bool programs_census_is_due(const struct programs *programs)
{
    return read_once(programs->skeleton->bss->census_is_due);
}

GArray *programs_take_census(const struct programs *programs)
{
    programs->skeleton->bss->census_is_due = false;
    auto_fd int fd = bpf_iter_create(bpf_link__fd(programs->skeleton->links.take_census));
    g_autoptr(GArray) entries = array_of(struct census_entry);
    for (struct census_entry some[256];;) {
        ssize_t size = read(fd, some, sizeof(some));
        if (size == 0)
            return g_steal_pointer(&entries);
        if (size < 0 && errno != EAGAIN)
            return NULL;
        if (size > 0)
            g_array_append_vals(entries, some, size / sizeof(*some));
    }
}

uint64_t programs_find_inode(const struct programs *programs, int fd)
{
    const struct profd_bpf *skeleton = programs->skeleton;
    return run_once(skeleton->progs.find_inode, fd) ? skeleton->bss->found_inode : 0;
}

uint64_t programs_skipped_events(const struct programs *programs)
{
    struct bpf_program *sched[] = SCHED_PROGRAMS(programs->skeleton);
    uint64_t skipped = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(sched); i++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);
        if (bpf_obj_get_info_by_fd(bpf_program__fd(sched[i]), &info, &size) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}

uint64_t bpf_map_bytes(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fdinfo/%d", fd);
    g_autofree char *text = NULL;
    const char *field =
        g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, "memlock:") : NULL;
    return field ? strtoull(field + strlen("memlock:"), NULL, 10) : 0;
}

int64_t programs_unmapped_bytes(const struct programs *programs)
{
    /* The sample ring is mapped twice over, and counts twice in the resident size. */
    int64_t bytes = -(int64_t)programs->budget.sample_ring_bytes;
    /* Recent kernels leave perf's rings out of it. */
    bytes += (int64_t)programs->budget.mapping_ring_bytes * get_nprocs();
    const struct bpf_map *map;
    bpf_object__for_each_map(map, programs->skeleton->obj)
    {
        if (!(bpf_map__map_flags(map) & BPF_F_MMAPABLE) && map != programs->skeleton->maps.samples)
            bytes += (int64_t)bpf_map_bytes(bpf_map__fd(map));
    }
    return bytes;
}

uint64_t programs_thread_bytes(const struct programs *programs)
{
    /* A thread's state, and the kernel's index of its storage, each take a slab of about 192. */
    enum {
        BYTES_PER_THREAD = 384
    };
    int64_t threads = 0;
    for (uint32_t cpu = 0; cpu < programs->possible_cpus; cpu++)
        threads += read_once(programs->sampler_counts[cpu].threads_with_state);
    return BYTES_PER_THREAD * MAX(threads, 0);
}
