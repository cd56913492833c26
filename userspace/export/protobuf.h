/* A file that is one large message is written as a run of small ones: readers merge them. */
#pragma once

#include <glib.h>
#include <protobuf-c/protobuf-c.h>

static inline void protobuf_append(GString *bytes, const ProtobufCMessage *message)
{
    size_t length = bytes->len;
    g_string_set_size(bytes, length + protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, (uint8_t *)bytes->str + length);
}
