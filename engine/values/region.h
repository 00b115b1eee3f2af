/*
 * Memory that is freed in the order of a stack. Small allocations are cut from private chunks.
 * Large ones come from the supply, which on a node is shared memory, so they travel with no copy.
 */
#ifndef P3L_VALUES_REGION_H
#define P3L_VALUES_REGION_H

#include "values/type.h"

#include <p3l/abi.h>

typedef struct chunk {
    struct chunk *below;
    char *start;
    size_t size;
} chunk;

/* Serves the regions of one thread. With no functions, large allocations use malloc. */
typedef struct supply {
    chunk *(*take)(struct supply *self, size_t size); /* NULL when memory has run out */
    void (*give)(struct supply *self, chunk *large);
    chunk *spare;
} supply;

void supply_free(supply *self);

typedef struct region {
    p3l_heap heap; /* the unused end of the top chunk */
    chunk *chunks, *large;
    supply *supply;
    uint64_t grown; /* roughly, all the bytes that it has ever taken */
} region;

/* A level to go back to. Zero is the bottom. */
typedef struct mark {
    char *next;
    chunk *large;
} mark;

void *region_alloc_slowly(region *self, size_t size);
void region_release_slowly(region *self, mark level);

/* Aligned to 16 bytes; NULL when memory has run out. */
static inline void *region_alloc(region *self, size_t size)
{
    if (UNLIKELY(size >= (size_t)(self->heap.end - self->heap.next)))
        return region_alloc_slowly(self, size);
    char *memory = self->heap.next;
    self->heap.next += round_up(size, 16);
    return memory;
}

static inline mark region_mark(const region *self)
{
    return (mark){self->heap.next, self->large};
}

static inline bool region_is_at(const region *self, mark level)
{
    return self->heap.next == level.next && self->large == level.large;
}

static inline bool chunk_holds(const chunk *self, const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)self->start <= self->size;
}

/* Whether all that is above the level lies in the top chunk. */
static inline bool region_is_near(const region *self, mark level)
{
    return self->large == level.large && self->chunks && chunk_holds(self->chunks, level.next);
}

/* A quick test, which may say no when unsure, that a release leaves `pointer` valid. */
static inline bool region_surely_keeps(const region *self, mark level, const void *pointer)
{
    return region_is_near(self, level) &&
           (uintptr_t)pointer - (uintptr_t)level.next >= (uintptr_t)(self->heap.next - level.next);
}

static inline void region_release(region *self, mark level)
{
    if (LIKELY(region_is_near(self, level)))
        self->heap.next = level.next;
    else
        region_release_slowly(self, level);
}

static inline void region_clear(region *self)
{
    region_release_slowly(self, (mark){0});
}

/*
 * Releases `self` to `level`, after moving to `keep` whatever the items point to above that level.
 * The items themselves must lie elsewhere. False when memory has run out.
 */
bool region_rescue(region *self, mark level, const p3l_type *type, void *items, size_t count,
                   region *keep);

#endif
