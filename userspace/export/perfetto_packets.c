#include "export/perfetto_packets.h"

#include <string.h>

#include "base/array.h"
#include "export/protobuf.h"

enum {
    SEQUENCE = 1,
    STATE_CLEARED = 1,
    STATE_NEEDED = 2,
};

enum cpu_mode {
    MODE_UNKNOWN,
    MODE_KERNEL,
    MODE_USER,
};

struct packets packets_begin(FILE *out)
{
    return (struct packets){out, g_string_new(NULL), .code = code_table_new(),
                            .modes = array_of_numbers()};
}

void packets_clear(struct packets *packets)
{
    g_string_free(packets->bytes, true);
    code_table_free(packets->code);
    g_array_unref(packets->modes);
}

void packets_put(struct packets *packets, Pb__Perfetto__Packet *packet)
{
    packet->trusted_packet_sequence_id = SEQUENCE;
    packet->sequence_flags = packets->begun ? STATE_NEEDED : STATE_CLEARED;
    packets->begun = true;
    g_string_truncate(packets->bytes, 0);
    protobuf_append(packets->bytes, &(Pb__Perfetto__Trace){MESSAGE(trace), packet}.base);
    fwrite(packets->bytes->str, 1, packets->bytes->len, packets->out);
}

#define PUT_INTERNED(packets, ...)       \
    PUT_PACKET(packets, .interned_data = \
                            &(Pb__Perfetto__InternedData){MESSAGE(interned_data), __VA_ARGS__})

static Pb__Perfetto__Text text_of(uint32_t id, const char *bytes, size_t size)
{
    return (Pb__Perfetto__Text){MESSAGE(text), id, {size, (uint8_t *)bytes}};
}

/* Every frame needs a mapping, so module 0 has one too, and ids are 1 + the module. */
static void put_mapping(struct packets *packets, uint32_t number)
{
    const struct code_module *module =
        number ? intern_key(packets->code->modules, number) : &(struct code_module){0};
    g_autoptr(GString) raw = g_string_new(NULL);
    for (const char *hex = code_table_text(packets->code, module->build_id);
         g_ascii_isxdigit(hex[0]) && g_ascii_isxdigit(hex[1]); hex += 2)
        g_string_append_c(raw,
                          (char)(g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1])));
    uint32_t id = number + 1;
    const char *name = code_table_text(packets->code, module->path);
    Pb__Perfetto__Text path = text_of(id, name, strlen(name));
    Pb__Perfetto__Text build_id = text_of(id, raw->str, raw->len);
    PUT_INTERNED(packets, .build_id = &build_id, .mapping_path = &path,
                 .mapping = &(Pb__Perfetto__Mapping){MESSAGE(mapping), id, id, id});
}

static void put_frame(struct packets *packets, uint32_t id)
{
    const struct code_function *function = intern_key(packets->code->functions, id);
    const char *text = code_table_text(packets->code, function->name);
    Pb__Perfetto__Text name = text_of(id, text, strlen(text));
    PUT_INTERNED(packets, .function_name = &name,
                 .frame = &(Pb__Perfetto__Frame){MESSAGE(frame), id, id, function->module + 1});
}

static enum cpu_mode put_callstack(struct packets *packets, uint32_t stack)
{
    const struct code_table *code = packets->code;
    while (packets->mappings <= intern_count(code->modules))
        put_mapping(packets, packets->mappings++);
    while (packets->frames < intern_count(code->functions))
        put_frame(packets, ++packets->frames);

    g_autoptr(GArray) functions = array_of_numbers();
    code_table_functions(code, stack, functions);
    uint32_t *ids = &g_array_index(functions, uint32_t, 0);
    PUT_INTERNED(packets, .callstack = &(Pb__Perfetto__Callstack){MESSAGE(callstack), stack,
                                                                  functions->len, ids});

    const struct code_function *leaf = intern_key(code->functions, ids[functions->len - 1]);
    if (!leaf->module)
        return MODE_UNKNOWN;
    const struct code_module *module = intern_key(code->modules, leaf->module);
    return module->code == REC_KERNEL ? MODE_KERNEL : MODE_USER;
}

void packets_set_stack(struct packets *packets, const struct stack_time *time,
                       Pb__Perfetto__PerfSample *sample)
{
    uint32_t stack = code_table_add_stack(packets->code, time);
    uint32_t *mode = array_number_at(packets->modes, stack);
    if (!*mode)
        *mode = 1 + put_callstack(packets, stack);
    sample->callstack_iid = stack;
    sample->cpu_mode = *mode - 1;
}
