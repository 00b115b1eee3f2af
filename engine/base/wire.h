/* Writing and reading sequences of MessagePack numbers and strings. Reading checks every bound. */
#ifndef P3L_BASE_WIRE_H
#define P3L_BASE_WIRE_H

#include "base/base.h"

/* Starts as zeros; the caller frees `data`. */
typedef struct writer {
    char *data;
    size_t len, capacity;
} writer;

void put_number(writer *self, uint64_t number);
/* `size` bytes of a struct that has only 64-bit integers. */
void put_numbers(writer *self, const void *numbers, size_t size);
void put_bytes(writer *self, const void *data, size_t len);
void put_text(writer *self, const char *text); /* may be NULL */
void put_value(writer *self, const p3l_value *value);

/* After a failure every read gives zero or NULL, so one check at the end is enough. */
typedef struct reader {
    const char *next, *end;
    bool failed;
} reader;

uint64_t get_number(reader *self);
void get_numbers(reader *self, void *numbers, size_t size);
/* A number of things that each take at least a byte, so that it is safe to allocate for them. */
size_t get_count(reader *self);
/* These point into the input, and are not aligned. */
const char *get_bytes(reader *self, size_t *len);
const char *get_text(reader *self);
p3l_value get_value(reader *self);

#endif
