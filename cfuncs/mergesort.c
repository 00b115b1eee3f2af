/* Merge sort as the four parts of an fddc of degree 2, dividing all the way down to pairs. */
#include "mergesort.h"

#include <p3l/kernel.h>

static int mergesort_atomic(p3l_ctx *ctx, const p3l_i64_array *numbers, bool *atomic)
{
    (void)ctx;
    *atomic = numbers->len <= 2;
    return P3L_OK;
}
P3L_KERNEL(mergesort_atomic, i64_array, boolean);

static int mergesort_solve(p3l_ctx *ctx, const p3l_i64_array *numbers, p3l_i64_array *sorted)
{
    if (numbers->len > 2)
        return p3l_fail(ctx, "sorts at most 2 numbers, not %zu", numbers->len);
    *sorted = *numbers;
    if (numbers->len < 2)
        return P3L_OK;
    sorted->data = p3l_alloc(ctx, 2 * sizeof *sorted->data);
    if (!sorted->data)
        return P3L_ERROR;
    mergesort_pair(numbers->data, sorted->data);
    return P3L_OK;
}
P3L_KERNEL(mergesort_solve, i64_array, i64_array);

/* The halves point into the input. */
static int mergesort_split(p3l_ctx *ctx, const p3l_i64_array *numbers, p3l_i64_array_list *halves)
{
    halves->len = 2;
    halves->data = p3l_alloc(ctx, 2 * sizeof *halves->data);
    if (!halves->data)
        return P3L_ERROR;
    size_t middle = numbers->len / 2;
    halves->data[0] = (p3l_i64_array){numbers->data, middle};
    halves->data[1] = (p3l_i64_array){numbers->data + middle, numbers->len - middle};
    return P3L_OK;
}
P3L_KERNEL(mergesort_split, i64_array, i64_array_list);

static int mergesort_join(p3l_ctx *ctx, const p3l_i64_array_list *halves, p3l_i64_array *sorted)
{
    if (halves->len != 2)
        return p3l_fail(ctx, "merges 2 arrays, not %zu", halves->len);
    p3l_i64_array left = halves->data[0], right = halves->data[1];
    sorted->len = left.len + right.len;
    sorted->data = p3l_alloc(ctx, sorted->len * sizeof *sorted->data);
    if (!sorted->data)
        return P3L_ERROR;
    mergesort_merge(left.data, left.len, right.data, right.len, sorted->data);
    return P3L_OK;
}
P3L_KERNEL(mergesort_join, i64_array_list, i64_array);
