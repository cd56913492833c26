#include "profctl/debug_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/error.h"
#include "base/fd.h"
#include "profctl/command.h"
#include "symbols/elf_reader.h"

#define READER_MEMORY_BYTES (UINT64_C(4) << 30)

struct candidate {
    const char *directory, *path;
};

struct found_name {
    uint64_t address, function;
    uint32_t frame_count;
    struct source_frame *frames;
};

struct build {
    GArray *candidates; /* a stripped copy can lie beside its debug file */
    GPtrArray *files;   /* NULL until they are needed */
    GHashTable *names;  /* struct found_name, by address */
    GPtrArray *wanted;  /* those of them that are yet to be looked up */
    bool complained;
};

struct debug_dir {
    char *const *directories;
    struct elf_reader *reader;
    GHashTable *builds; /* by id */
    GStringChunk *strings;
    bool matched;
};

static void free_name(void *name)
{
    g_free(((struct found_name *)name)->frames);
    g_free(name);
}

static void free_build(void *data)
{
    struct build *build = data;
    g_array_unref(build->candidates);
    g_clear_pointer(&build->files, g_ptr_array_unref);
    g_hash_table_unref(build->names);
    g_ptr_array_unref(build->wanted);
    g_free(build);
}

static struct build *build_of(struct debug_dir *debug, const char *id)
{
    struct build *build = g_hash_table_lookup(debug->builds, id);
    if (!build) {
        build = g_new0(struct build, 1);
        build->candidates = array_of(struct candidate);
        build->names = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_name);
        build->wanted = g_ptr_array_new();
        g_hash_table_insert(debug->builds, g_strdup(id), build);
    }
    return build;
}

/* NULL for what is absent or no ELF file. Any other failure is said. */
static struct elf_file *open_candidate(struct debug_dir *debug, struct candidate candidate)
{
    if (!g_file_test(candidate.path, G_FILE_TEST_IS_REGULAR))
        return NULL;
    int fd = open(candidate.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        say("cannot read %s: %s", candidate.path, g_strerror(errno));
        return NULL;
    }
    auto_fd int root = open(candidate.directory, O_PATH | O_CLOEXEC);
    g_autoptr(GError) error = NULL;
    struct elf_file *file =
        elf_file_open_by_address(debug->reader, fd, root, candidate.path, &error);
    if (!file && error->code != ENOEXEC)
        say("%s", error->message);
    return file;
}

static struct candidate candidate_at(struct debug_dir *debug, const char *directory,
                                     const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return (struct candidate){directory, g_string_chunk_insert(debug->strings, path)};
}

static bool index_plain_files(struct debug_dir *debug, const char *directory, GError **error)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    if (!entries)
        return fail(error, errno, "--debug-dir %s: %s", directory, g_strerror(errno));
    for (const char *name; (name = g_dir_read_name(entries));) {
        struct candidate candidate = candidate_at(debug, directory, name);
        struct elf_file *file = open_candidate(debug, candidate);
        if (file)
            g_array_append_val(build_of(debug, elf_file_build_id(file))->candidates, candidate);
        elf_file_close(file);
    }
    return true;
}

struct debug_dir *debug_dir_new(char *const *paths, GError **error)
{
    struct debug_dir *debug = g_new(struct debug_dir, 1);
    *debug = (struct debug_dir){
        .directories = paths,
        .reader = elf_reader_new(READER_MEMORY_BYTES),
        .builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_build),
        .strings = g_string_chunk_new(64 << 10),
    };
    for (; *paths; paths++) {
        if (!index_plain_files(debug, *paths, error)) {
            debug_dir_free(debug);
            return NULL;
        }
    }
    return debug;
}

void debug_dir_free(struct debug_dir *debug)
{
    if (!debug)
        return;
    g_hash_table_unref(debug->builds);
    elf_reader_free(debug->reader);
    g_string_chunk_free(debug->strings);
    g_free(debug);
}

static void open_files(struct debug_dir *debug, struct build *build, const char *id)
{
    /* The second is where an unpacked debug package has it. */
    static const char *const trees[] = {".build-id", "usr/lib/debug/.build-id"};
    for (char *const *directory = debug->directories; *directory; directory++) {
        for (size_t i = 0; i < G_N_ELEMENTS(trees); i++) {
            g_autofree char *name = g_strdup_printf("%s/%.2s/%s.debug", trees[i], id, id + 2);
            struct candidate candidate = candidate_at(debug, *directory, name);
            g_array_append_val(build->candidates, candidate);
        }
    }
    build->files = g_ptr_array_new_with_free_func((GDestroyNotify)elf_file_close);
    array_each (struct candidate, candidate, build->candidates) {
        struct elf_file *file = open_candidate(debug, *candidate);
        if (file && g_str_equal(elf_file_build_id(file), id)) {
            g_ptr_array_add(build->files, file);
        } else if (file) {
            say("%s is ignored: it is from another build", candidate->path);
            elf_file_close(file);
        }
    }
}

