/* Where CPython keeps what a stack walk reads. tests/fixtures/python_layout.c checks the numbers.
 */
#pragma once

#include <linux/types.h>

/* The same in every version. */
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_LENGTH = 16,
    PYTHON_TYPE_BASIC_SIZE = 32,
    PYTHON_BYTES_DATA = 32,
    PYTHON_STRING_STATE = 32,
    PYTHON_STRING_WIDTH_SHIFT = 2,
    PYTHON_STRING_COMPACT = 1 << 5,
    PYTHON_STRING_ASCII = 1 << 6,
    PYTHON_OWNER_GENERATOR = 1,
    PYTHON_OWNER_C_STACK = 3,
    PYTHON_INSTRUCTION_BYTES = 2,
};

struct python_layout {
    __u8 thread_id, thread_frame;
    __u8 has_cframe, cframe_frame; /* without one, the thread points straight at its frame */
    __u8 cframe_previous;          /* 0 if entry frames mark the C stack instead */
    __u8 frame_code, frame_previous, frame_instruction, frame_owner;
    __u8 code_first_line, code_file, code_name, code_lines, code_first_traceable, code_instructions;
    __u8 ascii_data, compact_data;
};

enum {
    PYTHON_FIRST_MINOR = 11,
    PYTHON_LAST_MINOR = 13,
    PYTHON_LAYOUTS = PYTHON_LAST_MINOR - PYTHON_FIRST_MINOR + 1,
    PYTHON_TRAMPOLINE_MINOR = 12, /* -X perf begins here */
};

/* clang-format off */
static const struct python_layout python_layouts[PYTHON_LAYOUTS] = {
    {
        .thread_id = 152, .thread_frame = 56,
        .has_cframe = 1, .cframe_frame = 8, .cframe_previous = 16,
        .frame_code = 32, .frame_previous = 48, .frame_instruction = 56, .frame_owner = 69,
        .code_first_line = 72, .code_file = 112, .code_name = 128, .code_lines = 136,
        .code_first_traceable = 168, .code_instructions = 184,
        .ascii_data = 48, .compact_data = 72,
    },
    {
        .thread_id = 136, .thread_frame = 56,
        .has_cframe = 1, .cframe_frame = 0,
        .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
        .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
        .code_first_traceable = 176, .code_instructions = 192,
        .ascii_data = 40, .compact_data = 56,
    },
    {
        .thread_id = 152, .thread_frame = 72,
        .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
        .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
        .code_first_traceable = 184, .code_instructions = 200,
        .ascii_data = 40, .compact_data = 56,
    },
};
/* clang-format on */
