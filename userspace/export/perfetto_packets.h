/* Writes the packets of a Perfetto trace. They are of one sequence, which defines its stacks once.
 */
#pragma once

#include <stdio.h>

#include "export/code_table.h"
#include "export/perfetto.pb-c.h"

#define MESSAGE(type) PROTOBUF_C_MESSAGE_INIT(&pb__perfetto__##type##__descriptor)
#define PUT_PACKET(packets, ...) \
    packets_put(packets, &(Pb__Perfetto__Packet){MESSAGE(packet), __VA_ARGS__})

struct packets {
    FILE *out;
    GString *bytes;
    bool begun;
    struct code_table *code;
    uint32_t mappings, frames; /* how many are defined */
    GArray *modes;             /* of the stacks that are defined: 1 + the CPU's mode */
};

struct packets packets_begin(FILE *out);
void packets_clear(struct packets *packets);

void packets_put(struct packets *packets, Pb__Perfetto__Packet *packet);
/* Defines the stack if it is new. */
void packets_set_stack(struct packets *packets, const struct stack_time *time,
                       Pb__Perfetto__PerfSample *sample);
