#include "single_step.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/elf_image.h"
#include "unwind_step.h"
#include "unwind_subject.h"

struct mapping {
    uint64_t start, end, bias;
    const char *path;
    struct unwind_subject *file;
};

/* A frame's pc as the unwinder gives it, and where the program stands once it is back there. */
struct shadow {
    uint64_t pc, resume, sp;
};

struct tracee {
    pid_t pid;
    bool from_start;
    uint64_t first_sp;
    GArray *mappings;
    GHashTable *files;
    GArray *shadow;
    GHashTable *reported;
    uint64_t exclusively_loaded;
    uint64_t cached_page;
    uint8_t cache[4096];
};

static bool read_memory(const struct tracee *tracee, uint64_t address, void *to, size_t size)
{
    struct iovec local = {to, size};
    struct iovec remote = {(void *)address, size};
    return process_vm_readv(tracee->pid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static inline bool unwind_read(void *stack, __u64 address, __u64 *value)
{
    struct tracee *tracee = stack;
    uint64_t page = address - address % sizeof(tracee->cache);
    if (address % 8 || !page ||
        (page != tracee->cached_page &&
         !read_memory(tracee, page, tracee->cache, sizeof(tracee->cache))))
        return false;
    tracee->cached_page = page;
    memcpy(value, tracee->cache + (address - page), 8);
    return true;
}

static void add_mapping(struct tracee *tracee, const char *line)
{
    char *rest;
    struct mapping mapping = {.start = strtoull(line, &rest, 16)};
    mapping.end = strtoull(rest + 1, &rest, 16);
    uint64_t offset = strtoull(rest + 5, NULL, 16);
    const char *path = strstr(line, "[vdso]") ? "[vdso]" : strchr(line, '/');
    if (rest[3] != 'x' || !path)
        return;
    mapping.path = g_intern_string(path);
    mapping.file = g_hash_table_lookup(tracee->files, mapping.path);
    if (!mapping.file && *path == '/') {
        mapping.file = unwind_subject_open(path);
    } else if (!mapping.file) {
        size_t size = mapping.end - mapping.start;
        void *image = g_malloc(size);
        g_assert_true(read_memory(tracee, mapping.start, image, size));
        mapping.file = unwind_subject_new(g_bytes_new_take(image, size));
    }
    g_hash_table_steal(tracee->files, mapping.path);
    g_hash_table_insert(tracee->files, (void *)mapping.path, mapping.file);
    GElf_Phdr segment;
    for (int i = 0; elf_image_next_segment(mapping.file->elf, PT_LOAD, &i, &segment);)
        if (segment.p_flags & PF_X)
            mapping.bias = mapping.start - offset + segment.p_offset - segment.p_vaddr;
    g_array_append_val(tracee->mappings, mapping);
}

static const struct mapping *known_mapping(const struct tracee *tracee, uint64_t address)
{
    for (guint i = 0; i < tracee->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(tracee->mappings, struct mapping, i);
        if (address >= mapping->start && address < mapping->end)
            return mapping;
    }
    return NULL;
}

static const struct mapping *mapping_of(struct tracee *tracee, uint64_t address)
{
    if (!known_mapping(tracee, address)) {
        g_autofree char *path = g_strdup_printf("/proc/%d/maps", tracee->pid);
        g_autofree char *text = unwind_subject_contents(path, NULL);
        g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
        g_array_set_size(tracee->mappings, 0);
        for (char **line = lines; *line; line++)
            add_mapping(tracee, *line);
    }
    return known_mapping(tracee, address);
}

static const char *go_name(const struct mapping *mapping, uint64_t pc)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct source_frame));
    uint64_t start;
    bool named =
        mapping->file->go && pclntab_name(mapping->file->go, pc - mapping->bias, &start, frames);
    return named ? g_array_index(frames, struct source_frame, 0).function : "";
}

