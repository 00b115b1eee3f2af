/* The plugin of host.c. */
#include <p3l/kernel.h>

static int collatz_steps(p3l_ctx *ctx, const int64_t *start, int64_t *steps)
{
    if (*start < 1)
        return p3l_fail(ctx, "the sequence starts at a positive number");
    *steps = 0;
    for (int64_t n = *start; n != 1; ++*steps)
        n = n % 2 ? 3 * n + 1 : n / 2;
    return P3L_OK;
}
P3L_KERNEL(collatz_steps, i64, i64);
