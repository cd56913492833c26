/* Lets profd ask the selected JVMs for their maps, for as long as a query waits. */
#pragma once

#include "profctl/query.h"

/* A failure is wrong usage. */
bool jvm_permit_check(const struct query *query, GError **error);
/* It lapses by itself, should profctl not live to take it back. */
bool jvm_permit(const struct query *query, bool granted, GError **error);
