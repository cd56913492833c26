/* Short ways to fill and read the members of json-c objects. */
#pragma once

#include <glib.h>
#include <json.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Keys are not copied: they must outlive the object, as literals do. */
void json_set(json_object *object, const char *key, json_object *value);
void json_set_int(json_object *object, const char *key, int64_t value);
void json_set_uint(json_object *object, const char *key, uint64_t value);
void json_set_bool(json_object *object, const char *key, bool value);
/* Takes any bytes, and makes them printable. NULL becomes null. */
void json_set_text(json_object *object, const char *key, const char *bytes);
/* A wall-clock time twice: in RFC 3339, and as it is. */
void json_set_time(json_object *object, const char *key, const char *ns_key, int64_t ns);

/* A missing member, or an object that is none, reads as 0, false or NULL. */
int64_t json_get_int(json_object *object, const char *key);
bool json_get_bool(json_object *object, const char *key);
const char *json_get_text(json_object *object, const char *key);
/* The length of an array, and 0 of anything else. */
size_t json_length(json_object *array);

/* On one line. Valid until the value changes. */
const char *json_line(json_object *value);
