/*
 * The unit that moves: items in shared memory, with offsets in place of pointers, or just the
 * bounds of a range. A batch is a small value that holds references to its blocks; copy one with
 * batch_slice or batch_share and end it with batch_release. All zeros is "no batch".
 */
#ifndef P3L_VALUES_BATCH_H
#define P3L_VALUES_BATCH_H

#include "values/arena.h"
#include "values/items.h"
#include "values/region.h"

typedef struct holding {
    unsigned refs;
    size_t count;
    block **blocks;
} holding;

holding *holding_new(void);
/* Takes a reference to the block, unless it has one. */
void holding_add(holding *self, block *added);
void holding_add_all(holding *self, const holding *other); /* `other` may be NULL */
block *holding_find(const holding *self, uint64_t offset, uint64_t size);
/* As `identify` and `locate` of convert.h, among the shared arrays that it holds. */
bool holding_identify(const holding *self, uint64_t offset, uint64_t *id, uint64_t *within);
const void *share_locate(const arena *mapped, const block *share, const p3l_shared *slice);
void holding_release(holding *self);

typedef struct batch {
    const p3l_type *type;
    uint64_t count;
    uint64_t data; /* 0 for a range */
    int64_t first, step;
    uint64_t position; /* of the first item in its source or vector, unless there are `origins` */
    uint64_t origins;  /* of an array of origin, or 0 */
    /* In a reduction: the first item's rank. With a span, the items are the largest aligned
     * subtrees that cover that many ranks, left to right. */
    uint64_t rank, span;
    uint64_t bytes; /* the memory that it stands for */
    holding *holding;
} batch;

batch batch_share(const batch *self);
/* A slice that holds no reference, so it needs no lock and no release. */
batch batch_view(const batch *self, uint64_t start, uint64_t count);
batch batch_slice(const batch *self, uint64_t start, uint64_t count);
/* Takes the first `count` items off `self`. */
batch batch_take(batch *self, uint64_t count);
/* Appends `next` if it continues `self` in memory. */
bool batch_extend(batch *self, const batch *next);
void batch_release(batch *self);
/* All of a block as bytes. Takes the reference. */
batch batch_of_block(block *whole);

/* What is being packed. Spans that lie in `visible` blocks go by reference; the rest is copied. */
typedef struct packing {
    const arena *arena;
    const holding *visible;
    items items;
    lineage lineage;
} packing;

/* The space that batch_pack needs. Fails on an item that is malformed or past the size limit. */
bool batch_measure(const packing *what, uint64_t *size, p3l_error **error);
/* `space` is the offset of that many bytes of `home`. Both may be 0 if none are needed. */
batch batch_pack(const packing *what, block *home, uint64_t space);
/* Both, into a new block of the arena. */
bool batch_capture(arena *owner, const packing *what, batch *out, p3l_error **error);

/* Items that point into the read-only mapping. Fails if an offset leaves the batch's blocks. */
bool batch_open(const arena *mapped, const batch *self, region *memory, items *out,
                p3l_error **error);
lineage batch_lineage(const arena *mapped, const batch *self, uint64_t parent);

#endif
