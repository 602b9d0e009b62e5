/* Errors, memory and files. Every failure ends the program with a message. */
#ifndef UTIL_H
#define UTIL_H

#include <stddef.h>

/* Prints as printf does, and exits with 1. */
#ifdef __GNUC__
__attribute__((noreturn, format(printf, 1, 2)))
#endif
void fail(const char *format, ...);

/* `count` zeroed items. */
void *allocate(size_t count, size_t item_bytes);

/* All of folder/name, followed by a zero byte. `folder` may be null. */
char *read_file(const char *folder, const char *name, size_t *bytes);

void write_file(const char *path, const void *contents, size_t bytes);

#endif
