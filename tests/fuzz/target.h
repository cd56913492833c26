/* What each fuzz_NAME.c defines, and what they share. Each runs in an empty working directory. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/elf_image.h"

/* Optional. What it reaches counts for no input. */
__attribute__((weak)) void target_prepare(void);
/* Aborts if the input is handled wrongly. */
void target_run(struct bytes input);
/* Calls seed_add() for each first input. */
void target_make_seeds(void);

/* An input is a plan, which says what to do, and then the bytes to do it with. */
void seed_add(const void *plan, size_t plan_size, const void *bytes, size_t size);
/* Moves the input past its plan. False if it is too short. */
bool take_plan(struct bytes *input, void *plan, size_t size);

/* The path of what tests/fixtures has built. */
char *fixture_path(const char *name);
GBytes *contents_of(const char *path);

void append_to(int fd, struct bytes bytes);
int memory_file_of(struct bytes bytes);

/* libFuzzer's interface, for which it has no header in C. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
