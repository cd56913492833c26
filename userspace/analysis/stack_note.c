#include "analysis/stack_note.h"

#include <string.h>

#include "analysis/blocker.h"
#include "analysis/labels.h"

enum {
    BRIEF_FRAMES = 3
};

struct stack_notes {
    const struct recording *recording;
    GHashTable *by_stack;
    GHashTable *leaves; /* by location */
};

/* Innermost first. */
struct frames {
    GPtrArray *kernel, *user;
    unsigned library_count; /* of the innermost user frames */
};

static void clear_note(void *data)
{
    struct stack_note *note = data;
    g_free(note->folded);
    g_free(note->leaf);
    g_free(note->function);
    g_free(note->named);
    g_free(note->brief);
}

struct stack_note *stack_note_ref(struct stack_note *note)
{
    return note ? g_rc_box_acquire(note) : NULL;
}

void stack_note_unref(struct stack_note *note)
{
    if (note)
        g_rc_box_release_full(note, clear_note);
}

struct stack_notes *stack_notes_new(const struct recording *recording)
{
    struct stack_notes *notes = g_new(struct stack_notes, 1);
    notes->recording = recording;
    notes->by_stack = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)stack_note_unref);
    notes->leaves = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return notes;
}

void stack_notes_free(struct stack_notes *notes)
{
    g_hash_table_unref(notes->by_stack);
    g_hash_table_unref(notes->leaves);
    g_free(notes);
}

static bool is_library(const struct rec_module *module, const char *function)
{
    static const char *const files[] = {"/libc.so",  "/libc-",     "/libpthread",
                                        "/ld-musl-", "/libstdc++", "[vdso]"};
    for (size_t i = 0; module->path && i < G_N_ELEMENTS(files); i++)
        if (strstr(module->path, files[i]))
            return true;
    return module->code == REC_NATIVE && g_str_has_prefix(function, "__");
}

/* As it can stand in a folded stack. */
static char *copy_label(const GString *label)
{
    return g_strdelimit(g_strdup(label->str), ";", ':');
}

const char *stack_notes_leaf(struct stack_notes *notes, uint32_t stack)
{
    const struct recording *recording = notes->recording;
    if (!stack)
        return NO_STACK;
    uint32_t leaf = recording_stack(recording, stack)->location;
    for (; stack; stack = recording_stack(recording, stack)->caller) {
        uint32_t number = recording_stack(recording, stack)->location;
        uint32_t module = recording_location(recording, number)->module;
        if (recording_module(recording, module)->code != REC_KERNEL) {
            leaf = number;
            break;
        }
    }
    char *name = g_hash_table_lookup(notes->leaves, GUINT_TO_POINTER(leaf));
    if (!name) {
        const struct rec_location *location = recording_location(recording, leaf);
        g_autoptr(GString) label = g_string_new(NULL);
        label_frame(recording, location, MAX(location->frame_count, 1) - 1, false, label);
        g_hash_table_insert(notes->leaves, GUINT_TO_POINTER(leaf), name = copy_label(label));
    }
    return name;
}

static void list_frames(const struct recording *recording, uint32_t number, struct frames *frames)
{
    g_autoptr(GString) label = g_string_new(NULL);
    for (; number; number = recording_stack(recording, number)->caller) {
        const struct rec_location *location =
            recording_location(recording, recording_stack(recording, number)->location);
        const struct rec_module *module = recording_module(recording, location->module);
        for (uint32_t frame = MAX(location->frame_count, 1); frame--;) {
            label_frame(recording, location, frame, false, label);
            if (module->code != REC_KERNEL && frames->library_count == frames->user->len)
                frames->library_count += is_library(module, label->str);
            g_ptr_array_add(module->code == REC_KERNEL ? frames->kernel : frames->user,
                            copy_label(label));
        }
    }
}

static void fold(GString *text, const GPtrArray *frames)
{
    for (unsigned i = frames->len; i--;)
        g_string_append(text->len ? g_string_append_c(text, ';') : text, frames->pdata[i]);
}

