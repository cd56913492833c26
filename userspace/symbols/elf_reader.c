#include "symbols/elf_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/error.h"
#include "base/fd.h"
#include "process/procfs.h"
#include "symbols/debug_search.h"
#include "symbols/elf_child.h"

enum {
    TIME_LIMIT_MS = 5000,
    /* The file, its debug file and its alt file, numbered by the operations that send them. */
    PARTS = ELF_ATTACH_ALT + 1,
};

struct elf_reader {
    struct elf_spawner *spawner;
    int time_limit_ms;
    struct elf_child *child;
    struct errands *errands;
    _Atomic pid_t child_pid;
    _Atomic uint64_t shared_bytes;
    uint64_t children_ended, restarts;
    bool skips_dwarf;
    uint64_t last_id;
    struct elf_request request;
    struct elf_reply reply;
    struct elf_description description; /* from the last part that was accepted */
};

struct part {
    int fd;
    off_t size;
    guint description_hash;
    bool accepted;
};

struct elf_file {
    struct elf_reader *reader;
    uint64_t id;
    struct part parts[PARTS];
    char *path;
    char *build_id;
    bool uses_dwarf, by_address, has_shift;
    uint64_t shift;
    struct python_build python;
    uint64_t sent_to; /* one more than children_ended, while its child has the file */
    char *remark;
    GError *failure;
};

enum result {
    DONE,
    NO_CHILD,
    FORGOTTEN,
    REFUSED,
    CHANGED,
    CRASHED,
    HUNG,
};

static const struct {
    int code;
    const char *text;
} causes[] = {
    [FORGOTTEN] = {ENOMEM, "does not fit in memory"},
    [REFUSED] = {ENOEXEC, "is not a readable ELF file"},
    [CHANGED] = {ESTALE, "was overwritten while in use"},
    [CRASHED] = {EIO, "crashed the sandboxed reader (damaged, or too large)"},
    [HUNG] = {ETIMEDOUT, "took too long to read"},
};

static const char *const remarks[ELF_REMARKS] = {
    [ELF_REMARK_SYMBOLS_TOO_LARGE] = "its symbol table is too large; raise `memory`",
    [ELF_REMARK_MINI_DEBUG_UNREADABLE] = "its .gnu_debugdata is damaged or too large",
    [ELF_REMARK_DWARF_NO_ROOM] =
        "no inlines or lines: no room to inflate its DWARF; raise `memory`",
    [ELF_REMARK_DWARF_TOO_LARGE] = "no inlines or lines: its DWARF is too large; raise `memory`",
    [ELF_REMARK_DWARF_UNREADABLE] = "no inlines or lines: libdw cannot read its DWARF",
    [ELF_REMARK_ALT_MISSING] = "no inlines or lines: install the file in its .gnu_debugaltlink",
};

struct elf_reader *elf_reader_new(uint64_t memory_bytes)
{
    struct elf_reader *reader = g_new0(struct elf_reader, 1);
    reader->spawner = elf_spawner_new(memory_bytes);
    reader->time_limit_ms = TIME_LIMIT_MS;
    reader->errands = errands_new(NS_PER_S);
    return reader;
}

void elf_reader_free(struct elf_reader *reader)
{
    if (!reader)
        return;
    elf_child_free(reader->child);
    elf_spawner_free(reader->spawner);
    errands_free(reader->errands);
    g_free(reader);
}

void elf_reader_set_time_limit(struct elf_reader *reader, int milliseconds)
{
    reader->time_limit_ms = milliseconds;
}

pid_t elf_reader_child(const struct elf_reader *reader)
{
    return reader->child_pid;
}

uint64_t elf_reader_shared_bytes(const struct elf_reader *reader)
{
    return reader->shared_bytes;
}

uint64_t elf_reader_restarts(const struct elf_reader *reader)
{
    return reader->restarts;
}

static bool start_child(struct elf_reader *reader, GError **error)
{
    if (!(reader->child = elf_child_new(reader->spawner, error)))
        return false;
    reader->shared_bytes = procfs_read_file_bytes(elf_child_pid(reader->child));
    reader->child_pid = elf_child_pid(reader->child);
    return true;
}

static void dismiss_child(struct elf_reader *reader)
{
    reader->child_pid = 0;
    g_clear_pointer(&reader->child, elf_child_free);
    reader->children_ended++;
}

