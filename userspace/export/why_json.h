#pragma once

#include <stdio.h>

#include "analysis/why.h"

/* Of a finished analysis. Its member "summary" is the answer in words. */
void export_why_json(const struct why *why, FILE *out);
