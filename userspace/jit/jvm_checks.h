/* SIGQUIT starts a JVM's attach listener, and kills most other programs. These checks come first.
 */
#pragma once

#include <stddef.h>

#include "jit/jvm_attach.h"

/* Whether pid is still the process that target describes, and has the JVM's library loaded. */
bool jvm_check_identity(const struct jvm_target *target, GError **error);

/* As profd sees it; -1 if the process is gone. */
gid_t jvm_effective_group(pid_t pid);

/* Whether SIGQUIT would do nothing but start its listener. */
bool jvm_check_signal(const struct jvm_target *target, GError **error);

/* Whether the counters in an hsperfdata file say that attaching is off. Safe on any bytes. */
bool hsperfdata_forbids_attach(const char *bytes, size_t length);
