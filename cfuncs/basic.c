/* Small general kernels, for first steps and for gluing others together. */
#include <p3l/kernel.h>

#include <math.h>

static int identity(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    *out = *in;
    return P3L_OK;
}
P3L_KERNEL(identity, i64, i64);

/* Integer arithmetic wraps around, as it does in Lua 5.4. */
static int increment(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    *out = (int64_t)((uint64_t)*in + 1);
    return P3L_OK;
}
P3L_KERNEL(increment, i64, i64);

static int square(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    *out = (int64_t)((uint64_t)*in * (uint64_t)*in);
    return P3L_OK;
}
P3L_KERNEL(square, i64, i64);

static int is_even(p3l_ctx *ctx, const int64_t *in, bool *out)
{
    (void)ctx;
    *out = *in % 2 == 0;
    return P3L_OK;
}
P3L_KERNEL(is_even, i64, boolean);

static int is_prime(p3l_ctx *ctx, const int64_t *in, bool *out)
{
    (void)ctx;
    int64_t n = *in;
    bool prime = n == 2 || (n > 2 && n % 2 != 0);
    for (int64_t divisor = 3; prime && divisor <= n / divisor; divisor += 2)
        prime = n % divisor != 0;
    *out = prime;
    return P3L_OK;
}
P3L_KERNEL(is_prime, i64, boolean);

static int to_f64(p3l_ctx *ctx, const int64_t *in, double *out)
{
    (void)ctx;
    *out = (double)*in;
    return P3L_OK;
}
P3L_KERNEL(to_f64, i64, f64);

static int square_root(p3l_ctx *ctx, const double *in, double *out)
{
    if (*in < 0)
        return p3l_fail(ctx, "%g has no square root", *in);
    *out = sqrt(*in);
    return P3L_OK;
}
P3L_KERNEL(square_root, f64, f64);

typedef struct {
    double factor, offset;
} scale_options;
P3L_RECORD(scale_options, factor, offset);

static int scale(p3l_ctx *ctx, const double *in, double *out)
{
    const scale_options *options = ctx->params;
    *out = *in * options->factor + options->offset;
    return P3L_OK;
}
P3L_KERNEL(scale, f64, f64);
P3L_PARAMS(scale, scale_options, .factor = 1);

static int add(p3l_ctx *ctx, const double *a, const double *b, double *out)
{
    (void)ctx;
    *out = *a + *b;
    return P3L_OK;
}
P3L_OPERATOR(add, f64);

static int add_i64(p3l_ctx *ctx, const int64_t *a, const int64_t *b, int64_t *out)
{
    (void)ctx;
    *out = (int64_t)((uint64_t)*a + (uint64_t)*b);
    return P3L_OK;
}
P3L_OPERATOR(add_i64, i64);

static int running_sum(p3l_ctx *ctx, double *sum, const double *in, double *out)
{
    (void)ctx;
    *out = *sum += *in;
    return P3L_OK;
}
P3L_SCAN(running_sum, f64, f64, f64);

static int concatenate(p3l_ctx *ctx, const p3l_f64_array_list *parts, p3l_f64_array *whole)
{
    for (size_t i = 0; i < parts->len; i++)
        whole->len += parts->data[i].len;
    double *next = whole->data = p3l_alloc(ctx, whole->len * sizeof *next);
    if (!next)
        return P3L_ERROR;
    for (size_t i = 0; i < parts->len; i++)
        for (size_t j = 0; j < parts->data[i].len; j++)
            *next++ = parts->data[i].data[j];
    return P3L_OK;
}
P3L_KERNEL(concatenate, f64_array_list, f64_array);
