#include "push/credentials.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

enum {
    CREDENTIALS_BYTES_MAX = 8192
};

static bool is_one_line(const char *text)
{
    for (const char *each = text; *each; each++)
        if (g_ascii_iscntrl(*each))
            return false;
    return *text;
}

bool credentials_read(struct credentials *credentials, const char *path, GError **error)
{
    char bytes[CREDENTIALS_BYTES_MAX + 2] = "";
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(bytes, 1, CREDENTIALS_BYTES_MAX + 1, file) : 0;
    int cause = !file || ferror(file) ? errno : 0;
    g_clear_pointer(&file, fclose);
    if (cause)
        return fail(error, cause,
                    "cannot read the credentials file %s: %s; check its path, group and mode", path,
                    g_strerror(cause));
    bool is_text = length <= CREDENTIALS_BYTES_MAX && strlen(bytes) == length;
    char *line = g_strstrip(bytes + (g_str_has_prefix(bytes, "\xef\xbb\xbf") ? 3 : 0));
    if (!is_text || !is_one_line(line))
        return fail(error, EINVAL,
                    "%s must hold one line of UTF-8, of at most 8 KiB: USER:PASSWORD, or a token",
                    path);

    const char *colon = strchr(line, ':');
    credentials->secret = g_strdup(colon && colon[1] ? colon + 1 : line);
    credentials->encoded = colon ? g_base64_encode((guchar *)line, strlen(line)) : g_strdup(line);
    credentials->header =
        g_strconcat("Authorization: ", colon ? "Basic " : "Bearer ", credentials->encoded, NULL);
    return true;
}

void credentials_clear(struct credentials *credentials)
{
    g_free(credentials->header);
    g_free(credentials->secret);
    g_free(credentials->encoded);
}

void credentials_hide(const struct credentials *credentials, GString *text)
{
    if (!credentials->header)
        return;
    g_string_replace(text, credentials->encoded, "[hidden]", 0);
    g_string_replace(text, credentials->secret, "[hidden]", 0);
}
