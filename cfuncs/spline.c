/* The natural cubic spline through points, given as x1, y1, x2, y2, ... with x increasing. */
#include <p3l/kernel.h>

/* The cubic between two neighbouring points. `bend` is the second derivative. */
typedef struct {
    double x0, y0, bend0, x1, y1, bend1;
} spline_piece;
P3L_RECORD(spline_piece, x0, y0, bend0, x1, y1, bend1);

static double width_of(const spline_piece *piece)
{
    return piece->x1 - piece->x0;
}

static double slope_of(const spline_piece *piece)
{
    return (piece->y1 - piece->y0) / width_of(piece);
}

/*
 * Equal slopes where two pieces meet, and no bend at either end, make a tridiagonal system.
 * Elimination leaves each piece with: true bend0 = bend0 - coupling * true bend1.
 */
static void solve_bends(spline_piece *pieces, double *coupling, size_t count)
{
    coupling[0] = 0;
    for (size_t i = 1; i < count; i++) {
        const spline_piece *before = &pieces[i - 1];
        double left = width_of(before), right = width_of(&pieces[i]);
        double pivot = 2 * (left + right) - left * coupling[i - 1];
        coupling[i] = right / pivot;
        pieces[i].bend0 =
            (6 * (slope_of(&pieces[i]) - slope_of(before)) - left * before->bend0) / pivot;
    }
    for (size_t i = count - 1; i > 0; i--) {
        pieces[i].bend0 -= coupling[i] * pieces[i].bend1;
        pieces[i - 1].bend1 = pieces[i].bend0;
    }
}

static int spline_fit(p3l_ctx *ctx, const p3l_f64_array *points, spline_piece_list *pieces)
{
    if (points->len < 4 || points->len % 2 != 0)
        return p3l_fail(ctx, "a spline needs at least 2 points, each an x and a y");
    pieces->len = points->len / 2 - 1;
    pieces->data = p3l_alloc(ctx, pieces->len * sizeof *pieces->data);
    double *coupling = p3l_alloc(ctx, pieces->len * sizeof *coupling);
    if (!pieces->data || !coupling)
        return P3L_ERROR;
    for (size_t i = 0; i < pieces->len; i++) {
        const double *p = points->data + 2 * i;
        if (!(p[0] < p[2]))
            return p3l_fail(ctx, "x must increase, but point %zu has %g after %g", i + 2, p[2],
                            p[0]);
        pieces->data[i] = (spline_piece){.x0 = p[0], .y0 = p[1], .x1 = p[2], .y1 = p[3]};
    }
    solve_bends(pieces->data, coupling, pieces->len);
    return P3L_OK;
}
P3L_KERNEL(spline_fit, f64_array, spline_piece_list);

typedef struct {
    int32_t steps;
} spline_options;
P3L_RECORD(spline_options, steps);

/* steps + 1 evenly spaced points of a piece, from end to end. */
static int spline_sample(p3l_ctx *ctx, const spline_piece *piece, p3l_f64_array *points)
{
    int32_t steps = ((const spline_options *)ctx->params)->steps;
    if (steps < 1)
        return p3l_fail(ctx, "steps must be at least 1, not %d", steps);
    points->len = 2 * ((size_t)steps + 1);
    points->data = p3l_alloc(ctx, points->len * sizeof *points->data);
    if (!points->data)
        return P3L_ERROR;
    double width = width_of(piece);
    for (size_t i = 0; i <= (size_t)steps; i++) {
        double t = (double)i / steps, u = 1 - t;
        double sag = (u * u * u - u) * piece->bend0 + (t * t * t - t) * piece->bend1;
        points->data[2 * i] = u * piece->x0 + t * piece->x1;
        points->data[2 * i + 1] = u * piece->y0 + t * piece->y1 + sag * width * width / 6;
    }
    return P3L_OK;
}
P3L_KERNEL(spline_sample, spline_piece, f64_array);
P3L_PARAMS(spline_sample, spline_options, .steps = 32);
