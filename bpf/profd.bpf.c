/* The kernel programs share maps and so load as one object. */
#include "hotplug.h"
#include "modules.h"
#include "probes.h"
#include "sampler.h"
#include "sched_trace.h"

/* The kernel offers its tracing helpers only to programs under a GPL-compatible licence. */
char LICENSE[] SEC("license") = "Dual BSD/GPL";
