/* A HotSpot flag's value, from the JVM's own table: options can reach it in many ways. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* memory_fd is the process's /proc/PID/mem. False also if the value cannot be found. */
bool jvm_flag_is_on(pid_t pid, int memory_fd, const char *name);
