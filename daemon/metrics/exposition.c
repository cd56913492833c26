#include "metrics/exposition.h"

#include <inttypes.h>

#include "analysis/labels.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/digits.h"

enum {
    LABEL_BYTES_MAX = 512
};

void exposition_family(GString *text, const char *name, const char *type, const char *help)
{
    g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void put_series(GString *text, const char *name, const char *labels)
{
    g_string_append(text, name);
    if (labels) {
        g_string_append_c(text, '{');
        g_string_append(text, labels);
        g_string_append_c(text, '}');
    }
    g_string_append_c(text, ' ');
}

void exposition_count(GString *text, const char *name, const char *labels, uint64_t count)
{
    put_series(text, name, labels);
    append_digits(text, count, 10);
    g_string_append_c(text, '\n');
}

void exposition_seconds(GString *text, const char *name, const char *labels, uint64_t ns)
{
    put_series(text, name, labels);
    g_string_append_printf(text, "%" PRIu64 ".%09" PRIu64 "\n", ns / NS_PER_S, ns % NS_PER_S);
}

static void put_label(GString *labels, const char *name, const char *bytes)
{
    g_autofree char *cut = g_strndup(bytes ?: "", LABEL_BYTES_MAX);
    g_autofree char *value = text_printable(cut);
    g_string_append_printf(labels, "%s%s=\"", labels->len ? "," : "", name);
    for (const char *each = value; *each; each++) {
        if (*each == '"' || *each == '\\')
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *each);
    }
    g_string_append_c(labels, '"');
}

char *exposition_labels(const struct rec_cgroup *cgroup)
{
    g_autofree char *container = label_container(cgroup), *pod = label_pod(cgroup);
    GString *labels = g_string_new(NULL);
    put_label(labels, "unit", cgroup->unit || container || pod ? cgroup->unit : "[none]");
    put_label(labels, "container", container);
    put_label(labels, "pod", pod);
    return g_string_free(labels, false);
}