void elf_reader_use_dwarf(struct elf_reader *reader, bool uses_dwarf)
{
    reader->skips_dwarf = !uses_dwarf;
    if (!uses_dwarf)
        dismiss_child(reader);
}

static enum result end_child(struct elf_reader *reader, enum result why)
{
    dismiss_child(reader);
    reader->restarts++;
    return why;
}

void elf_reader_lend(struct elf_reader *reader, uint64_t bytes)
{
    struct elf_request *request = &reader->request;
    bool recalls = reader->child && bytes < request->loan_bytes;
    request->loan_bytes = bytes;
    if (!recalls)
        return;
    /* Any request tells the child, and no file has this number. */
    request->operation = ELF_CLOSE;
    request->file = request->count = 0;
    if (elf_child_ask(reader->child, request, -1, reader->time_limit_ms, &reader->reply) !=
        ELF_ANSWERED)
        end_child(reader, CRASHED);
}

G_GNUC_PRINTF(2, 3) static void set_remark(struct elf_file *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(file->remark);
    file->remark = g_strdup_printf("%s: %s", file->path, text);
}

static enum result ask(struct elf_file *file, enum elf_operation operation, size_t count, int fd)
{
    struct elf_reader *reader = file->reader;
    reader->request.file = file->id;
    reader->request.operation = operation;
    reader->request.count = count;
    reader->request.by_address = file->by_address;
    reader->request.skip_dwarf = !file->uses_dwarf || reader->skips_dwarf;
    enum elf_outcome outcome =
        elf_child_ask(reader->child, &reader->request, fd, reader->time_limit_ms, &reader->reply);
    if (outcome != ELF_ANSWERED)
        return end_child(reader, outcome == ELF_HUNG ? HUNG : CRASHED);
    if (reader->reply.remark)
        set_remark(file, "%s", remarks[reader->reply.remark]);
    /* Sending the file again frees the sections that were inflated. */
    if (reader->reply.remark == ELF_REMARK_DWARF_TOO_LARGE) {
        file->uses_dwarf = false;
        file->sent_to = 0;
    }
    if (reader->reply.status == ELF_DONE)
        return DONE;
    return reader->reply.status == ELF_FORGOTTEN ? FORGOTTEN : REFUSED;
}

/* Asks no server, which might not answer. */
static int cached_status(int fd, struct stat *status)
{
    return fstatat(fd, "", status, AT_EMPTY_PATH | AT_STATX_DONT_SYNC);
}

static enum result send_part(struct elf_file *file, enum elf_operation operation)
{
    struct elf_reader *reader = file->reader;
    struct part *part = &file->parts[operation];
    struct stat status;
    if (cached_status(part->fd, &status) || !S_ISREG(status.st_mode))
        return REFUSED;
    if (part->accepted && status.st_size != part->size)
        return CHANGED;
    reader->request.skip_checksum = part->accepted;
    enum result result = ask(file, operation, 0, part->fd);
    if (result != DONE)
        return result;
    if (!elf_decode_description(reader->reply.data, reader->reply.size, &reader->description))
        return end_child(reader, CRASHED);

    g_autoptr(GBytes) bytes = g_bytes_new_static(reader->reply.data, reader->reply.size);
    if (part->accepted && g_bytes_hash(bytes) != part->description_hash)
        return CHANGED;
    *part = (struct part){part->fd, status.st_size, g_bytes_hash(bytes), true};
    return DONE;
}

static bool child_has(const struct elf_file *file)
{
    return file->sent_to == file->reader->children_ended + 1;
}

static enum result send_file(struct elf_file *file, GError **error)
{
    struct elf_reader *reader = file->reader;
    if (!reader->child && !start_child(reader, error))
        return NO_CHILD;
    enum result result = DONE;
    for (int part = 0; !child_has(file) && result == DONE && part < PARTS; part++)
        if (file->parts[part].accepted || part == ELF_OPEN)
            result = send_part(file, part);
    if (result == DONE)
        file->sent_to = reader->children_ended + 1;
    return result;
}

/* One exchange about a file that the child has, with its reply checked and used. */
typedef enum result step_fn(struct elf_file *file, void *context);

