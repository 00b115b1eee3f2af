/* Counts the ways to place N queens, with one task for every partial board. */
#include "queens.h"

#include <p3l/kernel.h>

#include <inttypes.h>

P3L_RECORD(queens_board, open, left, right);

static int queens_complete(p3l_ctx *ctx, const queens_board *board, int64_t *ways)
{
    queens_board next[QUEENS_MAX];
    int64_t ways_from[QUEENS_MAX];
    size_t count = queens_moves(board, next);
    if (count > 0 && p3l_maptask(ctx, queens_complete, next, ways_from, count) != P3L_OK)
        return P3L_ERROR;
    int64_t total = queens_solved(board);
    for (size_t i = 0; i < count; i++)
        total += ways_from[i];
    *ways = total;
    return P3L_OK;
}
P3L_KERNEL(queens_complete, queens_board, i64);

static int queens(p3l_ctx *ctx, const int64_t *size, int64_t *ways)
{
    if (*size < 1 || *size > QUEENS_MAX)
        return p3l_fail(ctx, "the board's size must be from 1 to %d, not %" PRId64, QUEENS_MAX,
                        *size);
    queens_board board = queens_empty((int)*size);
    return queens_complete(ctx, &board, ways);
}
P3L_KERNEL(queens, i64, i64);
