/*
 * One host's shared memory: a sparse memfd that every process maps twice, so that inputs are
 * read-only. It has no name, so nothing is left of it when the last process ends. Only the host's
 * hub allocates, under its owner's lock; nodes use the blocks that messages name.
 */
#ifndef P3L_VALUES_ARENA_H
#define P3L_VALUES_ARENA_H

#include "base/base.h"

#include <uthash.h>

typedef struct arena arena;

typedef struct block {
    uint64_t offset, size; /* the offset is never 0 */
    /* Nonzero if its content never changes, and is then unique to that content for the life of
     * the driver, so that another host need be sent it only once. */
    uint64_t resident;
    unsigned refs;
    arena *owner; /* NULL on a node, where a block is only a description */
    struct block *next_free;
    uint64_t freed_at;
    UT_hash_handle hh;
} block;

/* In `resident`: the block is a shared array, and `resident` is its id. */
#define RESIDENT_SHARE (UINT64_C(1) << 48)

enum { ARENA_CLASSES = 64, PREFAULT_BYTES = 256 * KIB };

struct arena {
    int fd;
    const char *readable;
    char *writable;
    uint64_t size;
    _Atomic unsigned char *mapped; /* for each PREFAULT_BYTES: when this process last mapped them */

    uint64_t unused; /* offsets from here on have never been handed out */
    uint64_t opened; /* and from here on are not yet writable */
    block *live;     /* by offset */
    /* By log2 of the size. A warm block still has its pages. */
    block *warm[ARENA_CLASSES], *cold[ARENA_CLASSES];
    uint64_t warm_bytes, warm_limit;
};

enum { ARENA_CPUS = 1024 };

/* Lies before the first block. */
typedef struct arena_header {
    _Atomic uint64_t seats[ARENA_CPUS]; /* by CPU: who is working there, or 0 */
    _Atomic unsigned char
        chills[]; /* for each PREFAULT_BYTES: how often its pages were given back */
} arena_header;

static inline arena_header *arena_header_of(const arena *self)
{
    return (arena_header *)self->writable;
}

arena *arena_create(p3l_error **error);
/* For a node. Takes `fd`. */
arena *arena_attach(int fd, p3l_error **error);
void arena_free(arena *self);

/* At least `size` bytes of any content, with one reference; NULL when the arena is full. */
block *arena_alloc(arena *self, uint64_t size);
/* The live block that starts at `offset`, or NULL. */
block *arena_find(arena *self, uint64_t offset);
/* Gives back the pages of blocks that have lain free for a while. Returns when to call it again. */
uint64_t arena_trim(arena *self, uint64_t now);

/* Maps the pages of a large span that is about to be written, which costs a fifth of faulting them
 * in one by one. Needs no lock. */
void arena_prefault(const arena *self, uint64_t offset, uint64_t size);
/* Copies bytes in. Needs no lock. */
void arena_fill(const arena *self, uint64_t offset, const void *data, uint64_t size);

/* Where a pointer into either mapping points; 0 for any other pointer. */
static inline uint64_t arena_offset(const arena *self, const void *pointer)
{
    uint64_t offset = (uintptr_t)pointer - (uintptr_t)self->readable;
    if (offset >= self->size)
        offset = (uintptr_t)pointer - (uintptr_t)self->writable;
    return offset < self->size ? offset : 0;
}

static inline bool block_holds(const block *self, uint64_t offset, uint64_t size)
{
    return offset - self->offset < self->size && size <= self->size - (offset - self->offset);
}

static inline block *block_retain(block *self)
{
    self->refs++;
    return self;
}

void block_release(block *self);

#endif