/* Every blocked or waking stack ends in such frames. */
static bool is_scheduler(const char *function)
{
    return strstr(function, "schedule") || strstr(function, "wake") || strstr(function, "ttwu");
}

/* Every program or thread starts in such a frame. */
static bool is_start(const char *function)
{
    return g_str_has_prefix(function, "__libc_start") || strcmp(function, "start_thread") == 0;
}

/* Of a caller and a callee that are equally near, the caller says more. */
static const char *nearest_named(const GPtrArray *frames, unsigned own)
{
    char **names = (char **)frames->pdata;
    unsigned end = own + 1;
    while (end < frames->len && !is_start(names[end]))
        end++;
    for (unsigned distance = 0; distance < end; distance++) {
        if (own + distance < end && names[own + distance][0] != '[')
            return names[own + distance];
        if (distance <= own && names[own - distance][0] != '[')
            return names[own - distance];
    }
    return names[own];
}

static void set_short_forms(struct stack_note *note, const struct frames *frames)
{
    const GPtrArray *shown = frames->user->len ? frames->user : frames->kernel;
    unsigned own = frames->library_count;
    while (shown == frames->kernel && own < shown->len && is_scheduler(shown->pdata[own]))
        own++;
    if (own == shown->len)
        own = 0;
    note->function = g_strdup(shown->pdata[own]);
    note->named = g_strdup(nearest_named(shown, own));

    GString *brief = g_string_new(NULL);
    unsigned first = own - (own && shown == frames->user);
    /* A function can be inlined into its own alias. */
    first += first + 1 < shown->len && strcmp(shown->pdata[first], shown->pdata[first + 1]) == 0;
    for (unsigned i = first; i < MIN(first + BRIEF_FRAMES, shown->len); i++) {
        const char *function = shown->pdata[i];
        if (i > own && is_start(function))
            break;
        g_string_append_printf(brief, "%s%s", i > first ? " < " : "", function);
    }
    note->brief = g_string_free(brief, false);
}

static void set_blockers(struct stack_note *note, struct frames *frames)
{
    g_ptr_array_add(frames->kernel, NULL);
    g_ptr_array_add(frames->user, NULL);
    char **kernel = (char **)frames->kernel->pdata, **user = (char **)frames->user->pdata;
    note->blockers[false] = blocker_of(kernel, user, false);
    note->blockers[true] = blocker_of(kernel, user, true);
    unsigned depth = blocker_depth(user);
    frames->library_count = MAX(frames->library_count, depth);
    g_ptr_array_remove(frames->kernel, NULL);
    g_ptr_array_remove(frames->user, NULL);
}

static struct stack_note *note_new(const struct recording *recording, uint32_t stack)
{
    g_autoptr(GPtrArray) kernel = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) user = g_ptr_array_new_with_free_func(g_free);
    struct frames frames = {kernel, user, 0};
    list_frames(recording, stack, &frames);
    if (!stack)
        g_ptr_array_add(user, g_strdup(NO_STACK));

    struct stack_note *note = g_rc_box_new0(struct stack_note);
    GString *folded = g_string_new(NULL);
    fold(folded, user);
    note->user_length = folded->len;
    fold(folded, kernel);
    note->user_length = note->user_length ?: folded->len;
    note->folded = g_string_free(folded, false);

    set_blockers(note, &frames);
    set_short_forms(note, &frames);
    return note;
}

struct stack_note *stack_notes_get(struct stack_notes *notes, uint32_t stack)
{
    struct stack_note *note = g_hash_table_lookup(notes->by_stack, GUINT_TO_POINTER(stack));
    if (!note) {
        note = note_new(notes->recording, stack);
        note->leaf = g_strdup(stack_notes_leaf(notes, stack));
        g_hash_table_insert(notes->by_stack, GUINT_TO_POINTER(stack), note);
    }
    return note;
}
