#include "json.h"
#include "util.h"

#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 32 };

typedef struct {
    char *start, *at;
} Reader;

static void malformed(const Reader *reader) {
    fail("the JSON is malformed at byte %ld", (long)(reader->at - reader->start));
}

/* Passes white space, and then `token` if it is next. */
static int take(Reader *reader, const char *token) {
    reader->at += strspn(reader->at, " \t\r\n");
    if (strncmp(reader->at, token, strlen(token)) != 0) return 0;
    reader->at += strlen(token);
    return 1;
}

static void expect(Reader *reader, const char *token) {
    if (!take(reader, token)) malformed(reader);
}

static const char *rest_of_string(Reader *reader) {
    const char *string = reader->at;
    for (; *reader->at != '"'; reader->at++) {
        if (*reader->at == '\\') reader->at++;
        if (!*reader->at) malformed(reader);
    }
    *reader->at++ = 0;
    return string;
}

static Json read_value(Reader *reader, int depth);

static Json rest_of_items(Reader *reader, JsonKind kind, int depth) {
    Json value = {.kind = kind};
    const char *end = kind == JSON_LIST ? "]" : "}";
    if (depth == DEEPEST) malformed(reader);
    while (!take(reader, end)) {
        const char *key = NULL;
        if (value.count) expect(reader, ",");
        if (kind == JSON_OBJECT) {
            expect(reader, "\"");
            key = rest_of_string(reader);
            expect(reader, ":");
        }
        value.items = realloc(value.items, (value.count + 1) * sizeof(Json));
        if (!value.items) fail("out of memory");
        value.items[value.count] = read_value(reader, depth + 1);
        value.items[value.count++].key = key;
    }
    return value;
}

static Json read_value(Reader *reader, int depth) {
    if (take(reader, "{")) return rest_of_items(reader, JSON_OBJECT, depth);
    if (take(reader, "[")) return rest_of_items(reader, JSON_LIST, depth);
    if (take(reader, "\"")) return (Json){.kind = JSON_STRING, .string = rest_of_string(reader)};
    if (take(reader, "null")) return (Json){.kind = JSON_NULL};
    if (take(reader, "false")) return (Json){.kind = JSON_NUMBER, .number = 0};
    if (take(reader, "true")) return (Json){.kind = JSON_NUMBER, .number = 1};
    if (*reader->at < '0' || *reader->at > '9') malformed(reader);
    return (Json){.kind = JSON_NUMBER, .number = strtoull(reader->at, &reader->at, 10)};
}

Json json_parse(char *text) {
    Reader reader = {text, text};
    Json value = read_value(&reader, 0);
    expect(&reader, "");
    if (*reader.at) malformed(&reader);
    return value;
}

void json_free(Json *value) {
    for (size_t i = 0; i < value->count; i++) json_free(&value->items[i]);
    free(value->items);
}

const Json *json_find(const Json *object, const char *key) {
    for (size_t i = 0; object->kind == JSON_OBJECT && i < object->count; i++) {
        const Json *item = &object->items[i];
        if (strcmp(item->key, key) == 0 && item->kind != JSON_NULL) return item;
    }
    return NULL;
}

static const Json *member(const Json *object, const char *key, JsonKind kind) {
    const Json *found = json_find(object, key);
    if (!found || found->kind != kind) fail("`%s` is missing, or of the wrong kind", key);
    return found;
}

const Json *json_list(const Json *object, const char *key) {
    return member(object, key, JSON_LIST);
}

const char *json_string(const Json *object, const char *key) {
    return member(object, key, JSON_STRING)->string;
}

uint64_t json_number(const Json *object, const char *key) {
    return member(object, key, JSON_NUMBER)->number;
}

uint64_t json_number_at(const Json *list, size_t index, uint64_t limit) {
    const Json *item = index < list->count ? &list->items[index] : NULL;
    if (!item || item->kind != JSON_NUMBER || item->number >= limit)
        fail("item %zu of `%s` is missing, or out of range", index, list->key);
    return item->number;
}

size_t json_index(const Json *object, const char *key, size_t limit) {
    uint64_t number = json_number(object, key);
    if (number >= limit) fail("`%s` is out of range", key);
    return (size_t)number;
}
