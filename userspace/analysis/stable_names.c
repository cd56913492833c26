#include "analysis/stable_names.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* A file's sides count as named differently if their shares of unnamed code are this far apart. */
#define NAMING_GAP 0.3

struct rule {
    const char *pattern, *replacement;
};

static const struct rule function_rules[] = {
    /* What is inlined or cloned changes from build to build. */
    {"_\\[i\\]$", ""},
    {" \\[clone [^]]*\\]", ""},
    {"\\.(isra|constprop|part|cold|llvm|lto_priv|__uniq|specialized)\\.\\d+", ""},
    {"\\.(cold|localalias)(?=(_\\[k\\])?$)", ""},
    /* The tiers of V8 and .NET, and positions in scripts. */
    {"^(JS|LazyCompile|InterpretedFunction|Function|Script|Eval):[~^+*]?'?", "JS:"},
    {"\\[(PreJIT|QuickJitted|MinOptJitted|(Optimized|Instrumented)\\w*|Tier-?\\d\\w*)\\]", ""},
    {"(:\\d+)+(?=_\\[j\\]$)", ""},
    /* Lambdas and generated classes of Java, C++, Rust and Go. */
    {"(\\$\\$Lambda)(\\$\\d+)?([/.](0x[0-9a-f]+|\\d+))?", "\\1"},
    {"(lambda\\$\\w+)\\$\\d+", "\\1"},
    {"(Generated\\w+Accessor|\\$Proxy|\\$_)\\d+", "\\1"},
    {"(CGLIB|ByteBuddy)\\$+\\w+", "\\1"},
    {"#\\d+\\}", "}"},
    {"(\\.(func|gowrap|deferwrap))\\d+(\\.\\d+)*", "\\1"},
    /* Hashes, addresses, and versions in paths. */
    {"::h[0-9a-f]{16}$", ""},
    {"^(bpf_prog)_[0-9a-f]{16}", "\\1"},
    {"0x[0-9a-f]{6,}", "0x"},
    {"[-@]v?\\d+(\\.\\d+)+(?=/|\\.[a-z]+(_\\[j\\])?$)", ""},
    {"/(v?\\d[\\d._-]*|[0-9a-f]{7,})(?=/)", "/*"},
};

static const struct rule file_rules[] = {
    {"(\\.so)(\\.\\d+)+$", "\\1"},
    {"(?<=[^\\d.])[-_]?v?\\d+(\\.\\d+)+|[-_]v\\d+$|-[0-9a-f]{8,}", ""},
};

/* All versions of a native file. */
struct file {
    char *name, *build_id;
    bool several_builds, pooled;
    unsigned locations[SIDES], unnamed[SIDES];
};

struct function {
    struct file *file;
    bool on_side[SIDES];
};

struct stable_names {
    GRegex *function_patterns[G_N_ELEMENTS(function_rules)];
    GRegex *file_patterns[G_N_ELEMENTS(file_rules)];
    GHashTable *files, *functions;                 /* by stable name */
    GHashTable *files_by_path, *functions_by_name; /* the same, by what was recorded */
};

static void free_file(void *data)
{
    struct file *file = data;
    g_free(file->build_id);
    g_free(file);
}

struct stable_names *stable_names_new(void)
{
    struct stable_names *names = g_new0(struct stable_names, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(function_rules); i++)
        names->function_patterns[i] =
            g_regex_new(function_rules[i].pattern, G_REGEX_OPTIMIZE, 0, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(file_rules); i++)
        names->file_patterns[i] = g_regex_new(file_rules[i].pattern, 0, 0, NULL);
    names->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_file);
    names->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    names->files_by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    names->functions_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return names;
}

