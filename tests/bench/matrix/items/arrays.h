/* 1 MiB of doubles, the first of which is the key. A step bends each of the others. */
#include "../keys.h"

#define ITEM f64_array
#define ITEM_LIST f64_array_list
#define ITEM_IS_GRID
typedef p3l_f64_array item;
typedef p3l_f64_array_list item_list;

enum { ROWS = 256, COLUMNS = 512, CELLS = ROWS * COLUMNS };

static inline item new_grid(p3l_ctx *ctx, int64_t key)
{
    item x = {room(ctx, CELLS * sizeof(double)), CELLS};
    x.data[0] = (double)key;
    return x;
}

static inline item item_make(p3l_ctx *ctx, int64_t key)
{
    item x = new_grid(ctx, key);
    for (uint32_t i = 1; i < CELLS; i++)
        x.data[i] = (int)(((uint32_t)key + i * i) % 256);
    return x;
}

static inline int64_t item_key(const item *x)
{
    return (int64_t)x->data[0];
}

static inline item item_step(p3l_ctx *ctx, const item *x)
{
    item y = new_grid(ctx, next_key(item_key(x)));
    for (size_t i = 1; i < CELLS; i++)
        y.data[i] = 300 * x->data[i] / (x->data[i] + 40);
    return y;
}

static inline int64_t item_digest(const item *x)
{
    int64_t digest = 0;
    for (size_t i = 0; i < CELLS; i += 4099)
        digest += (int64_t)(x->data[i] * 16);
    return digest;
}

static inline double mean_of(double up, double down, double left, double right)
{
    return (up + down + left + right) / 4;
}
