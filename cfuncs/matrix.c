/* The product of two square matrices, stored row by row, one task for each block of the result. */
#include <p3l/kernel.h>

#include <inttypes.h>
#include <string.h>

/* Blocks count from 0, row by row. Those at the right and the bottom may be smaller. */
typedef struct {
    p3l_f64_array a, b;
    int32_t size, block;
} matrix_product;
P3L_RECORD(matrix_product, a, b, size, block);

typedef struct {
    size_t top, left, rows, columns;
} region;

static size_t blocks_across(const matrix_product *product)
{
    return ((size_t)product->size + (size_t)product->block - 1) / (size_t)product->block;
}

static size_t block_count(const matrix_product *product)
{
    return blocks_across(product) * blocks_across(product);
}

static region region_of(const matrix_product *product, size_t index)
{
    size_t size = (size_t)product->size, block = (size_t)product->block;
    size_t top = index / blocks_across(product) * block;
    size_t left = index % blocks_across(product) * block;
    return (region){top, left, size - top < block ? size - top : block,
                    size - left < block ? size - left : block};
}

static int check_product(p3l_ctx *ctx)
{
    const matrix_product *product = ctx->params;
    if (product->size < 1 || product->block < 1)
        return p3l_fail(ctx, "size and block must be at least 1");
    size_t cells = (size_t)product->size * (size_t)product->size;
    if (product->a.len != cells || product->b.len != cells)
        return p3l_fail(ctx, "a and b must have %zu elements each, not %zu and %zu", cells,
                        product->a.len, product->b.len);
    return P3L_OK;
}

static void add_multiple(double *restrict sum, double factor, const double *row, size_t len)
{
    for (size_t j = 0; j < len; j++)
        sum[j] += factor * row[j];
}

static int matrix_block(p3l_ctx *ctx, const int64_t *index, p3l_f64_array *block)
{
    const matrix_product *product = ctx->params;
    if ((uint64_t)*index >= block_count(product))
        return p3l_fail(ctx, "block %" PRId64 " is not from 0 to %zu", *index,
                        block_count(product) - 1);
    region at = region_of(product, (size_t)*index);
    size_t size = (size_t)product->size;
    block->len = at.rows * at.columns;
    block->data = p3l_alloc(ctx, block->len * sizeof *block->data);
    if (!block->data)
        return P3L_ERROR;
    memset(block->data, 0, block->len * sizeof *block->data);
    for (size_t k = 0; k < size; k++)
        for (size_t i = 0; i < at.rows; i++)
            add_multiple(block->data + i * at.columns, product->a.data[(at.top + i) * size + k],
                         product->b.data + k * size + at.left, at.columns);
    return P3L_OK;
}
P3L_KERNEL(matrix_block, i64, f64_array);
P3L_PARAMS(matrix_block, matrix_product, .block = 64);
P3L_SETUP(matrix_block, check_product, NULL);

static int matrix_assemble(p3l_ctx *ctx, const p3l_f64_array_list *blocks, p3l_f64_array *whole)
{
    const matrix_product *product = ctx->params;
    if (blocks->len != block_count(product))
        return p3l_fail(ctx, "needs %zu blocks, not %zu", block_count(product), blocks->len);
    size_t size = (size_t)product->size;
    *whole = (p3l_f64_array){p3l_alloc(ctx, size * size * sizeof *whole->data), size * size};
    if (!whole->data)
        return P3L_ERROR;
    for (size_t index = 0; index < blocks->len; index++) {
        region at = region_of(product, index);
        if (blocks->data[index].len != at.rows * at.columns)
            return p3l_fail(ctx, "block %zu is not %zu by %zu", index, at.rows, at.columns);
        for (size_t i = 0; i < at.rows; i++)
            memcpy(whole->data + (at.top + i) * size + at.left,
                   blocks->data[index].data + i * at.columns, at.columns * sizeof *whole->data);
    }
    return P3L_OK;
}
P3L_KERNEL(matrix_assemble, f64_array_list, f64_array);
P3L_PARAMS(matrix_assemble, matrix_product, .block = 64);
P3L_SETUP(matrix_assemble, check_product, NULL);
