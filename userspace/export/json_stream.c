#include "export/json_stream.h"

#include <inttypes.h>

struct json_stream json_stream_begin(FILE *out, struct range covered)
{
    fprintf(out, "{\"since_ns\":%" PRId64 ",\n\"until_ns\":%" PRId64, covered.since_ns,
            covered.until_ns);
    return (struct json_stream){.out = out};
}

static void end_array(struct json_stream *stream)
{
    if (stream->in_array)
        fputc(']', stream->out);
    stream->in_array = stream->has_elements = false;
}

void json_stream_end(struct json_stream *stream)
{
    end_array(stream);
    fputs("}\n", stream->out);
}

void json_stream_key(struct json_stream *stream, const char *key)
{
    end_array(stream);
    fprintf(stream->out, ",\n\"%s\":", key);
}

void json_stream_member(struct json_stream *stream, const char *key, json_object *value)
{
    json_stream_key(stream, key);
    fputs(json_line(value), stream->out);
    json_object_put(value);
}

void json_stream_array(struct json_stream *stream, const char *key)
{
    json_stream_key(stream, key);
    fputc('[', stream->out);
    stream->in_array = true;
}

void json_stream_element(struct json_stream *stream, json_object *value)
{
    fputs(stream->has_elements ? ",\n " : "\n ", stream->out);
    fputs(json_line(value), stream->out);
    stream->has_elements = true;
    json_object_put(value);
}
