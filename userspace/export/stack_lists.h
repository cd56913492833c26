/* The formats that list each distinct stack with a count. */
#pragma once

#include "export/exporter.h"

extern const struct exporter folded_exporter, stacks_json_exporter;
