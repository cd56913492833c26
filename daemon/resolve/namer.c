#include "resolve/namer.h"

#include "base/array.h"
#include "base/intern.h"
#include "resolve/by_file.h"
#include "resolve/name_cache.h"
#include "resolve/unwinder.h"

/* Set beside the number of a location, or of a stack with such a location. */
#define UNNAMED (UINT32_C(1) << 31)

struct namer {
    struct code_files *files;
    struct python_codes *python;
    struct kernel_symbols *kernel;
    struct rec_writer *writer;
    uint64_t window; /* rises whenever what is cached no longer holds */
    bool named_loaded_code;
    struct name_cache *names;
    struct intern *frames;
    GArray *locations; /* uint32_t, in the order of frames; 0 while expected */
    GArray *expected;  /* uint64_t frames */
};

struct namer *namer_new(struct code_files *files, struct python_codes *python,
                        struct kernel_symbols *kernel)
{
    struct namer *namer = g_new(struct namer, 1);
    *namer = (struct namer){
        .files = files,
        .python = python,
        .kernel = kernel,
        .names = name_cache_new(),
        .frames = intern_new(sizeof(uint64_t)),
        .locations = g_array_new(false, true, sizeof(uint32_t)),
        .expected = array_of(uint64_t),
    };
    return namer;
}

void namer_free(struct namer *namer)
{
    if (!namer)
        return;
    intern_free(namer->frames);
    g_array_unref(namer->locations);
    g_array_unref(namer->expected);
    name_cache_free(namer->names);
    g_free(namer);
}

size_t namer_bytes(const struct namer *namer)
{
    return intern_memory_bytes(namer->frames) + namer->locations->len * sizeof(uint32_t) +
           name_cache_bytes(namer->names);
}

static void forget_locations(struct namer *namer)
{
    namer->window++;
    namer->named_loaded_code = false;
    intern_free(namer->frames);
    namer->frames = intern_new(sizeof(uint64_t));
    g_array_set_size(namer->locations, 0);
    g_array_set_size(namer->expected, 0);
}

void namer_begin_window(struct namer *namer, struct rec_writer *writer)
{
    namer->writer = writer;
    forget_locations(namer);
    name_cache_age(namer->names);
}

void namer_forget_names(struct namer *namer)
{
    forget_locations(namer);
    name_cache_free(namer->names);
    namer->names = name_cache_new();
}

void namer_forget_loaded_code(struct namer *namer)
{
    if (namer->named_loaded_code)
        forget_locations(namer);
}

/* Valid until the next call. */
static uint32_t *cached_location(struct namer *namer, uint64_t frame)
{
    uint32_t index = intern_add(namer->frames, &frame);
    if (index > namer->locations->len) {
        g_array_set_size(namer->locations, index);
        if (frame_kind(frame) == FRAME_FILE)
            g_array_append_val(namer->expected, frame);
    }
    return &g_array_index(namer->locations, uint32_t, index - 1);
}

void namer_expect(struct namer *namer, const __u64 *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (frame_kind(frames[i]) == FRAME_FILE)
            cached_location(namer, frames[i]);
}

static uint32_t add_location(struct namer *namer, const struct rec_location *location)
{
    return rec_writer_location(namer->writer, location) | (location->frame_count ? 0 : UNNAMED);
}

static uint32_t add_function(struct namer *namer, enum rec_code code, const char *path,
                             const char *function, uint64_t offset)
{
    return add_location(
        namer, &(struct rec_location){
                   .module = rec_writer_module(namer->writer,
                                               &(struct rec_module){.code = code, .path = path}),
                   .offset = offset,
                   .frames = &(struct source_frame){.function = function},
                   .frame_count = function != NULL,
               });
}

struct file_request {
    struct namer *namer;
    uint32_t file, module;
    const uint64_t *offsets;
    size_t answered;
};

static void name_offset(const struct file_request *request, uint64_t offset,
                        const struct elf_name *name)
{
    struct rec_location location = {request->module, offset, name->function_offset, name->frames,
                                    name->frame_count};
    uint64_t frame = frame_in_file(request->file, offset);
    *cached_location(request->namer, frame) = add_location(request->namer, &location);
    name_cache_add(request->namer->names, frame, name);
}

static void on_name(void *context, size_t index, const struct elf_name *name)
{
    struct file_request *request = context;
    name_offset(request, request->offsets[index], name);
    request->answered = index + 1;
}

