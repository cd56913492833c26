#include "base/json_fields.h"

#include "base/text.h"
#include "base/wall_time.h"

void json_set(json_object *object, const char *key, json_object *value)
{
    json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT);
}

void json_set_int(json_object *object, const char *key, int64_t value)
{
    json_set(object, key, json_object_new_int64(value));
}

void json_set_uint(json_object *object, const char *key, uint64_t value)
{
    json_set(object, key, json_object_new_uint64(value));
}

void json_set_bool(json_object *object, const char *key, bool value)
{
    json_set(object, key, json_object_new_boolean(value));
}

void json_set_text(json_object *object, const char *key, const char *bytes)
{
    g_autofree char *text = bytes ? text_printable(bytes) : NULL;
    json_set(object, key, text ? json_object_new_string(text) : NULL);
}

void json_set_time(json_object *object, const char *key, const char *ns_key, int64_t ns)
{
    g_autofree char *text = format_time_utc(ns);
    json_set_text(object, key, text);
    json_set_int(object, ns_key, ns);
}

int64_t json_get_int(json_object *object, const char *key)
{
    return json_object_get_int64(json_object_object_get(object, key));
}

bool json_get_bool(json_object *object, const char *key)
{
    return json_object_get_boolean(json_object_object_get(object, key));
}

const char *json_get_text(json_object *object, const char *key)
{
    return json_object_get_string(json_object_object_get(object, key));
}

size_t json_length(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

const char *json_line(json_object *value)
{
    return json_object_to_json_string_ext(value,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}
