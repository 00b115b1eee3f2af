/* Two ways to relax a grid: Jacobi's as a stencil, and odd-even over-relaxation as row tasks. */
#include "relax.h"

#include <p3l/kernel.h>

#include <string.h>

static int heat_cell(p3l_ctx *ctx, const p3l_f64_cell *cell, double *out)
{
    if (cell->axes != 2 || cell->radius < 1)
        return p3l_fail(ctx, "needs a grid of 2 axes and a radius of at least 1");
    *out = relax_mean(p3l_near2(cell, -1, 0), p3l_near2(cell, 1, 0), p3l_near2(cell, 0, -1),
                      p3l_near2(cell, 0, 1));
    return P3L_OK;
}
P3L_STENCIL(heat_cell, f64);

typedef struct {
    p3l_f64_array rows; /* three: the one to relax, between its neighbours */
    bool odd;           /* which columns */
    double omega;
} relax_band;
P3L_RECORD(relax_band, rows, odd, omega);

static int relax_row(p3l_ctx *ctx, const relax_band *band, p3l_f64_array *relaxed)
{
    size_t size = band->rows.len / 3;
    if (size == 0 || band->rows.len % 3 != 0)
        return p3l_fail(ctx, "needs three rows of the same length");
    const double *above = band->rows.data, *row = above + size, *below = row + size;
    *relaxed = (p3l_f64_array){p3l_alloc(ctx, size * sizeof *row), size};
    if (!relaxed->data)
        return P3L_ERROR;
    memcpy(relaxed->data, row, size * sizeof *row);
    for (size_t j = band->odd ? 1 : 2; j + 1 < size; j += 2)
        relaxed->data[j] +=
            band->omega * (relax_mean(above[j], below[j], row[j - 1], row[j + 1]) - row[j]);
    return P3L_OK;
}
P3L_KERNEL(relax_row, relax_band, f64_array);

typedef struct {
    p3l_f64_array grid;
    int64_t sweeps;
    double omega;  /* of the last half sweep; 0 at the start */
    double change; /* the most that a cell moved in the last sweep */
} relax_state;
P3L_RECORD(relax_state, grid, sweeps, omega, change);

/* Cells of one colour of the chequerboard depend only on the other, so rows are independent. */
static int half_sweep(p3l_ctx *ctx, relax_state *state, size_t size, size_t colour)
{
    size_t inner = size - 2;
    relax_band *bands = p3l_alloc(ctx, inner * sizeof *bands);
    p3l_f64_array *rows = p3l_alloc(ctx, inner * sizeof *rows);
    if (!bands || !rows)
        return P3L_ERROR;
    state->omega = relax_next_omega(state->omega, size);
    for (size_t i = 0; i < inner; i++)
        bands[i] =
            (relax_band){{state->grid.data + i * size, 3 * size}, i % 2 == colour, state->omega};
    if (p3l_maptask(ctx, relax_row, bands, rows, inner) != P3L_OK)
        return P3L_ERROR;
    for (size_t i = 0; i < inner; i++)
        memcpy(state->grid.data + (i + 1) * size, rows[i].data, size * sizeof(double));
    return P3L_OK;
}

static int relax_sweep(p3l_ctx *ctx, const relax_state *state, relax_state *next)
{
    size_t cells = state->grid.len, size = (size_t)sqrt((double)cells);
    if (size < 3 || size * size != cells)
        return p3l_fail(ctx, "%zu cells are not a square grid of at least 3 by 3", cells);
    double *grid = p3l_alloc(ctx, cells * sizeof *grid);
    if (!grid)
        return P3L_ERROR;
    memcpy(grid, state->grid.data, cells * sizeof *grid);
    *next = (relax_state){{grid, cells}, state->sweeps + 1, state->omega, 0};
    if (half_sweep(ctx, next, size, 0) != P3L_OK || half_sweep(ctx, next, size, 1) != P3L_OK)
        return P3L_ERROR;
    for (size_t i = 0; i < cells; i++) {
        double change = fabs(grid[i] - state->grid.data[i]);
        if (!isfinite(change))
            return p3l_fail(ctx, "cell %zu is not finite", i + 1);
        next->change = change > next->change ? change : next->change;
    }
    return P3L_OK;
}
P3L_KERNEL(relax_sweep, relax_state, relax_state);
