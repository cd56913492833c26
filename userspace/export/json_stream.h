/* Writes a report's JSON object piece by piece, so that only one array element is in memory. */
#pragma once

#include <stdio.h>

#include "analysis/view.h"
#include "base/json_fields.h"

struct json_stream {
    FILE *out;
    bool in_array, has_elements;
};

/* Every report starts with the range that it covers. */
struct json_stream json_stream_begin(FILE *out, struct range covered);
void json_stream_end(struct json_stream *stream);

/* Keys are plain literals. Values are released. An array ends at the next key. */
void json_stream_member(struct json_stream *stream, const char *key, json_object *value);
/* The caller writes the value. */
void json_stream_key(struct json_stream *stream, const char *key);
void json_stream_array(struct json_stream *stream, const char *key);
void json_stream_element(struct json_stream *stream, json_object *value);
