/*
 * V8 maps its builtins a second time, near its generated code. Where it cannot, as on an overlay,
 * it copies them to anonymous memory, and tells its perf map nothing of the copy.
 */
#pragma once

#include "process/code_files.h"
#include "process/processes.h"

/* Whether the mapping may be such a copy, and has not been compared yet. */
bool copied_code_is_possible(const struct process *process, const struct mapping *mapping);

/* Makes it a mapping of the runtime's file, if all its bytes are the file's. */
void copied_code_recognise(struct code_files *files, const struct process *process,
                           struct mapping *mapping, uint32_t tid, int root_fd);
