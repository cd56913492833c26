#include "symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "symbols/elf_protocol.h"

/* The C++ demangler's use of the stack grows with its input. */
enum {
    MAX_MANGLED = 8192
};

struct output {
    GString *text;
    jmp_buf full;
};

typedef int demangler_fn(const char *symbol, int options, demangle_callbackref emit, void *output);

static void emit(const char *piece, size_t length, void *context)
{
    struct output *output = context;
    g_string_append_len(output->text, piece, (gssize)length);
    /* Back references let a short symbol expand exponentially, and there is no other way out. */
    if (output->text->len > ELF_MAX_TEXT)
        longjmp(output->full, 1);
}

static bool try_demangler(demangler_fn *demangler, int options, const char *symbol, GString *text)
{
    struct output output = {.text = text};
    size_t before = text->len;
    if (setjmp(output.full))
        return true;
    if (demangler(symbol, options, emit, &output))
        return true;
    g_string_truncate(text, before);
    return false;
}

void demangle_append(GString *text, const char *symbol)
{
    size_t length = strcspn(symbol, "@");
    g_autofree char *bare = g_strndup(symbol, MIN(length, MAX_MANGLED));
    /* Rust goes first, since its older symbols are also valid C++. */
    if (length > MAX_MANGLED ||
        (!try_demangler(rust_demangle_callback, DMGL_NO_OPTS, bare, text) &&
         !try_demangler(cplus_demangle_v3_callback, DMGL_NO_RECURSE_LIMIT, bare, text)))
        g_string_append(text, bare);
}
