#pragma once

#include <stdio.h>

#include "config/config.h"

/* Tries each thing that profd needs or can use, and prints what it found. False if it cannot run.
 */
bool host_check(const struct config *config, FILE *out);
