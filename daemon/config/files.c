#include "config/files.h"

#include <dirent.h>
#include <errno.h>

#include "base/error.h"
#include "base/settings_file.h"
#include "config/keys.h"

static bool take_setting(void *config, const char *name, const char *value, GError **error)
{
    const struct key *key = key_find(name);
    if (!key) {
        g_autofree char *shown = g_strescape(name, NULL);
        g_autofree char *names = key_names("");
        return fail(error, EINVAL, "unknown key '%.100s'; the keys are %s", shown, names);
    }
    if (key_set(key, config, value, error))
        return true;
    g_prefix_error(error, "%s: ", key->name);
    return false;
}

static int is_drop_in(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && g_str_has_suffix(entry->d_name, ".conf");
}

bool config_read_files(struct config *config, const char *path, bool must_exist, GError **error)
{
    if (!settings_file_read(path, must_exist, take_setting, config, error))
        return false;
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *dir = g_build_filename(parent, "conf.d", NULL);
    g_autofree struct dirent **entries = NULL;
    int count = scandir(dir, &entries, is_drop_in, alphasort);
    if (count < 0 && errno != ENOENT)
        return fail(error, errno, "cannot list %s: %s; check its mode", dir, g_strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        g_autofree struct dirent *entry = entries[i];
        g_autofree char *drop_in = g_build_filename(dir, entry->d_name, NULL);
        ok = ok && settings_file_read(drop_in, true, take_setting, config, error);
    }
    return ok;
}
