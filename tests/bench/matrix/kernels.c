/* The plugin of the matrix, built once for each kind of item. */
#include "kernels.h"

/* Expands ITEM and ITEM_LIST before a declaration pastes them. */
#define DECLARE(declaration, ...) declaration(__VA_ARGS__)

DECLARE(P3L_KERNEL, step, ITEM, ITEM);
DECLARE(P3L_KERNEL, keep, ITEM, boolean);
DECLARE(P3L_KERNEL, again, ITEM, boolean);
DECLARE(P3L_KERNEL, spread, ITEM, ITEM_LIST);
DECLARE(P3L_SCAN, running, i64, ITEM, ITEM);
DECLARE(P3L_OPERATOR, combine, ITEM);
DECLARE(P3L_KERNEL, is_leaf, ITEM, boolean);
DECLARE(P3L_KERNEL, split, ITEM, ITEM_LIST);
DECLARE(P3L_KERNEL, join, ITEM_LIST, ITEM);

static int make(p3l_ctx *ctx, const int64_t *position, item *out)
{
    *out = item_make(ctx, *position % KEYS);
    return P3L_OK;
}
DECLARE(P3L_KERNEL, make, i64, ITEM);

static int task(p3l_ctx *ctx, const item *in, item *out)
{
    bool leaf;
    is_leaf(ctx, in, &leaf);
    if (leaf)
        return step(ctx, in, out);
    item_list parts;
    item results[2];
    split(ctx, in, &parts);
    if (p3l_maptask(ctx, task, parts.data, results, 2) != P3L_OK)
        return P3L_ERROR;
    return combine(ctx, &results[0], &results[1], out);
}
DECLARE(P3L_KERNEL, task, ITEM, ITEM);

#ifdef ITEM_IS_GRID
static int blur(p3l_ctx *ctx, const p3l_f64_cell *cell, double *out)
{
    *out = mean_of(p3l_near2(cell, -1, 0), p3l_near2(cell, 1, 0), p3l_near2(cell, 0, -1),
                   p3l_near2(cell, 0, 1));
    return P3L_OK;
}
P3L_STENCIL(blur, f64);
#endif

static int new_number(p3l_ctx *ctx)
{
    ctx->state = calloc(1, sizeof(int64_t));
    return ctx->state ? P3L_OK : p3l_fail(ctx, "out of memory");
}

static void free_number(p3l_ctx *ctx)
{
    free(ctx->state);
}

typedef struct {
    int64_t count, width;
} extent;
P3L_RECORD(extent, count, width);

static int items(p3l_ctx *ctx, item *out)
{
    int64_t *drawn = ctx->state;
    if (*drawn == ((const extent *)ctx->params)->count)
        return P3L_END;
    *out = item_make(ctx, (*drawn)++ % KEYS);
    return P3L_OK;
}
DECLARE(P3L_SOURCE, items, ITEM);
P3L_PARAMS(items, extent, .count = 0);
P3L_SETUP(items, new_number, free_number);

static int vectors(p3l_ctx *ctx, item_list *out)
{
    const extent *size = ctx->params;
    int64_t *drawn = ctx->state;
    if (*drawn >= size->count)
        return P3L_END;
    *out = make_vector(ctx, *drawn, size->width);
    *drawn += size->width;
    return P3L_OK;
}
DECLARE(P3L_SOURCE, vectors, ITEM_LIST);
P3L_PARAMS(vectors, extent, .width = 1);
P3L_SETUP(vectors, new_number, free_number);

static int give_checksum(p3l_ctx *ctx, int64_t *checksum)
{
    *checksum = *(int64_t *)ctx->state;
    return P3L_OK;
}

static int check_item(p3l_ctx *ctx, const item *in)
{
    take(ctx->state, in, 1);
    return P3L_OK;
}
DECLARE(P3L_SINK, check_item, ITEM, give_checksum, i64);
P3L_SETUP(check_item, new_number, free_number);

static int check_vector(p3l_ctx *ctx, const item_list *in)
{
    take(ctx->state, in->data, in->len);
    return P3L_OK;
}
DECLARE(P3L_SINK, check_vector, ITEM_LIST, give_checksum, i64);
P3L_SETUP(check_vector, new_number, free_number);
