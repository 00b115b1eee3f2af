/* Items as one process sees them, and the paths that fix their random streams. */
#ifndef P3L_VALUES_ITEMS_H
#define P3L_VALUES_ITEMS_H

#include "values/type.h"

#include <p3l/abi.h>

/* With no data, the integers first, first + step, ... */
typedef struct items {
    const p3l_type *type;
    const void *data;
    uint64_t count;
    int64_t first, step;
} items;

static inline int64_t range_at(int64_t first, int64_t step, uint64_t index)
{
    return (int64_t)((uint64_t)first + (uint64_t)step * index);
}

static inline void *item_at(const p3l_type *type, const void *data, size_t index)
{
    return (char *)data + index * type->size;
}

static inline items items_slice(const items *all, uint64_t start, uint64_t count)
{
    return (items){all->type, all->data ? item_at(all->type, all->data, start) : NULL, count,
                   range_at(all->first, all->step, start), all->step};
}

/* Where an item came from: its position in the source, from 0, and the digest of its path. */
typedef struct origin {
    uint64_t position, key;
} origin;

/* Of what stems from no item of the source. Counted from 1 it is 0, which errors take for none. */
#define NO_POSITION UINT64_MAX

/* The key of element, part or turn `index` of what has the key `parent`. A source's key is 0. */
static inline uint64_t key_of_child(uint64_t parent, uint64_t index)
{
    return p3l_scramble_(parent + (index + 1) * UINT64_C(0xd1342543de82ef95));
}

/* The origins of consecutive items: listed, or else children of `parent` from `first` on. */
typedef struct lineage {
    uint64_t parent, first;
    const origin *listed;
} lineage;

static inline lineage lineage_from(const lineage *self, size_t start)
{
    return (lineage){self->parent, self->first + start, self->listed ? self->listed + start : NULL};
}

static inline origin origin_at(const lineage *self, size_t index)
{
    if (self->listed)
        return self->listed[index];
    return (origin){self->first + index, key_of_child(self->parent, self->first + index)};
}

#endif
