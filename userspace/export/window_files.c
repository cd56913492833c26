#include "export/window_files.h"

#include "export/folded.h"
#include "export/sched_json.h"

static void export_window_folded(struct recording *recording, enum stack_kind kind, FILE *out)
{
    struct view view = view_of(recording, RANGE_ALL);
    g_autoptr(profile_t) profile = folded_profile_new(kind, GROUP_SERVICE);
    profile_add_samples(profile, &view);
    export_folded(profile, profile_period_ns(profile), out);
}

void export_window_cpu_folded(struct recording *recording, FILE *out)
{
    export_window_folded(recording, STACKS_CPU, out);
}

void export_window_offcpu_folded(struct recording *recording, FILE *out)
{
    export_window_folded(recording, STACKS_OFFCPU, out);
}

void export_window_sched_json(struct recording *recording, FILE *out)
{
    struct view view = view_of(recording, RANGE_ALL);
    g_autoptr(sched_report_t) report = sched_report_new();
    sched_report_add(report, &view);
    sched_report_finish(report);
    export_sched_json(report, UINT_MAX, out);
}
