/* The kernels of the benchmarks, written item by item as a user would. */
#include "work.h"

#include "../../cfuncs/relax.h"

#include <p3l/kernel.h>

#include <math.h>
#include <stdlib.h>

static int tiny(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    *out = work_tiny(*in);
    return P3L_OK;
}
P3L_KERNEL(tiny, i64, i64);

typedef struct {
    int64_t steps;
} spin_options;
P3L_RECORD(spin_options, steps);

static int spin(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    const spin_options *options = ctx->params;
    *out = work_spin(*in, options->steps);
    return P3L_OK;
}
P3L_KERNEL(spin, i64, i64);
P3L_PARAMS(spin, spin_options, .steps = 100);

static int big_item(p3l_ctx *ctx, const int64_t *in, p3l_f64_array *out)
{
    *out = (p3l_f64_array){p3l_alloc(ctx, BIG_ITEM_DOUBLES * sizeof(double)), BIG_ITEM_DOUBLES};
    if (!out->data)
        return P3L_ERROR;
    work_fill(*in, out->data);
    return P3L_OK;
}
P3L_KERNEL(big_item, i64, f64_array);

static int soften(p3l_ctx *ctx, const p3l_f64_array *in, p3l_f64_array *out)
{
    *out = (p3l_f64_array){p3l_alloc(ctx, in->len * sizeof(double)), in->len};
    if (!out->data)
        return P3L_ERROR;
    for (size_t i = 0; i < in->len; i++) {
        double x = in->data[i] / 1000;
        out->data[i] = x * (27 + x * x) / (27 + 9 * x * x) + sqrt(x);
    }
    return P3L_OK;
}
P3L_KERNEL(soften, f64_array, f64_array);

static int new_check(p3l_ctx *ctx)
{
    ctx->state = calloc(1, sizeof(work_check));
    return ctx->state ? P3L_OK : p3l_fail(ctx, "out of memory");
}

static void free_check(p3l_ctx *ctx)
{
    free(ctx->state);
}

static int give_checksum(p3l_ctx *ctx, int64_t *checksum)
{
    *checksum = work_checksum(ctx->state);
    return P3L_OK;
}

#define CHECKING_SINK(name, TYPE, digest)                                                          \
    static int name(p3l_ctx *ctx, const p3l_type_##TYPE *in)                                       \
    {                                                                                              \
        work_take(ctx->state, digest);                                                             \
        return P3L_OK;                                                                             \
    }                                                                                              \
    P3L_SINK(name, TYPE, give_checksum, i64);                                                      \
    P3L_SETUP(name, new_check, free_check)

CHECKING_SINK(check_i64, i64, *in);
CHECKING_SINK(check_u8, u8, *in);
CHECKING_SINK(check_big, f64_array, work_digest(in->data, in->len));
CHECKING_SINK(check_grid, f64_array, work_sample_f64(in->data, in->len));
CHECKING_SINK(check_sorted, i64_array, work_sample_i64(in->data, in->len));

static int scale_one(p3l_ctx *ctx, const double *in, double *out)
{
    (void)ctx;
    *out = work_scale(*in);
    return P3L_OK;
}
P3L_KERNEL(scale_one, f64, f64);

static int smooth(p3l_ctx *ctx, const p3l_f64_cell *cell, double *out)
{
    (void)ctx;
    *out = relax_mean(p3l_near2(cell, -1, 0), p3l_near2(cell, 1, 0), p3l_near2(cell, 0, -1),
                      p3l_near2(cell, 0, 1));
    return P3L_OK;
}
P3L_STENCIL(smooth, f64);

static int cell_value(p3l_ctx *ctx, const int64_t *index, double *out)
{
    (void)ctx;
    *out = work_cell(*index);
    return P3L_OK;
}
P3L_KERNEL(cell_value, i64, f64);

static int unsorted_value(p3l_ctx *ctx, const int64_t *index, int64_t *out)
{
    (void)ctx;
    *out = work_unsorted(*index);
    return P3L_OK;
}
P3L_KERNEL(unsorted_value, i64, i64);
