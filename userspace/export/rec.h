/* snapshot --format rec: the selection as a recording of its own. */
#pragma once

#include "export/exporter.h"

extern const struct exporter rec_exporter;