static void report(struct tracee *tracee, const char *verdict, uint64_t pc, GString *places)
{
    const struct mapping *mapping = mapping_of(tracee, pc);
    if (g_hash_table_add(tracee->reported, (void *)pc) && mapping)
        g_string_append_printf(places, "%s at %s %#lx %s\n", verdict, mapping->path,
                               pc - mapping->bias, go_name(mapping, pc));
}

static struct unwind_frame registers_of(pid_t pid)
{
    struct user_regs_struct r;
    ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &(struct iovec){&r, sizeof(r)});
#if ARCH_ARM64
    struct unwind_frame frame = {r.pc, {[ARCH_SP] = r.sp}, UINT32_MAX};
    memcpy(frame.reg, r.regs, sizeof(r.regs));
    return frame;
#else
    return (struct unwind_frame){r.rip,
                                 {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                                  r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                                 UINT16_MAX};
#endif
}

static void check(struct tracee *tracee, struct unwind_frame frame, struct step_counts *counts,
                  GString *places)
{
    enum unwind_end end = UNWIND_GOES_ON;
    int left = (int)tracee->shadow->len;
    bool wrong = false;
    uint64_t pc = 0;
    while (end == UNWIND_GOES_ON && !wrong) {
        pc = frame.pc;
        const struct mapping *mapping = mapping_of(tracee, pc);
        g_assert_nonnull(mapping);
        struct unwind_rule rule = unwind_subject_rule(mapping->file, pc - mapping->bias);
        end = unwind_step(&frame, &rule, tracee);
        if (end == UNWIND_WHOLE)
            /*
             * mcall parks the goroutine, whose frames are still in the shadow. On arm64, musl
             * starts with a null link register and no frame.
             */
            wrong = (left > 0 && !g_str_equal(go_name(mapping, pc), "runtime.mcall")) ||
                    (rule.kind != UNWIND_OUTERMOST && !ARCH_ARM64);
        else if (end == UNWIND_GOES_ON && --left >= 0)
            wrong = frame.pc != g_array_index(tracee->shadow, struct shadow, left).pc;
        else if (end == UNWIND_GOES_ON)
            wrong = tracee->from_start || !mapping_of(tracee, frame.pc);
    }
    counts->wrong += wrong;
    counts->whole += !wrong && end == UNWIND_WHOLE;
    counts->cut += !wrong && end != UNWIND_WHOLE;
    if (wrong || end != UNWIND_WHOLE)
        report(tracee, wrong ? "wrong" : "cut", pc, places);
}

static void push(struct tracee *tracee, uint64_t pc, uint64_t resume, uint64_t sp)
{
    g_array_append_vals(tracee->shadow, &(struct shadow){pc, resume, sp}, 1);
}

/* Tells calls and returns by their effect alone, so as to share nothing with the rules. */
static void follow(struct tracee *tracee, const struct unwind_frame *before,
                   const struct unwind_frame *after, bool signalled)
{
    uint64_t sp = after->reg[ARCH_SP];
    /* musl's dynamic linker jumps to the program from under its own frames. */
    if (!tracee->first_sp)
        tracee->first_sp = sp;
    if (tracee->from_start && sp >= tracee->first_sp)
        g_array_set_size(tracee->shadow, 0);
#if ARCH_ARM64
    __u64 back = after->reg[ARCH_RETURN_COLUMN];
    bool called = back == before->pc + 4 && after->pc != back;
#else
    __u64 back = 0;
    unwind_read(tracee, sp, &back);
    bool called = sp == before->reg[ARCH_SP] - 8 && back - before->pc - 2 < 14;
#endif
    if (signalled)
        push(tracee, before->pc, before->pc, before->reg[ARCH_SP]);
    if (signalled || called) {
        push(tracee, back - 1, back, sp + ARCH_CALL_BYTES);
        return;
    }
    for (guint i = tracee->shadow->len; i--;) {
        struct shadow frame = g_array_index(tracee->shadow, struct shadow, i);
        if (frame.resume == after->pc && frame.sp == sp)
            g_array_set_size(tracee->shadow, i);
    }
}

