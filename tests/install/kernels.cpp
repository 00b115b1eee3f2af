// A plugin in C++, with records, parameters and the standard library.
#include <p3l/kernel.h>

#include <algorithm>
#include <vector>

struct extremes {
    double low, high;
};
P3L_RECORD(extremes, low, high);

struct scaling {
    double factor;
};
P3L_RECORD(scaling, factor);

static int scaled_extremes(p3l_ctx *ctx, const p3l_f64_array *in, extremes *out)
{
    if (in->len == 0)
        return p3l_fail(ctx, "no samples");
    std::vector<double> sorted(in->data, in->data + in->len);
    std::sort(sorted.begin(), sorted.end());
    double factor = static_cast<const scaling *>(ctx->params)->factor;
    *out = {sorted.front() * factor, sorted.back() * factor};
    return P3L_OK;
}
P3L_KERNEL(scaled_extremes, f64_array, extremes);
P3L_PARAMS(scaled_extremes, scaling, 10.0);