void stable_names_free(struct stable_names *names)
{
    for (size_t i = 0; i < G_N_ELEMENTS(function_rules); i++)
        g_regex_unref(names->function_patterns[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(file_rules); i++)
        g_regex_unref(names->file_patterns[i]);
    g_hash_table_unref(names->files);
    g_hash_table_unref(names->functions);
    g_hash_table_unref(names->files_by_path);
    g_hash_table_unref(names->functions_by_name);
    g_free(names);
}

static char *rewrite(GRegex *const *patterns, const struct rule *rules, size_t count,
                     const char *bytes)
{
    char *text = g_strdelimit(text_printable(bytes), ";", ':'); /* as in folded labels */
    for (size_t i = 0; i < count; i++) {
        char *next = g_regex_replace(patterns[i], text, -1, 0, rules[i].replacement, 0, NULL);
        if (next && *next) {
            g_free(text);
            text = g_steal_pointer(&next);
        }
        g_free(next);
    }
    return text;
}

static char *stable_function(const struct stable_names *names, const char *name)
{
    return rewrite(names->function_patterns, function_rules, G_N_ELEMENTS(function_rules), name);
}

char *stable_program_name(const struct stable_names *names, const char *label)
{
    return rewrite(names->file_patterns, file_rules, G_N_ELEMENTS(file_rules), label);
}

/* Takes the key. */
static void *entry_of(GHashTable *table, char *key, size_t size)
{
    void *entry = g_hash_table_lookup(table, key);
    if (entry)
        g_free(key);
    else
        g_hash_table_insert(table, key, entry = g_malloc0(size));
    return entry;
}

static struct file *file_of(struct stable_names *names, const struct rec_module *module)
{
    struct file *file = g_hash_table_lookup(names->files_by_path, module->path);
    if (!file) {
        const char *slash = strrchr(module->path, '/');
        char *name = stable_program_name(names, slash ? slash + 1 : module->path);
        file = entry_of(names->files, name, sizeof(*file));
        file->name = file->name ?: name;
        g_hash_table_insert(names->files_by_path, g_strdup(module->path), file);
    }
    const char *id = module->build_id ?: "";
    if (!file->build_id)
        file->build_id = g_strdup(id);
    file->several_builds |= !*id || !g_str_equal(id, file->build_id);
    return file;
}

static void note_function(struct stable_names *names, enum side side, const char *name,
                          struct file *file)
{
    struct function *function = g_hash_table_lookup(names->functions_by_name, name);
    if (!function) {
        function = entry_of(names->functions, stable_function(names, name), sizeof(*function));
        g_hash_table_insert(names->functions_by_name, g_strdup(name), function);
    }
    function->file = file;
    function->on_side[side] = true;
}

void stable_names_note(struct stable_names *names, enum side side,
                       const struct recording *recording, uint32_t stack, bool *seen)
{
    for (; stack && !seen[stack]; stack = recording_stack(recording, stack)->caller) {
        seen[stack] = true;
        const struct rec_location *location =
            recording_location(recording, recording_stack(recording, stack)->location);
        const struct rec_module *module = recording_module(recording, location->module);
        if (module->code != REC_NATIVE || !module->path)
            continue;
        struct file *file = file_of(names, module);
        file->locations[side]++;
        file->unnamed[side] += !location->frame_count;
        for (uint32_t i = 0; i < location->frame_count; i++)
            note_function(names, side, location->frames[i].function, file);
    }
}

static bool is_on_both_sides(const struct file *file)
{
    return file->locations[SIDE_BASE] && file->locations[SIDE_CURRENT];
}

static double unnamed_share(const struct file *file, enum side side)
{
    return (double)file->unnamed[side] / file->locations[side];
}

/* One side is stripped, or has debug files, and the other not. */
static bool is_named_differently(const struct file *file)
{
    return is_on_both_sides(file) &&
           fabs(unnamed_share(file, SIDE_BASE) - unnamed_share(file, SIDE_CURRENT)) > NAMING_GAP;
}

/* A file that only one side has may be the other's under a new name. */
static char *pool(struct file *file)
{
    file->pooled = true;
    return is_on_both_sides(file) ? g_strdup_printf("[%s]", file->name)
                                  : g_strdup("[unnamed code]");
}

char *stable_frame_name(struct stable_names *names, const char *label)
{
    const char *offset = *label == '[' ? g_strrstr(label, "+0x") : NULL;
    if (offset) {
        g_autofree char *recorded = g_strndup(label + 1, offset - label - 1);
        g_autofree char *name = stable_program_name(names, recorded);
        struct file *file = g_hash_table_lookup(names->files, name);
        if (file && (file->several_builds || !is_on_both_sides(file) || is_named_differently(file)))
            return pool(file);
        return g_strconcat("[", name, offset, NULL);
    }
    g_autofree char *name = stable_function(names, label);
    const struct function *function = g_hash_table_lookup(names->functions, name);
    if (function && function->on_side[SIDE_BASE] != function->on_side[SIDE_CURRENT] &&
        is_named_differently(function->file))
        return pool(function->file);
    return g_steal_pointer(&name);
}

char *stable_names_pooled(const struct stable_names *names)
{
    g_autoptr(GList) all = g_list_sort(g_hash_table_get_keys(names->files), (GCompareFunc)strcmp);
    GString *list = g_string_new(NULL);
    for (const GList *name = all; name; name = name->next) {
        const struct file *file = g_hash_table_lookup(names->files, name->data);
        if (file->pooled)
            g_string_append_printf(list, "%s%s", list->len ? ", " : "", file->name);
    }
    return g_string_free(list, !list->len);
}