/* The signal that stopped it, or 0 once it has exited. */
static int resume(pid_t pid, enum __ptrace_request how, long signal)
{
    int status;
    g_assert_cmpint(ptrace(how, pid, NULL, signal), ==, 0);
    g_assert_cmpint(waitpid(pid, &status, 0), ==, pid);
    g_assert_true(WIFSTOPPED(status) || status == 0);
    return WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
}

#if ARCH_ARM64
/*
 * A stop after an exclusive load fails its store, for ever, so that store is done here. It is
 * atomic if nothing else runs meanwhile. Returns whether the next instruction was one.
 */
static bool store_exclusive(struct tracee *tracee)
{
    struct user_regs_struct r;
    struct iovec registers = {&r, sizeof(r)};
    uint32_t word = 0;
    ptrace(PTRACE_GETREGSET, tracee->pid, (long)NT_PRSTATUS, &registers);
    if (!read_memory(tracee, r.pc, &word, sizeof(word)) || (word & 0x3fa00000) != 0x08000000)
        return false;
    uint32_t source = word & 31, base = word >> 5 & 31, status = word >> 16 & 31;
    uint64_t address = base == ARCH_SP ? r.sp : r.regs[base];
    size_t size = 1 << (word >> 30);
    uint64_t value = 0;
    g_assert_true(read_memory(tracee, address, &value, size));
    if (word >> 22 & 1) {
        tracee->exclusively_loaded = value;
        return false;
    }
    bool fails = value != tracee->exclusively_loaded;
    value = source == 31 ? 0 : r.regs[source];
    if (!fails)
        process_vm_writev(tracee->pid, &(struct iovec){&value, size}, 1,
                          &(struct iovec){(void *)address, size}, 1, 0);
    r.regs[status] = fails;
    r.pc += sizeof(word);
    return ptrace(PTRACE_SETREGSET, tracee->pid, (long)NT_PRSTATUS, &registers) == 0;
}
#endif

static int step(struct tracee *tracee, long signal)
{
#if ARCH_ARM64
    if (!signal && store_exclusive(tracee))
        return SIGTRAP;
#endif
    return resume(tracee->pid, PTRACE_SINGLESTEP, signal);
}

static pid_t start(char *const argv[], bool to_mark)
{
    pid_t pid = fork();
    if (!pid) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execvpe(argv[0], argv, (char *[]){"GODEBUG=asyncpreemptoff=1", NULL});
        _exit(127);
    }
    int status;
    g_assert_true(waitpid(pid, &status, 0) == pid && WIFSTOPPED(status));
    ptrace(PTRACE_SETOPTIONS, pid, NULL, (long)PTRACE_O_EXITKILL);
    for (int signal = 0; to_mark && signal != SIGUSR2;)
        signal = resume(pid, PTRACE_CONT, signal);
    return pid;
}

struct step_counts single_step(char *const argv[], bool between_marks, GString *places)
{
    g_autoptr(GArray) mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_autoptr(GArray) shadow = g_array_new(FALSE, FALSE, sizeof(struct shadow));
    g_autoptr(GHashTable) files =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)unwind_subject_free);
    g_autoptr(GHashTable) reported = g_hash_table_new(NULL, NULL);
    struct tracee tracee = {.pid = start(argv, between_marks),
                            .from_start = !between_marks,
                            .mappings = mappings,
                            .files = files,
                            .shadow = shadow,
                            .reported = reported};
    struct step_counts counts = {0};
    struct unwind_frame before = {0};
    bool signalled = false;
    int stop = SIGTRAP;
    while (stop && stop != SIGUSR2) {
        struct unwind_frame now = registers_of(tracee.pid);
        tracee.cached_page = 0;
        follow(&tracee, &before, &now, signalled);
        check(&tracee, now, &counts, places);
        before = now;
        signalled = stop == SIGUSR1;
        stop = step(&tracee, signalled ? SIGUSR1 : 0);
    }
    while (stop)
        stop = resume(tracee.pid, PTRACE_CONT, 0);
    return counts;
}