/* NULL unless there are files that can name the module's code. */
static struct build *usable_build(struct debug_dir *debug, const struct rec_module *module)
{
    const char *id = module->build_id;
    if (!id || strlen(id) <= 2 || id[strspn(id, "0123456789abcdef")])
        return NULL;
    struct build *build = build_of(debug, id);
    if (!build->files)
        open_files(debug, build, id);
    if (!build->files->len)
        return NULL;
    debug->matched = true;
    if (!module->has_shift && !build->complained) {
        say("%s stays as it was recorded: the addresses of its code are unknown",
            module->path ?: id);
        build->complained = true;
    }
    return module->has_shift ? build : NULL;
}

/* No name, a symbol, or source lines too. */
static int detail(const struct source_frame *frames, uint32_t count)
{
    return count ? 1 + (frames[count - 1].file != NULL) : 0;
}

struct look_up {
    GPtrArray *wanted;
    GStringChunk *strings;
};

static const char *kept(GStringChunk *strings, const char *text)
{
    return text ? g_string_chunk_insert_const(strings, text) : NULL;
}

static void take_name(void *context, size_t index, const struct elf_name *name)
{
    const struct look_up *look_up = context;
    struct found_name *found = look_up->wanted->pdata[index];
    if (detail(name->frames, name->frame_count) <= detail(found->frames, found->frame_count))
        return;
    found->function = name->function_offset;
    found->frame_count = MIN(name->frame_count, REC_FRAMES_MAX);
    found->frames = g_renew(struct source_frame, found->frames, found->frame_count);
    for (uint32_t i = 0; i < found->frame_count; i++) {
        found->frames[i] = name->frames[i];
        found->frames[i].function = kept(look_up->strings, name->frames[i].function ?: "");
        found->frames[i].file = kept(look_up->strings, name->frames[i].file);
    }
}

static void look_up_wanted(struct debug_dir *debug, struct build *build)
{
    GPtrArray *wanted = build->wanted;
    g_autofree uint64_t *addresses = g_new(uint64_t, wanted->len);
    for (unsigned i = 0; i < wanted->len; i++)
        addresses[i] = ((struct found_name *)wanted->pdata[i])->address;
    for (unsigned i = 0; i < build->files->len; i++) {
        g_autoptr(GError) error = NULL;
        elf_file_names(build->files->pdata[i], addresses, wanted->len, take_name,
                       &(struct look_up){wanted, debug->strings}, &error);
        const char *problem = error ? error->message : elf_file_remark(build->files->pdata[i]);
        if (problem && !build->complained)
            say("%s", problem);
        build->complained |= problem != NULL;
    }
    g_ptr_array_set_size(wanted, 0);
}

static struct found_name *name_at(struct build *build, uint64_t address)
{
    struct found_name *found = g_hash_table_lookup(build->names, &address);
    if (!found) {
        found = g_memdup2(&(struct found_name){.address = address}, sizeof(*found));
        g_hash_table_add(build->names, found);
        g_ptr_array_add(build->wanted, found);
    }
    return found;
}

struct renaming {
    uint32_t location;
    struct build *build;
    const struct found_name *name;
};

static void rename_location(struct recording *recording, const struct renaming *renaming)
{
    const struct rec_location *location = recording_location(recording, renaming->location);
    const struct found_name *name = renaming->name;
    uint64_t start = name->function - recording_module(recording, location->module)->shift;
    /* A debug file has no unwind table to end a symbol without a size. The recorded start does. */
    bool overreaches =
        location->function_offset != location->offset && start < location->function_offset;
    if (!overreaches &&
        detail(name->frames, name->frame_count) > detail(location->frames, location->frame_count))
        recording_rename(recording, renaming->location, start, name->frames, name->frame_count);
}

void debug_dir_name(struct debug_dir *debug, struct recording *recording)
{
    recording_load(recording, REC_LOAD_LOCATIONS);
    g_autoptr(GArray) renamings = array_of(struct renaming);
    for (uint32_t number = 1; number <= recording_location_count(recording); number++) {
        const struct rec_location *location = recording_location(recording, number);
        const struct rec_module *module = recording_module(recording, location->module);
        struct build *build = usable_build(debug, module);
        if (build) {
            struct renaming renaming = {number, build,
                                        name_at(build, location->offset + module->shift)};
            g_array_append_val(renamings, renaming);
        }
    }
    array_each (struct renaming, renaming, renamings) {
        if (renaming->build->wanted->len)
            look_up_wanted(debug, renaming->build);
        rename_location(recording, renaming);
    }
}

void debug_dir_say(const struct debug_dir *debug)
{
    if (debug && !debug->matched)
        say("no file in --debug-dir has the build id of any recorded code");
}