/*
 * A child may have shed the file, have been killed while idle, or have been spoilt by another file.
 * So only a second failure counts against this one. A hang is too costly to try again.
 */
static enum result attempt(struct elf_file *file, step_fn *step, void *context, GError **error)
{
    enum result result = FORGOTTEN;
    for (int crashes = 0, tries = 0; crashes < 2 && tries < 3; tries++) {
        result = send_file(file, error);
        if (result == DONE && step)
            result = step(file, context);
        if (result != FORGOTTEN && result != CRASHED)
            break;
        crashes += result == CRASHED;
        file->sent_to = 0;
    }
    return result;
}

static void drop_part(struct elf_file *file, struct part *part)
{
    errands_close(file->reader->errands, &part->fd);
    part->accepted = false;
}

/* Returns false if there is nothing left to do without. */
static bool give_up_extras(struct elf_file *file, enum result why, bool wants_names)
{
    if (wants_names && file->uses_dwarf && why >= CRASHED) {
        set_remark(file, "no inlines or lines: its DWARF %s", causes[why].text);
    } else if (file->parts[ELF_ATTACH_DEBUG].accepted || file->parts[ELF_ATTACH_ALT].accepted) {
        set_remark(file, "its debug file is ignored: it %s", causes[why].text);
        drop_part(file, &file->parts[ELF_ATTACH_DEBUG]);
    } else {
        return false;
    }
    drop_part(file, &file->parts[ELF_ATTACH_ALT]);
    file->uses_dwarf = false;
    file->sent_to = 0;
    return true;
}

static bool run(struct elf_file *file, step_fn *step, void *context, bool wants_names,
                GError **error)
{
    while (!file->failure) {
        enum result result = attempt(file, step, context, error);
        if (result == DONE || result == NO_CHILD)
            return result == DONE;
        if (!give_up_extras(file, result, wants_names))
            fail(&file->failure, causes[result].code, "%s %s; its code stays unnamed", file->path,
                 causes[result].text);
    }
    g_propagate_error(error, g_error_copy(file->failure));
    return false;
}

struct offer {
    struct elf_file *file;
    enum elf_operation part;
    char *path; /* of the last file that was accepted */
    struct elf_description description;
};

static enum result attach_step(struct elf_file *file, void *context)
{
    return send_part(file, ((const struct offer *)context)->part);
}

static bool offer_candidate(void *context, int fd, const char *path)
{
    struct offer *offer = context;
    struct elf_file *file = offer->file;
    struct stat own;
    struct stat candidate;
    if (cached_status(file->parts[ELF_OPEN].fd, &own) || cached_status(fd, &candidate) ||
        (own.st_dev == candidate.st_dev && own.st_ino == candidate.st_ino))
        return false;
    /* Anyone can copy a build id. */
    if (candidate.st_uid && candidate.st_uid != own.st_uid) {
        set_remark(file, "%s is ignored: it belongs neither to root nor to this file's owner",
                   path);
        return false;
    }
    file->parts[offer->part].fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (!descriptors_may_keep(file->parts[offer->part].fd)) {
        drop_part(file, &file->parts[offer->part]);
        set_remark(file, "%s cannot be kept open; raise `descriptors`", path);
        return false;
    }
    enum result result = attempt(file, attach_step, offer, NULL);
    if (result != DONE) {
        drop_part(file, &file->parts[offer->part]);
        if (result != NO_CHILD)
            set_remark(file, "%s is ignored: it %s", path,
                       result == REFUSED ? "is not from the same build" : causes[result].text);
        return false;
    }
    g_clear_pointer(&file->remark, g_free);
    g_free(offer->path);
    offer->path = g_strdup(path);
    offer->description = file->reader->description;
    return true;
}

static void find_debug_files(struct elf_file *file, int root_fd)
{
    struct offer offer = {file, ELF_ATTACH_DEBUG, g_strdup(file->path), file->reader->description};
    struct debug_search search = {root_fd, offer_candidate, &offer, file->reader->errands};
    if (!offer.description.has_dwarf)
        debug_search_file(&search, offer.path, &offer.description);
    file->uses_dwarf = offer.description.has_dwarf;
    offer.part = ELF_ATTACH_ALT;
    if (file->uses_dwarf && *offer.description.alt_link)
        debug_search_alt(&search, offer.path, &offer.description);
    g_free(offer.path);
}

