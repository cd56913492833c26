#include "export/schedviz.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <tar.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/gzip_stream.h"
#include "export/digits.h"
#include "export/spool.h"
#include "export/trace.h"

enum {
    NAME_CHARACTERS = 255, /* a line must stay below 4 KiB */
    TAR_BLOCK = 512,
};

#define TAR_SIZE_MAX UINT64_C(077777777777)

struct schedviz {
    FILE *spool;
    struct trace *trace;
    GString *line;
    uint64_t start_ns; /* 0 before the first event */
    GArray *cpus;      /* struct rec_cpu, of every view */
    GArray *has_cpu;
};

static void put_line(struct schedviz *export, char type, const uint64_t *fields, size_t count)
{
    g_string_truncate(export->line, 0);
    g_string_append_c(export->line, type);
    for (size_t i = 0; i < count; i++) {
        g_string_append_c(export->line, ':');
        append_digits(export->line, fields[i], 16);
    }
    g_string_append_c(export->line, '\n');
    fwrite(export->line->str, 1, export->line->len, export->spool);
}

#define PUT_LINE(export, type, ...) \
    put_line(export, type, (uint64_t[]){__VA_ARGS__}, G_N_ELEMENTS(((uint64_t[]){__VA_ARGS__})))

static void put_name(struct schedviz *export, const struct trace_thread *thread, uint64_t time_ns)
{
    char name[4 * NAME_CHARACTERS + 1];
    /* The priority of a deadline task is -1. */
    fprintf(export->spool, "P:%" PRIx64 ":%x:%s%x:%s\n", time_ns, thread->tid,
            thread->priority < 0 ? "-" : "", (unsigned)ABS((int64_t)thread->priority),
            g_utf8_strncpy(name, thread->name, NAME_CHARACTERS));
}

static void write_event(void *context, const struct trace_event *event)
{
    struct schedviz *export = context;
    if (!export->start_ns) {
        export->start_ns = event->time_ns;
        fprintf(export->spool, "ST:0:%" PRIx64 "\nP:0:0:78:swapper\n", event->time_ns);
    }
    uint64_t time_ns = event->time_ns - export->start_ns;
    const struct trace_thread *thread = event->thread;
    if (event->kind == TRACE_NAME || event->kind == TRACE_NEW)
        put_name(export, thread, time_ns);
    if (event->kind == TRACE_SWITCH)
        PUT_LINE(export, 'S', time_ns, event->cpu, event->current->tid, event->left_in,
                 thread->tid);
    else if (event->kind == TRACE_MIGRATE)
        PUT_LINE(export, 'M', time_ns, event->cpu, event->thread_cpu, event->target_cpu,
                 thread->tid);
    else if ((event->kind == TRACE_WAKING || event->kind == TRACE_NEW) && !event->thread_is_running)
        PUT_LINE(export, 'W', time_ns, event->cpu, event->thread_cpu, thread->tid);
}

static void *schedviz_new(G_GNUC_UNUSED const struct export_options *options, GError **error)
{
    FILE *spool = spool_open(error);
    if (!spool)
        return NULL;
    struct schedviz *export = g_new(struct schedviz, 1);
    *export = (struct schedviz){spool, trace_new(write_event, export), g_string_new(NULL),
                                .cpus = array_of(struct rec_cpu), .has_cpu = array_of_numbers()};
    return export;
}

static void schedviz_free(void *context)
{
    struct schedviz *export = context;
    fclose(export->spool);
    trace_free(export->trace);
    g_string_free(export->line, true);
    g_array_unref(export->cpus);
    g_array_unref(export->has_cpu);
    g_free(export);
}

static void schedviz_add(void *context, const struct view *view)
{
    struct schedviz *export = context;
    const struct rec_header *header = recording_header(view->recording);
    for (uint32_t i = 0; i < header->cpu_count; i++)
        if (!(*array_number_at(export->has_cpu, header->cpus[i].cpu))++)
            g_array_append_val(export->cpus, header->cpus[i]);
    trace_add(export->trace, view);
}

static bool schedviz_is_empty(const void *context)
{
    return trace_is_empty(((const struct schedviz *)context)->trace);
}

