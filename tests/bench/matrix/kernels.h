/*
 * The arguments of every skeleton, for the kind of item in ITEM_HEADER. The plugin, the plain loop
 * and OpenMP all call these. programs.lua and peer.py hold the same in their languages.
 */
#ifndef MATRIX_KERNELS_H
#define MATRIX_KERNELS_H

#include ITEM_HEADER

enum { MOST_SPREAD = 3, MOST_LEAVES = 16 };

static inline int step(p3l_ctx *ctx, const item *in, item *out)
{
    *out = item_step(ctx, in);
    return P3L_OK;
}

static inline int keep(p3l_ctx *ctx, const item *in, bool *out)
{
    item next = item_step(ctx, in);
    *out = item_digest(&next) % 3 != 0;
    return P3L_OK;
}

static inline int again(p3l_ctx *ctx, const item *in, bool *out)
{
    *out = item_key(in) % 7 < 5;
    return P3L_OK;
}

static inline int spread(p3l_ctx *ctx, const item *in, item_list *out)
{
    out->len = (size_t)item_key(in) % (MOST_SPREAD + 1);
    out->data = room(ctx, MOST_SPREAD * sizeof(item));
    for (size_t i = 0; i < out->len; i++)
        out->data[i] = item_step(ctx, i ? &out->data[i - 1] : in);
    return P3L_OK;
}

static inline int running(p3l_ctx *ctx, int64_t *total, const item *in, item *out)
{
    item next = item_step(ctx, in);
    *total = (*total + item_digest(&next)) % KEYS;
    *out = item_make(ctx, *total);
    return P3L_OK;
}

static inline int combine(p3l_ctx *ctx, const item *a, const item *b, item *out)
{
    *out = item_make(ctx, (item_key(a) + item_key(b)) % KEYS);
    return P3L_OK;
}

/* The key's remainder is the size of the problem. */
static inline int is_leaf(p3l_ctx *ctx, const item *in, bool *out)
{
    *out = item_key(in) % MOST_LEAVES < 2;
    return P3L_OK;
}

static inline int split(p3l_ctx *ctx, const item *in, item_list *out)
{
    int64_t key = item_key(in), size = key % MOST_LEAVES;
    *out = (item_list){room(ctx, 2 * sizeof(item)), 2};
    out->data[0] = item_make(ctx, key - size / 2);
    out->data[1] = item_make(ctx, key - size + size / 2);
    return P3L_OK;
}

static inline int join(p3l_ctx *ctx, const item_list *in, item *out)
{
    return combine(ctx, &in->data[0], &in->data[1], out);
}

/* The items at positions first, first + 1, ... of the stream. */
static inline item_list make_vector(p3l_ctx *ctx, int64_t first, int64_t len)
{
    item_list vector = {room(ctx, (size_t)len * sizeof(item)), (size_t)len};
    for (int64_t i = 0; i < len; i++)
        vector.data[i] = item_make(ctx, (first + i) % KEYS);
    return vector;
}

/* The checksum changes if a result is wrong, lost, repeated or out of order. */
static inline void take(int64_t *checksum, const item *results, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *checksum = (*checksum * 31 + item_digest(&results[i])) % PRIME;
}

#endif