static void name_in_file(void *context, uint32_t number, uint64_t *offsets, size_t count)
{
    struct namer *namer = context;
    struct code_file *file = code_files_find(namer->files, number);
    struct rec_module module = {.code = REC_NATIVE, .path = file ? file->path : NULL};
    if (file && file->elf) {
        module.build_id = elf_file_build_id(file->elf);
        module.has_shift = elf_file_shift(file->elf, &module.shift);
    }
    struct file_request request = {namer, number, rec_writer_module(namer->writer, &module),
                                   offsets, 0};
    size_t unknown = 0;
    for (size_t i = 0; i < count; i++) {
        struct elf_name name;
        if (name_cache_recall(namer->names, frame_in_file(number, offsets[i]), &name))
            name_offset(&request, offsets[i], &name);
        else
            offsets[unknown++] = offsets[i];
    }
    g_autoptr(GError) error = NULL;
    if (unknown && file && file->elf &&
        !elf_file_names(file->elf, offsets, unknown, on_name, &request, &error))
        code_files_blame(namer->files, file, error);
    for (size_t i = request.answered; i < unknown; i++)
        name_offset(&request, offsets[i], &(struct elf_name){.function_offset = offsets[i]});
}

/* Only a function's name and the offset into it are kept: an address would give away where the
 * kernel lies. */
static uint32_t name_in_kernel(struct namer *namer, uint64_t address)
{
    struct kernel_name name = {0};
    if (namer->kernel) {
        if (!kernel_symbols_find(namer->kernel, address, &name))
            name = (struct kernel_name){0};
        namer->named_loaded_code |= !kernel_symbols_is_permanent(namer->kernel, address);
    }
    return add_function(namer, REC_KERNEL, name.module, name.function, name.offset);
}

static uint32_t name_in_python(struct namer *namer, uint64_t frame)
{
    const struct python_code_record *code = python_codes_find(namer->python, frame);
    g_autofree char *function = code ? python_code_name(code) : NULL;
    if (!function)
        return add_function(namer, REC_INTERPRETED, NULL, NULL, 0);
    g_autofree char *file = python_code_file(code);
    struct source_frame source = {function, file,
                                  python_code_line(code, python_frame_place(frame))};
    uint32_t module =
        rec_writer_module(namer->writer, &(struct rec_module){.code = REC_INTERPRETED});
    return add_location(
        namer, &(struct rec_location){.module = module, .frames = &source, .frame_count = 1});
}

static uint32_t location_of(struct namer *namer, uint64_t frame,
                            const struct generated_names *generated)
{
    if (frame == FRAME_UNMAPPED)
        return add_function(namer, REC_NATIVE, NULL, NULL, 0);
    if (frame_kind(frame) == FRAME_GENERATED)
        return add_function(namer, REC_JIT, NULL, generated->find(generated->context, frame), 0);
    /* Naming adds no frame to the cache, so the place stays where it is. */
    uint32_t *location = cached_location(namer, frame);
    if (*location)
        return *location;
    if (frame_kind(frame) == FRAME_FILE)
        frames_drain_by_file(namer->expected, name_in_file, namer);
    else if (frame_kind(frame) == FRAME_INTERPRETED)
        *location = name_in_python(namer, frame);
    else
        *location = name_in_kernel(namer, frame);
    return *location;
}

static uint32_t push_frame(struct namer *namer, uint32_t caller, uint64_t frame,
                           const struct generated_names *generated)
{
    uint32_t location = location_of(namer, frame, generated);
    return rec_writer_stack(namer->writer, caller & ~UNNAMED, location & ~UNNAMED) |
           ((caller | location) & UNNAMED);
}

struct named_stack namer_name(struct namer *namer, struct tree_stack callers, uint64_t innermost,
                              const struct generated_names *generated)
{
    struct frame_tree *tree = callers.tree;
    if (tree->window != namer->window)
        g_array_set_size(tree->named, 0);
    tree->window = namer->window;
    if (tree->named->len <= callers.node)
        g_array_set_size(tree->named, callers.node + 1);
    uint32_t *named = (uint32_t *)(void *)tree->named->data;

    uint32_t nodes[MAX_FRAMES];
    uint32_t count = 0;
    uint32_t node = callers.node;
    for (; node && !named[node]; node = frame_tree_node(tree, node)->caller) {
        nodes[count++] = node;
        namer_expect(namer, &frame_tree_node(tree, node)->frame, 1);
    }
    uint32_t stack = named[node];
    for (bool lasts = true; count--;) {
        uint64_t frame = frame_tree_node(tree, nodes[count])->frame;
        stack = push_frame(namer, stack, frame, generated);
        lasts &= frame_kind(frame) != FRAME_GENERATED;
        if (lasts)
            named[nodes[count]] = stack;
    }
    stack = push_frame(namer, stack, innermost, generated);
    return (struct named_stack){stack & ~UNNAMED, stack & UNNAMED};
}
