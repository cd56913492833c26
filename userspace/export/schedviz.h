/* SchedViz's tarball of the eBPF kind: scheduler events and the CPUs' topology. */
#pragma once

#include "export/exporter.h"

extern const struct exporter schedviz_exporter;
