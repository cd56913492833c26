/* The names and lines of the Python code that stacks have met, in all processes. */
#pragma once

#include <stdint.h>

#include "python_stack.h"

struct python_codes;

/* To stay within memory_bytes it forgets code, and has the kernel send what is still in use. */
struct python_codes *python_codes_new(struct python_sent *sent, uint64_t memory_bytes);
void python_codes_free(struct python_codes *codes);

void python_codes_add(struct python_codes *codes, const struct python_code_record *record);
/* The code of an interpreted frame, valid until the next call; NULL if it was forgotten. */
const struct python_code_record *python_codes_find(struct python_codes *codes, uint64_t frame);

/* In UTF-8; NULL if it could not be read. */
char *python_code_name(const struct python_code_record *code);
char *python_code_file(const struct python_code_record *code);
/* 0 if it has none, or none is known. */
uint32_t python_code_line(const struct python_code_record *code, uint32_t place);
