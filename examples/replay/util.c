#include "util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("error: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
    exit(1);
}

void *allocate(size_t count, size_t item_bytes) {
    void *memory = calloc(count ? count : 1, item_bytes);
    if (!memory) fail("out of memory");
    return memory;
}

char *read_file(const char *folder, const char *name, size_t *bytes) {
    char *path = allocate((folder ? strlen(folder) : 0) + strlen(name) + 2, 1);
    sprintf(path, "%s%s%s", folder ? folder : "", folder ? "/" : "", name);
    FILE *file = fopen(path, "rb");
    /* A folder opens too, but cannot be read. */
    int is_readable = file && (fgetc(file) != EOF || !ferror(file));
    long length = is_readable && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    if (length < 0) fail("cannot read %s: %s", path, strerror(errno));
    *bytes = (size_t)length;
    char *contents = allocate(*bytes + 1, 1);
    rewind(file);
    if (fread(contents, 1, *bytes, file) != *bytes) fail("cannot read all of %s", path);
    fclose(file);
    free(path);
    return contents;
}

void write_file(const char *path, const void *contents, size_t bytes) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(contents, 1, bytes, file) != bytes || fclose(file) != 0)
        fail("cannot write %s: %s", path, strerror(errno));
}
