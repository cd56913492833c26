/* Cuts a row of DWARF call frame information down to an unwind rule. */
#pragma once

#include <elfutils/libdw.h>

#include "unwind/rule_rows.h"

/* frame is the row at address. The rule holds up to *end. */
struct unwind_rule dwarf_rule_of(Dwarf_Frame *frame, uint64_t address, uint64_t *end);
