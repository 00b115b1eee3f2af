#include "values/region.h"

#include "values/relocate.h"

#include <utlist.h>

enum { CHUNK_BYTES = 96 * KIB, LARGE_BYTES = 64 * KIB, CHUNK_HEADER = 32 };

static chunk *chunk_new(size_t size)
{
    chunk *self = size < SIZE_MAX / 2 ? malloc(CHUNK_HEADER + size) : NULL;
    if (self)
        *self = (chunk){NULL, (char *)self + CHUNK_HEADER, size};
    return self;
}

void supply_free(supply *self)
{
    chunk *spare, *next;
    LL_FOREACH_SAFE2(self->spare, spare, next, below) free(spare);
    self->spare = NULL;
}

void *region_alloc_slowly(region *self, size_t size)
{
    supply *source = self->supply;
    self->grown += max_u64(size, CHUNK_BYTES);
    if (size > LARGE_BYTES) {
        chunk *large = source->take ? source->take(source, size) : chunk_new(size);
        if (!large)
            return NULL;
        LL_PREPEND2(self->large, large, below);
        return large->start;
    }
    chunk *top = source->spare;
    if (top)
        source->spare = top->below;
    else if (!(top = chunk_new(CHUNK_BYTES)))
        return NULL;
    LL_PREPEND2(self->chunks, top, below);
    self->heap = (p3l_heap){top->start + round_up(size, 16), top->start + top->size};
    return top->start;
}

void region_release_slowly(region *self, mark level)
{
    supply *source = self->supply;
    while (self->large != level.large) {
        chunk *large = self->large;
        self->large = large->below;
        if (source->give)
            source->give(source, large);
        else
            free(large);
    }
    while (self->chunks && !chunk_holds(self->chunks, level.next)) {
        chunk *top = self->chunks;
        self->chunks = top->below;
        LL_PREPEND2(source->spare, top, below);
    }
    chunk *top = self->chunks;
    self->heap = (p3l_heap){level.next, top ? top->start + top->size : NULL};
}

/* Addresses that are about to be released. */
typedef struct doomed {
    uintptr_t start, end;
    chunk *large;
    bool wanted;
} doomed;

typedef struct rescuer {
    mover mover;
    region *keep;
    doomed *ranges; /* sorted */
    size_t count;
} rescuer;

static int by_start(const void *a, const void *b)
{
    uintptr_t left = ((const doomed *)a)->start, right = ((const doomed *)b)->start;
    return (left > right) - (left < right);
}

static doomed *find_range(const rescuer *self, uintptr_t address)
{
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (address < self->ranges[middle].start)
            high = middle;
        else if (address >= self->ranges[middle].end)
            low = middle + 1;
        else
            return &self->ranges[middle];
    }
    return NULL;
}

static void *rescue_span(mover *base, const void **data, size_t size, bool flat)
{
    (void)flat;
    rescuer *self = CONTAINER_OF(base, rescuer, mover);
    doomed *range = find_range(self, (uintptr_t)*data);
    if (!range)
        return (void *)*data;
    /* Keeping a whole allocation for a small part of it would be a leak of sorts. */
    if (range->large && (range->wanted || size >= range->large->size / 8)) {
        range->wanted = true;
        return (void *)*data;
    }
    void *copy = region_alloc(self->keep, size);
    if (copy)
        *data = memcpy(copy, *data, size);
    return copy;
}

/* Counts the ranges above `level`, and lists as many as `capacity` allows. */
static size_t list_doomed(const region *self, mark level, doomed *ranges, size_t capacity)
{
    size_t count = 0;
    for (chunk *large = self->large; large != level.large; large = large->below, count++)
        if (count < capacity)
            ranges[count] =
                (doomed){(uintptr_t)large->start, (uintptr_t)large->start + large->size, large};
    for (const chunk *top = self->chunks; top; top = top->below) {
        bool last = chunk_holds(top, level.next);
        if (count < capacity)
            ranges[count] = (doomed){(uintptr_t)(last ? level.next : top->start),
                                     (uintptr_t)top->start + top->size};
        count++;
        if (last)
            break;
    }
    return count;
}

bool region_rescue(region *self, mark level, const p3l_type *type, void *items, size_t count,
                   region *keep)
{
    if (type->flat || region_is_at(self, level)) {
        region_release(self, level);
        return true;
    }
    doomed few[8];
    rescuer walk = {{rescue_span}, keep, few, list_doomed(self, level, few, COUNT_OF(few))};
    if (walk.count > COUNT_OF(few)) {
        walk.ranges = NEW_ARRAY(doomed, walk.count);
        list_doomed(self, level, walk.ranges, walk.count);
    }
    if (walk.count > 1)
        qsort(walk.ranges, walk.count, sizeof *walk.ranges, by_start);
    bool moved = relocate(type, items, count, &walk.mover);
    for (chunk **link = &self->large; *link != level.large;) {
        chunk *large = *link;
        if (find_range(&walk, (uintptr_t)large->start)->wanted) {
            *link = large->below;
            LL_PREPEND2(keep->large, large, below);
            keep->grown += large->size;
        } else {
            link = &large->below;
        }
    }
    if (walk.ranges != few)
        free(walk.ranges);
    region_release(self, level);
    return moved;
}
