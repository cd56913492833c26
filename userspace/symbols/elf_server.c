/* The sandboxed child's side of the protocol. */
#include <errno.h>
#include <fcntl.h>
#include <libelf.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "symbols/elf_cache.h"
#include "symbols/fd_passing.h"
#include "symbols/sandbox.h"

enum {
    IDLE_MS = 200,
    /* Resting costs page faults afterwards, so with memory to spare it waits out several batches.
     */
    IDLE_MS_ON_LOAN = 4000,
    /* Measuring costs as much as an answer that needs no DWARF. */
    PLAIN_ANSWERS_UNMEASURED = 16,
    /* Past either of these a reply ends early, and the parent asks for the rest. */
    REPLY_MS = 200,
    REPLY_BYTES = 64 << 10,
    /* The writable data of the program and its libraries. */
    STATIC_DATA_BYTES = 4 << 20,
};

_Static_assert(REPLY_BYTES + ELF_MAX_FRAMES * (2 * ELF_MAX_TEXT + 32) < ELF_MAX_REPLY,
               "the longest name fits after any reply that may go on");

_Static_assert(REPLY_BYTES + UNWIND_PAGE_BYTES * sizeof(struct unwind_row) < ELF_MAX_REPLY,
               "so do the most rows");

struct server {
    uint64_t memory_bytes;
    struct elf_cache *cache;
    struct elf_request request;
    struct elf_reply_header header;
    GByteArray *reply; /* starts with room for the header */
};

static bool receive_request(struct elf_request *request, int *fd)
{
    ssize_t size = receive_with_fd(ELF_CHILD_SOCKET, request, sizeof(*request), fd);
    if (size < (ssize_t)elf_request_size(0))
        return false;
    ssize_t rest = (ssize_t)elf_request_size(request->count) - size;
    return !rest || recv(ELF_CHILD_SOCKET, (char *)request + size, rest, MSG_WAITALL) == rest;
}

static bool send_reply(struct server *server)
{
    GByteArray *reply = server->reply;
    server->header.size = reply->len - sizeof(server->header);
    memcpy(reply->data, &server->header, sizeof(server->header));
    for (size_t sent = 0; sent < reply->len;) {
        ssize_t size = send(ELF_CHILD_SOCKET, reply->data + sent, reply->len - sent, MSG_NOSIGNAL);
        if (size < 0)
            return false;
        sent += size;
    }
    server->header = (struct elf_reply_header){0};
    g_byte_array_set_size(reply, sizeof(server->header));
    return true;
}

static void describe(struct server *server, const struct elf_description *description)
{
    if (description)
        g_byte_array_append(server->reply, (const guint8 *)description, sizeof(*description));
    else
        server->header.status = ELF_REFUSED;
}

static void answer_open(struct server *server, int fd)
{
    struct elf_object *object =
        elf_object_new(fd, server->memory_bytes, server->request.by_address);
    if (object)
        elf_cache_add(server->cache, server->request.file, object);
    describe(server, object ? elf_object_description(object) : NULL);
}

static void add_rules(struct server *server, struct elf_object *object, uint64_t offset)
{
    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(struct unwind_row));
    elf_object_rules(object, offset - offset % UNWIND_PAGE_BYTES, rows);
    g_byte_array_append(server->reply, (const guint8 *)rows->data,
                        rows->len * sizeof(struct unwind_row));
}

/* Returns whether it read DWARF. */
static bool add_name(struct server *server, struct elf_object *object, uint64_t offset)
{
    bool no_room = server->header.remark == ELF_REMARK_DWARF_NO_ROOM;
    bool wanted = !server->request.skip_dwarf && elf_object_wants_dwarf(object, offset);
    no_room |= wanted && !elf_cache_admit_dwarf(server->cache);
    elf_object_name(object, offset, wanted && !no_room, server->reply);
    server->header.remark = no_room ? ELF_REMARK_DWARF_NO_ROOM : elf_object_remark(object);
    return wanted && !no_room;
}

static void answer_list(struct server *server, struct elf_object *object)
{
    const struct elf_request *request = &server->request;
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + REPLY_MS * NS_PER_MS;
    for (uint32_t i = 0; i < request->count; i++) {
        bool may_have_grown = (i + 1) % PLAIN_ANSWERS_UNMEASURED == 0;
        if (request->operation == ELF_RULES)
            add_rules(server, object, request->offsets[i]);
        else
            may_have_grown |= add_name(server, object, request->offsets[i]);
        if (may_have_grown)
            elf_cache_enforce(server->cache);
        if (server->reply->len > REPLY_BYTES || clock_ns(CLOCK_MONOTONIC) > deadline)
            break;
    }
}

static void answer(struct server *server, int fd)
{
    const struct elf_request *request = &server->request;
    struct elf_object *object = elf_cache_use(server->cache, request->file);
    if (request->operation == ELF_OPEN)
        answer_open(server, fd);
    else if (request->operation == ELF_CLOSE)
        elf_cache_remove(server->cache, request->file);
    else if (!object)
        server->header.status = ELF_FORGOTTEN;
    else if (request->operation == ELF_ATTACH_DEBUG)
        describe(server, elf_object_attach_debug(object, fd, request->skip_checksum));
    else if (request->operation == ELF_ATTACH_ALT)
        describe(server, elf_object_attach_alt(object, fd));
    else
        answer_list(server, object);
}

static bool serve_one(struct server *server)
{
    int idle_ms = server->request.loan_bytes ? IDLE_MS_ON_LOAN : IDLE_MS;
    if (poll(&(struct pollfd){.fd = ELF_CHILD_SOCKET, .events = POLLIN}, 1, idle_ms) == 0)
        elf_cache_rest(server->cache);
    int fd = -1;
    if (!receive_request(&server->request, &fd))
        return false;
    elf_cache_set_loan(server->cache, server->request.loan_bytes);
    answer(server, fd);
    close_fd(&fd);
    elf_cache_enforce(server->cache);
    return send_reply(server);
}

void elf_reader_serve_if_child(int argc, char **argv)
{
    if (argc != 2 || !g_str_equal(argv[0], ELF_CHILD_NAME))
        return;
    prctl(PR_SET_NAME, ELF_CHILD_NAME);
    elf_version(EV_CURRENT);
    struct server server = {.memory_bytes = g_ascii_strtoull(argv[1], NULL, 10)};
    int statm = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    server.cache = elf_cache_new(server.memory_bytes, statm);
    server.reply = g_byte_array_set_size(g_byte_array_new(), sizeof(server.header));

    /* Shedding comes between steps. The limit stops a single step, with room to sort and for a
     * loan. */
    uint64_t limit = 2 * server.memory_bytes + server.memory_bytes / 4 + STATIC_DATA_BYTES;
    int code = statm < 0 ? errno : -sandbox_enter(ELF_CHILD_SOCKET, limit);
    g_byte_array_append(server.reply, (const guint8 *)&code, sizeof(code));
    for (bool alive = send_reply(&server) && !code; alive;)
        alive = serve_one(&server);
    _exit(code != 0);
}
