/* speedscope's JSON: for each thread, a profile of its stacks in the order of time. */
#pragma once

#include "export/exporter.h"

extern const struct exporter speedscope_exporter;
