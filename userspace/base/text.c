#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

static bool is_harmless(gunichar character)
{
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
    case G_UNICODE_FORMAT:
        return false;
    default:
        return character != 0xfffe && character != 0xffff; /* which XML, and so SVG, forbids */
    }
}

char *text_printable(const char *bytes)
{
    char *text = g_utf8_make_valid(bytes, -1);
    char *out = text;
    for (const char *at = text; *at;) {
        if (g_ascii_isprint(*at)) {
            *out++ = *at++;
        } else {
            gunichar character = g_utf8_get_char(at);
            at = g_utf8_next_char(at);
            out += g_unichar_to_utf8(is_harmless(character) ? character : '?', out);
        }
    }
    *out = '\0';
    return text;
}
