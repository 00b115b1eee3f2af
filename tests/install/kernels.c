/* Kernels for the hosts in this folder. */
#include <p3l/kernel.h>

#include <signal.h>
#include <unistd.h>

static int square(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    if (*in < 0)
        return p3l_fail(ctx, "%lld is negative", (long long)*in);
    *out = *in * *in;
    return P3L_OK;
}
P3L_KERNEL(square, i64, i64);

static int crash_on_three(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    if (*in == 3)
        raise(SIGSEGV);
    *out = *in;
    return P3L_OK;
}
P3L_KERNEL(crash_on_three, i64, i64);

static int never_return(p3l_ctx *ctx, const int64_t *in, int64_t *out)
{
    (void)ctx;
    (void)in;
    (void)out;
    for (;;)
        pause();
    return P3L_OK;
}
P3L_KERNEL(never_return, i64, i64);