static struct elf_file *open_file(struct elf_reader *reader, int fd, int root_fd, const char *path,
                                  bool by_address, GError **error)
{
    struct elf_file *file = g_new(struct elf_file, 1);
    *file = (struct elf_file){.reader = reader,
                              .id = ++reader->last_id,
                              .parts = {{.fd = fd}, {.fd = -1}, {.fd = -1}},
                              .path = g_strdup(path),
                              .by_address = by_address};
    if (!run(file, NULL, NULL, false, error)) {
        elf_file_close(file);
        return NULL;
    }
    file->build_id = build_id_text(&reader->description.build_id);
    file->has_shift = reader->description.has_shift;
    file->shift = reader->description.shift;
    file->python = reader->description.python;
    find_debug_files(file, root_fd);
    return file;
}

struct elf_file *elf_file_open(struct elf_reader *reader, int fd, int root_fd, const char *path,
                               GError **error)
{
    return open_file(reader, fd, root_fd, path, false, error);
}

struct elf_file *elf_file_open_by_address(struct elf_reader *reader, int fd, int root_fd,
                                          const char *path, GError **error)
{
    return open_file(reader, fd, root_fd, path, true, error);
}

bool elf_file_shift(const struct elf_file *file, uint64_t *shift)
{
    *shift = file->shift;
    return file->has_shift;
}

struct python_build elf_file_python(const struct elf_file *file)
{
    return file->python;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    if (file->reader->child)
        ask(file, ELF_CLOSE, 0, -1);
    for (size_t part = 0; part < PARTS; part++)
        drop_part(file, &file->parts[part]);
    g_clear_error(&file->failure);
    g_free(file->remark);
    g_free(file->build_id);
    g_free(file->path);
    g_free(file);
}

bool elf_file_status(const struct elf_file *file, struct stat *status)
{
    return cached_status(file->parts[ELF_OPEN].fd, status) == 0;
}

bool elf_file_is_linked_on(const struct elf_file *file, uint64_t mount)
{
    struct statx status;
    return statx(file->parts[ELF_OPEN].fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                 STATX_NLINK | STATX_MNT_ID, &status) == 0 &&
           status.stx_nlink && status.stx_mnt_id == mount;
}

const char *elf_file_build_id(const struct elf_file *file)
{
    return file->build_id;
}

const char *elf_file_remark(const struct elf_file *file)
{
    return file->remark;
}

/* About a list of offsets. It has one of the two functions. */
struct list_call {
    const uint64_t *offsets;
    size_t count;
    size_t done;
    elf_rules_fn *found_rules;
    elf_name_fn *found_name;
    void *context;
};

static enum result list_step(struct elf_file *file, void *context)
{
    struct elf_reader *reader = file->reader;
    struct list_call *call = context;
    size_t count = MIN(call->count - call->done, ELF_MAX_OFFSETS);
    memcpy(reader->request.offsets, call->offsets + call->done, count * sizeof(*call->offsets));
    enum result result = ask(file, call->found_name ? ELF_NAMES : ELF_RULES, count, -1);
    if (result != DONE)
        return result;
    const struct elf_reply *reply = &reader->reply;
    size_t answered = call->found_name
                          ? elf_decode_names(reply->data, reply->size, call->offsets, call->done,
                                             count, call->found_name, call->context)
                          : elf_decode_rules(reply->data, reply->size, call->done, count,
                                             call->found_rules, call->context);
    call->done += answered;
    return answered ? DONE : end_child(reader, CRASHED);
}

static bool run_list(struct elf_file *file, struct list_call call, GError **error)
{
    while (call.done < call.count)
        if (!run(file, list_step, &call, call.found_name != NULL, error))
            return false;
    return true;
}

bool elf_file_rules(struct elf_file *file, const uint64_t *offsets, size_t count,
                    elf_rules_fn *found, void *context, GError **error)
{
    return run_list(
        file, (struct list_call){offsets, count, .found_rules = found, .context = context}, error);
}

bool elf_file_names(struct elf_file *file, const uint64_t *offsets, size_t count,
                    elf_name_fn *found, void *context, GError **error)
{
    return run_list(
        file, (struct list_call){offsets, count, .found_name = found, .context = context}, error);
}
