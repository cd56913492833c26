/* One process's perf map through time, as it grows, is rewritten and is replaced. */
#pragma once

#include "jit/jit_file.h"
#include "jit/jit_names.h"

struct perf_map;

/* Takes fd. */
struct perf_map *perf_map_new(int fd);
void perf_map_free(struct perf_map *map);
/* Frees its tables. */
void perf_map_shed(struct perf_map *map);

/* Takes fd, a new file under the same name. */
void perf_map_replace(struct perf_map *map, int fd, struct jit_budget *budget);
void perf_map_refresh(struct perf_map *map, struct jit_budget *budget);

const char *perf_map_find(struct perf_map *map, uint64_t address, struct jit_moment moment,
                          struct jit_budget *budget);

const struct jit_file *perf_map_file(const struct perf_map *map);
uint64_t perf_map_bytes(const struct perf_map *map);

/* The latest wall-clock time at which a file with this coarse timestamp can have been written. */
int64_t latest_write_ns(struct timespec modified);
