#pragma once

#include "config/config.h"

/* Reads path, then the *.conf files of the conf.d beside it in the order of their names. */
bool config_read_files(struct config *config, const char *path, bool must_exist, GError **error);
