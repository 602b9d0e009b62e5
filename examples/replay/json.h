/* As much of JSON as replay.json needs: its numbers are whole, and not negative. */
#ifndef JSON_H
#define JSON_H

#include <stddef.h>
#include <stdint.h>

typedef enum { JSON_NULL, JSON_NUMBER, JSON_STRING, JSON_LIST, JSON_OBJECT } JsonKind;

typedef struct Json {
    JsonKind kind;
    const char *key;    /* Its name, in an object. */
    uint64_t number;    /* False and true are 0 and 1. */
    const char *string; /* Escapes are left as they are; no name or path has any. */
    struct Json *items;
    size_t count;
} Json;

/* The result points into `text`, which is changed. */
Json json_parse(char *text);
void json_free(Json *value);

/* An object's member, or null if it is absent or is JSON's null. */
const Json *json_find(const Json *object, const char *key);

/* These fail unless the member is there, and is of their kind. */
const Json *json_list(const Json *object, const char *key);
const char *json_string(const Json *object, const char *key);
uint64_t json_number(const Json *object, const char *key);

/* A list's item, which must be a number under `limit`. */
uint64_t json_number_at(const Json *list, size_t index, uint64_t limit);

/* A member that must be a number under `limit`, such as a place in another list. */
size_t json_index(const Json *object, const char *key, size_t limit);

#endif
