#include "recording/health.h"

#include <glib.h>
#include <string.h>

#define BY_CAUSE "_by_cause."

static const char *const names[HEALTH_COUNTER_COUNT] = {
#define X(id, name) name,
    HEALTH_COUNTERS(X)
#undef X
};

const char *health_name(enum health_counter counter)
{
    return names[counter];
}

enum health_counter health_counter_named(const char *name)
{
    enum health_counter counter = 0;
    while (counter < HEALTH_COUNTER_COUNT && g_strcmp0(names[counter], name) != 0)
        counter++;
    return counter;
}

void health_add(struct health *sum, const struct health *more)
{
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        sum->count[i] += more->count[i];
}

void health_subtract(struct health *sum, const struct health *part)
{
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        sum->count[i] -= part->count[i];
}

static uint64_t sum_of_causes(const struct health *health, const char *total)
{
    size_t length = strlen(total);
    uint64_t sum = 0;
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++)
        if (strncmp(names[i], total, length) == 0 && g_str_has_prefix(names[i] + length, BY_CAUSE))
            sum += health->count[i];
    return sum;
}

uint64_t health_samples_lost(const struct health *health)
{
    return sum_of_causes(health, "samples.lost");
}

uint64_t health_sched_lost(const struct health *health)
{
    return sum_of_causes(health, "sched.lost");
}

static void set_path(struct json_object *object, const char *path, uint64_t count)
{
    g_auto(GStrv) keys = g_strsplit(path, ".", 0);
    char **key = keys;
    for (; key[1]; key++) {
        if (!json_object_object_get(object, *key))
            json_object_object_add(object, *key, json_object_new_object());
        object = json_object_object_get(object, *key);
    }
    json_object_object_add(object, *key, json_object_new_uint64(count));
}

void health_to_json(const struct health *health, struct json_object *object)
{
    for (int i = 0; i < HEALTH_COUNTER_COUNT; i++) {
        const char *cause = strstr(names[i], BY_CAUSE);
        if (cause) {
            g_autofree char *total = g_strndup(names[i], cause - names[i]);
            set_path(object, total, sum_of_causes(health, total));
        }
        set_path(object, names[i], health->count[i]);
    }
}
