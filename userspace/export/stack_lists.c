#include "export/stack_lists.h"

#include "export/folded.h"

static void *list_new(const struct export_options *options, G_GNUC_UNUSED GError **error)
{
    return folded_profile_new(options->kind, options->grouping);
}

static void list_add(void *profile, const struct view *view)
{
    profile_add_samples(profile, view);
}

static bool list_is_empty(const void *profile)
{
    return !profile_total_ns(profile);
}

static void list_free(void *profile)
{
    profile_free(profile);
}

static bool finish_folded(void *profile, G_GNUC_UNUSED struct range covered, FILE *out,
                          G_GNUC_UNUSED GError **error)
{
    export_folded(profile, profile_period_ns(profile), out);
    return true;
}

static bool finish_json(void *profile, struct range covered, FILE *out,
                        G_GNUC_UNUSED GError **error)
{
    export_stacks_json(profile, covered, out);
    return true;
}

const struct exporter folded_exporter = {list_new, list_add, list_is_empty, finish_folded,
                                         list_free};
const struct exporter stacks_json_exporter = {list_new, list_add, list_is_empty, finish_json,
                                              list_free};
