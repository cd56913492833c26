#include "symbols/dwarf_function_name.h"

#include <dwarf.h>
#include <stdbool.h>

#include "symbols/demangle.h"
#include "symbols/elf_protocol.h"

enum {
    MAX_REFERENCES = 8
};

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

/* C has linkage names too, for assembler labels that no programmer calls. */
static const char *mangled_name(Dwarf_Die *die)
{
    const char *name = text_of(die, DW_AT_linkage_name);
    if (!name)
        name = text_of(die, DW_AT_MIPS_linkage_name);
    return name && (g_str_has_prefix(name, "_Z") || g_str_has_prefix(name, "_R")) ? name : NULL;
}

static bool has_scoped_names(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == DW_LANG_Rust;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute link;
    for (int i = 0; i < MAX_REFERENCES; i++)
        if (!(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
              dwarf_attr(&die, DW_AT_specification, &link)) ||
            !dwarf_formref_die(&link, &die))
            break;
    return die;
}

/* Moves scope to its child that is, or holds, the entry at target. */
static bool step_towards(Dwarf_Die *scope, Dwarf_Off target)
{
    Dwarf_Die next;
    if (dwarf_child(scope, scope) != 0)
        return false;
    while (dwarf_siblingof(scope, &next) == 0 && dwarf_dieoffset(&next) <= target)
        *scope = next;
    return true;
}

static void append_scopes(GString *text, Dwarf_Die *declaration)
{
    Dwarf_Off target = dwarf_dieoffset(declaration);
    Dwarf_Die scope;
    if (!dwarf_diecu(declaration, &scope, NULL, NULL))
        return;
    while (text->len <= ELF_MAX_TEXT && step_towards(&scope, target) &&
           dwarf_dieoffset(&scope) < target) {
        int tag = dwarf_tag(&scope);
        if (tag == DW_TAG_lexical_block)
            continue;
        const char *mangled = tag == DW_TAG_subprogram ? mangled_name(&scope) : NULL;
        const char *name = text_of(&scope, DW_AT_name);
        if (mangled)
            demangle_append(g_string_truncate(text, 0), mangled);
        else if (name)
            g_string_append(text, name);
        else
            g_string_append(text,
                            tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}");
        g_string_append(text, "::");
    }
}

const char *dwarf_function_name(Dwarf_Die *unit, Dwarf_Die *function, GStringChunk *strings)
{
    const char *mangled = mangled_name(function);
    const char *name = text_of(function, DW_AT_name);
    if (!mangled && (!name || !has_scoped_names(unit)))
        return name;

    g_autoptr(GString) text = g_string_new(NULL);
    if (mangled) {
        demangle_append(text, mangled);
    } else {
        /* gcc gives no linkage name to what is local to a unit. */
        Dwarf_Die declaration = declaration_of(*function);
        append_scopes(text, &declaration);
        g_string_append(text, name);
    }
    return g_string_chunk_insert(strings, text->str);
}
