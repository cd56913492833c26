/* Perfetto's trace format: scheduler events, names and CPU samples. */
#pragma once

#include "export/exporter.h"

extern const struct exporter perfetto_exporter;
