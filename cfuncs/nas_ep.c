/* The NAS "embarrassingly parallel" benchmark, as a map and a reduction. */
#include "nas_ep.h"

#include <p3l/kernel.h>

#include <inttypes.h>
#include <string.h>

typedef struct {
    double sum_x, sum_y;
    int64_t pairs;
    p3l_i64_array annuli;
} ep_tally;
P3L_RECORD(ep_tally, sum_x, sum_y, pairs, annuli);

static int to_tally(p3l_ctx *ctx, const ep_sums *sums, ep_tally *tally)
{
    *tally = (ep_tally){sums->x, sums->y, 0, {p3l_alloc(ctx, sizeof sums->annuli), EP_ANNULI}};
    if (!tally->annuli.data)
        return P3L_ERROR;
    memcpy(tally->annuli.data, sums->annuli, sizeof sums->annuli);
    for (int i = 0; i < EP_ANNULI; i++)
        tally->pairs += sums->annuli[i];
    return P3L_OK;
}

static int ep_batch(p3l_ctx *ctx, const int64_t *batch, ep_tally *tally)
{
    if (*batch < 0)
        return p3l_fail(ctx, "batches count from 0, not %" PRId64, *batch);
    ep_sums sums = ep_sum_batch((uint64_t)*batch);
    return to_tally(ctx, &sums, tally);
}
P3L_KERNEL(ep_batch, i64, ep_tally);

static int ep_add(p3l_ctx *ctx, const ep_tally *a, const ep_tally *b, ep_tally *tally)
{
    if (a->annuli.len != EP_ANNULI || b->annuli.len != EP_ANNULI)
        return p3l_fail(ctx, "a tally has %d annuli", EP_ANNULI);
    ep_sums sums = {.x = a->sum_x + b->sum_x, .y = a->sum_y + b->sum_y};
    for (int i = 0; i < EP_ANNULI; i++)
        sums.annuli[i] = a->annuli.data[i] + b->annuli.data[i];
    return to_tally(ctx, &sums, tally);
}
P3L_OPERATOR(ep_add, ep_tally);