struct tar {
    FILE *out;
    uint64_t time_s;
    GHashTable *directories;
};

/* A name that ends in a slash is a directory's. */
static void tar_header(const struct tar *tar, const char *name, uint64_t size)
{
    struct {
        char name[100], mode[8], uid[8], gid[8], size[12], time[12], checksum[8], type;
        char link[100], magic[TMAGLEN], version[TVERSLEN], rest[247];
    } header = {
        .uid = "0", .gid = "0", .checksum = "        ", .magic = TMAGIC, .version = TVERSION};
    bool directory = g_str_has_suffix(name, "/");
    header.type = directory ? DIRTYPE : REGTYPE;
    g_strlcpy(header.name, name, sizeof(header.name));
    g_strlcpy(header.mode, directory ? "755" : "644", sizeof(header.mode));
    g_snprintf(header.size, sizeof(header.size), "%" PRIo64, size);
    g_snprintf(header.time, sizeof(header.time), "%" PRIo64, tar->time_s);
    unsigned sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += ((const uint8_t *)&header)[i];
    g_snprintf(header.checksum, sizeof(header.checksum), "%06o", sum);
    fwrite(&header, TAR_BLOCK, 1, tar->out);
}

static void tar_zeros(const struct tar *tar, size_t count)
{
    while (count--)
        fputc(0, tar->out);
}

static void tar_text(const struct tar *tar, const char *directory, const char *name,
                     const char *text)
{
    g_autofree char *path = g_strconcat(directory, name, NULL);
    tar_header(tar, path, strlen(text));
    fputs(text, tar->out);
    tar_zeros(tar, -strlen(text) % TAR_BLOCK);
}

static void write_cpu(const struct tar *tar, const struct rec_cpu *cpu, const GArray *cpus)
{
    g_autoptr(GString) siblings = g_string_new(NULL);
    array_each (const struct rec_cpu, other, cpus)
        if (other->core == cpu->core && other->package == cpu->package)
            g_string_append_printf(siblings, "%u,", other->cpu);
    siblings->str[siblings->len - 1] = '\n';
    g_autofree char *core = g_strdup_printf("%d\n", (int32_t)cpu->core);
    g_autofree char *package = g_strdup_printf("%d\n", (int32_t)cpu->package);
    g_autofree char *directory =
        g_strdup_printf("topology/node%u/cpu%u/topology/", cpu->node, cpu->cpu);
    /* SchedViz needs a directory before its files. */
    for (const char *end = directory; (end = strchr(end, '/'));) {
        char *parent = g_strndup(directory, ++end - directory);
        if (g_hash_table_add(tar->directories, parent))
            tar_header(tar, parent, 0);
    }
    tar_text(tar, directory, "core_id", core);
    tar_text(tar, directory, "physical_package_id", package);
    tar_text(tar, directory, "thread_siblings_list", siblings->str);
}

static bool schedviz_finish(void *context, struct range covered, FILE *out, GError **error)
{
    struct schedviz *export = context;
    if (!trace_finish(export->trace, error) || !spool_check(export->spool, error))
        return false;
    uint64_t size = ftello(export->spool);
    if (size > TAR_SIZE_MAX)
        return fail(error, EFBIG,
                    "these events take more than the 8 GiB that a tar member holds; choose a "
                    "shorter range");
    g_autoptr(GHashTable) directories =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct tar tar = {gzip_stream_open(out), MAX(covered.until_ns, 0) / NS_PER_S,
                            directories};
    tar_text(&tar, "", "metadata.textproto", "trace_type: EBPF\nrecorder: \"profd\"\n");
    array_each (const struct rec_cpu, cpu, export->cpus)
        write_cpu(&tar, cpu, export->cpus);
    tar_header(&tar, "ebpf_trace", size);
    bool copied = spool_copy(export->spool, tar.out, error);
    tar_zeros(&tar, -size % TAR_BLOCK + 2 * (size_t)TAR_BLOCK);
    fclose(tar.out);
    return copied;
}

const struct exporter schedviz_exporter = {schedviz_new, schedviz_add, schedviz_is_empty,
                                           schedviz_finish, schedviz_free};
