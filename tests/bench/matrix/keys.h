/* Every kind of item carries a key, which decides what the skeletons do with it. */
#ifndef MATRIX_KEYS_H
#define MATRIX_KEYS_H

#include <p3l/kernel.h>

#include <stdlib.h>

/* All arithmetic stays below 2^53, so C, both Luas and Python agree. */
enum { KEYS = 1 << 24, PRIME = 1000000007 };

/* Its period is full, so a loop that waits for certain keys ends. */
static inline int64_t next_key(int64_t key)
{
    return (key * 1664525 + 1013904223) % KEYS;
}

static inline void *room(p3l_ctx *ctx, size_t size)
{
    void *memory = p3l_alloc(ctx, size);
    if (!memory)
        abort();
    return memory;
}

#endif
