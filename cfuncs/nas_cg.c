/* The NAS conjugate gradient benchmark. Each product of matrix and vector is a p3l_maptask. */
#include "nas_cg.h"

#include <p3l/kernel.h>

#include <string.h>

enum { BLOCKS = 16, MAX_NONZEROS = 1000 };

typedef struct {
    int32_t order, nonzeros;
    double shift;
} cg_problem;
P3L_RECORD(cg_problem, order, nonzeros, shift);

/* What cg_make_matrix returns, and the parameters of the other kernels. See cg_sparse. */
typedef struct {
    p3l_i32_array row_start, columns;
    p3l_f64_array values;
    double shift;
} cg_matrix;
P3L_RECORD(cg_matrix, row_start, columns, values, shift);

static cg_sparse sparse_of(const cg_matrix *matrix)
{
    return (cg_sparse){(int32_t)matrix->row_start.len - 1, matrix->row_start.data,
                       matrix->columns.data, matrix->values.data};
}

static int cg_make_matrix(p3l_ctx *ctx, const cg_problem *problem, cg_matrix *matrix)
{
    int32_t order = problem->order, nonzeros = problem->nonzeros;
    if (nonzeros < 1 || nonzeros > order || nonzeros > MAX_NONZEROS)
        return p3l_fail(ctx, "nonzeros must be from 1 to the order, and at most %d", MAX_NONZEROS);
    size_t capacity = cg_capacity(order, nonzeros);
    if (capacity > INT32_MAX)
        return p3l_fail(ctx, "a matrix may have at most %d entries", INT32_MAX);
    cg_sparse sparse = {order, p3l_alloc(ctx, ((size_t)order + 1) * sizeof(int32_t)),
                        p3l_alloc(ctx, capacity * sizeof(int32_t)),
                        p3l_alloc(ctx, capacity * sizeof(double))};
    if (!sparse.row_start || !sparse.columns || !sparse.values ||
        !cg_generate(&sparse, nonzeros, problem->shift))
        return p3l_fail(ctx, "out of memory");
    size_t len = (size_t)sparse.row_start[order];
    *matrix = (cg_matrix){{sparse.row_start, (size_t)order + 1},
                          {sparse.columns, len},
                          {sparse.values, len},
                          problem->shift};
    return P3L_OK;
}
P3L_KERNEL(cg_make_matrix, cg_problem, cg_matrix);

typedef struct {
    int32_t first, count;
    p3l_f64_array vector;
} cg_rows;
P3L_RECORD(cg_rows, first, count, vector);

static int cg_multiply_rows(p3l_ctx *ctx, const cg_rows *rows, p3l_f64_array *product)
{
    cg_sparse matrix = sparse_of(ctx->params);
    if (rows->first < 0 || rows->count < 0 || (int64_t)rows->first + rows->count > matrix.order ||
        rows->vector.len != (size_t)matrix.order)
        return p3l_fail(ctx, "the rows or the vector do not fit the matrix");
    product->len = (size_t)rows->count;
    product->data = p3l_alloc(ctx, product->len * sizeof(double));
    if (!product->data)
        return P3L_ERROR;
    for (int32_t i = 0; i < rows->count; i++)
        product->data[i] = cg_row_product(&matrix, rows->first + i, rows->vector.data);
    return P3L_OK;
}
P3L_KERNEL(cg_multiply_rows, cg_rows, f64_array);
P3L_PARAMS(cg_multiply_rows, cg_matrix, .shift = 0);

static bool multiply(void *user, double *vector, double *product)
{
    p3l_ctx *ctx = user;
    int64_t order = sparse_of(ctx->params).order;
    cg_rows blocks[BLOCKS];
    p3l_f64_array parts[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        int32_t first = (int32_t)(order * i / BLOCKS), end = (int32_t)(order * (i + 1) / BLOCKS);
        blocks[i] = (cg_rows){first, end - first, {vector, (size_t)order}};
    }
    if (p3l_maptask(ctx, cg_multiply_rows, blocks, parts, BLOCKS) != P3L_OK)
        return false;
    for (int i = 0; i < BLOCKS; i++)
        if (parts[i].len > 0)
            memcpy(product + blocks[i].first, parts[i].data, parts[i].len * sizeof *product);
    return true;
}

typedef struct {
    p3l_f64_array x;
    int64_t steps;
    double zeta, residual;
} cg_state;
P3L_RECORD(cg_state, x, steps, zeta, residual);

/* One step of the inverse power method. */
static int cg_step(p3l_ctx *ctx, const cg_state *state, cg_state *next)
{
    const cg_matrix *matrix = ctx->params;
    size_t order = state->x.len;
    if (order == 0 || order + 1 != matrix->row_start.len)
        return p3l_fail(ctx, "x has %zu elements, which is not the matrix's order", order);
    double *x = p3l_alloc(ctx, order * sizeof *x), *scratch = p3l_alloc(ctx, 4 * order * sizeof *x);
    if (!x || !scratch)
        return P3L_ERROR;
    memcpy(x, state->x.data, order * sizeof *x);
    cg_estimate estimate;
    if (!cg_power_step(multiply, ctx, order, x, scratch, &estimate))
        return P3L_ERROR;
    *next =
        (cg_state){{x, order}, state->steps + 1, matrix->shift + estimate.zeta, estimate.residual};
    return P3L_OK;
}
P3L_KERNEL(cg_step, cg_state, cg_state);
P3L_PARAMS(cg_step, cg_matrix, .shift = 0);
