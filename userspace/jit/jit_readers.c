#include "jit/jit_readers.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/errand.h"
#include "base/fd.h"

#define TIME_LIMIT_NS NS_PER_S
#define IDLE_NS (10 * NS_PER_S)

struct jit_readers {
    /* Their own, so that hung maps cannot use up the threads that open binaries. */
    struct errands *errands;
    uint64_t memory_bytes, held_bytes;
    GQueue holders;  /* the readers that may have tables */
    GSList *closing; /* freed, but their files are not closed yet */
};

struct jit_reader {
    struct jit_readers *readers;
    GList holder; /* its data is set while it is in the queue */
    uint64_t held_bytes, used_ns;
    /* While this is set, the rest belongs to an errand. */
    atomic_bool away;
    struct jit_names *names;
    bool may_hang;
    int root_fd, dump_fd, map_fd;
    uint64_t address;
    struct jit_moment moment;
    const char *name;
};

static void come_back(void *reader)
{
    ((struct jit_reader *)reader)->away = false;
}

static bool run_errand(struct jit_reader *reader, void work(void *reader))
{
    reader->away = true;
    bool done = errands_run(reader->readers->errands, work, reader, come_back);
    if (done)
        come_back(reader);
    return done;
}

static bool run_on_open_files(struct jit_reader *reader, void work(void *reader))
{
    if (reader->may_hang)
        return run_errand(reader, work);
    work(reader);
    return true;
}

static void close_files(void *data)
{
    struct jit_reader *reader = data;
    g_clear_pointer(&reader->names, jit_names_free);
    close_fd(&reader->root_fd);
    close_fd(&reader->dump_fd);
}

static void finish_closing(struct jit_readers *readers)
{
    for (GSList *link = readers->closing, *next; link; link = next) {
        struct jit_reader *reader = link->data;
        next = link->next;
        if (!reader->away && run_on_open_files(reader, close_files)) {
            readers->closing = g_slist_delete_link(readers->closing, link);
            g_free(reader);
        }
    }
}

struct jit_readers *jit_readers_new(uint64_t memory_bytes)
{
    struct jit_readers *readers = g_new0(struct jit_readers, 1);
    readers->errands = errands_new(TIME_LIMIT_NS);
    readers->memory_bytes = memory_bytes;
    return readers;
}

void jit_readers_free(struct jit_readers *readers)
{
    if (!readers)
        return;
    finish_closing(readers);
    g_slist_free(readers->closing);
    errands_free(readers->errands);
    g_free(readers);
}

void jit_readers_set_memory(struct jit_readers *readers, uint64_t memory_bytes)
{
    readers->memory_bytes = memory_bytes;
}

uint64_t jit_readers_bytes(const struct jit_readers *readers)
{
    return readers->held_bytes;
}

uint64_t jit_readers_timeouts(const struct jit_readers *readers)
{
    return errands_abandoned(readers->errands);
}

struct jit_reader *jit_reader_new(struct jit_readers *readers, const struct jit_owner *owner)
{
    struct jit_reader *reader = g_new0(struct jit_reader, 1);
    reader->readers = readers;
    reader->names = jit_names_new(owner, readers->memory_bytes / 2);
    reader->root_fd = reader->dump_fd = -1;
    return reader;
}

static void stop_holding(struct jit_reader *reader)
{
    reader->readers->held_bytes -= reader->held_bytes;
    reader->held_bytes = 0;
    if (g_steal_pointer(&reader->holder.data))
        g_queue_unlink(&reader->readers->holders, &reader->holder);
}

void jit_reader_free(struct jit_reader *reader)
{
    if (!reader)
        return;
    stop_holding(reader);
    reader->readers->closing = g_slist_prepend(reader->readers->closing, reader);
    finish_closing(reader->readers);
}

/* Less than an even part of the whole, so that shedding frees enough to last. */
static uint64_t fair_bytes(const struct jit_readers *readers)
{
    return readers->memory_bytes / 4 * 3 / readers->holders.length;
}

/* Each may have its fair part, and what the others leave unused. */
static void allot(struct jit_reader *reader)
{
    struct jit_readers *readers = reader->readers;
    if (!reader->holder.data) {
        reader->holder.data = reader;
        g_queue_push_tail_link(&readers->holders, &reader->holder);
    }
    uint64_t room = readers->memory_bytes / 4 * 3;
    room -= MIN(room, readers->held_bytes - reader->held_bytes);
    jit_names_set_memory(reader->names,
                         MIN(MAX(room, fair_bytes(readers)), readers->memory_bytes / 2));
}

/* Only the tables of others go, since the caller still needs the name that it was given. */
static void account(struct jit_reader *reader)
{
    struct jit_readers *readers = reader->readers;
    readers->held_bytes -= reader->held_bytes;
    reader->held_bytes = jit_names_report(reader->names).memory_bytes;
    readers->held_bytes += reader->held_bytes;
    if (readers->held_bytes <= readers->memory_bytes)
        return;
    uint64_t fair = fair_bytes(readers);
    for (GList *link = readers->holders.head, *next; link; link = next) {
        struct jit_reader *other = link->data;
        next = link->next;
        if (other != reader && !other->away &&
            (other->held_bytes > fair || other->used_ns + IDLE_NS < reader->used_ns)) {
            jit_names_shed(other->names);
            stop_holding(other);
        }
    }
}

static bool may_hang(int fd)
{
    static const uint32_t local[] = {TMPFS_MAGIC,       EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,
                                     BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC};
    struct statfs filesystem = {0};
    if (fd < 0)
        return false;
    fstatfs(fd, &filesystem);
    for (size_t i = 0; i < G_N_ELEMENTS(local); i++)
        if ((uint32_t)filesystem.f_type == local[i])
            return false;
    return true;
}

static void refresh(void *data)
{
    struct jit_reader *reader = data;
    reader->may_hang |= may_hang(reader->dump_fd);
    if (reader->dump_fd >= 0)
        jit_names_add_dump(reader->names, g_steal_fd(&reader->dump_fd));
    reader->map_fd = jit_names_refresh(reader->names, reader->root_fd);
    reader->may_hang |= may_hang(reader->map_fd);
    close_fd(&reader->root_fd);
}

int jit_reader_refresh(struct jit_reader *reader, int root_fd, int dump_fd)
{
    auto_fd int spare_fd = dump_fd;
    if (reader->away)
        return -1;
    close_fd(&reader->root_fd);
    reader->root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    if (reader->dump_fd < 0)
        reader->dump_fd = g_steal_fd(&spare_fd);
    return run_errand(reader, refresh) ? reader->map_fd : -1;
}

static void find(void *data)
{
    struct jit_reader *reader = data;
    reader->name = jit_names_find(reader->names, reader->address, reader->moment);
}

const char *jit_reader_find(struct jit_reader *reader, uint64_t address, struct jit_moment moment)
{
    if (reader->away)
        return NULL;
    allot(reader);
    reader->address = address;
    reader->moment = moment;
    reader->used_ns = moment.monotonic_ns;
    if (!run_on_open_files(reader, find))
        return NULL;
    account(reader);
    return reader->name;
}

struct jit_report jit_reader_report(const struct jit_reader *reader)
{
    if (!reader->away)
        return jit_names_report(reader->names);
    return (struct jit_report){
        .problem = "generated code has no names: the filesystem of its /tmp or jitdump does not "
                   "answer"};
}
