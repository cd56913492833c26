/*
 * Numbers keys densely from 1, in the order of their first appearance. A key costs its own bytes
 * and 5 to 11 more, where a GHashTable and an allocation each would take about 50.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct intern intern_t;

/* For keys whose sizes differ. They cost 4 bytes more, and are stored unaligned. */
#define INTERN_ANY_SIZE 0

/* Keys are compared as bytes, so a struct must have no padding. */
struct intern *intern_new(size_t key_size);
void intern_free(struct intern *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(intern_t, intern_free)

/* The key's number. It is new if it exceeds the intern_count() of before the call. */
uint32_t intern_add(struct intern *table, const void *key);
/* The same, in a table of INTERN_ANY_SIZE. */
uint32_t intern_add_sized(struct intern *table, const void *key, size_t size);
/* The key's number, or 0. */
uint32_t intern_find(const struct intern *table, const void *key);

uint32_t intern_count(const struct intern *table);
/* The key of a number from 1 to intern_count(). Valid until the next addition. */
const void *intern_key(const struct intern *table, uint32_t number);
size_t intern_key_size(const struct intern *table, uint32_t number);

size_t intern_memory_bytes(const struct intern *table);
