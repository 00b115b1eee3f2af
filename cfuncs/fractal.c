/* Curves in the manner of Koch's: parts of an fddc that replaces each segment by a generator. */
#include <p3l/kernel.h>

typedef struct {
    double x0, y0, x1, y1;
    int32_t depth; /* replacements still to make */
} fractal_segment;
P3L_RECORD(fractal_segment, x0, y0, x1, y1, depth);

/* The corners x1, y1, x2, y2, ... of what replaces the segment from (0, 0) to (1, 0). */
typedef struct {
    p3l_f64_array corners;
} fractal_generator;
P3L_RECORD(fractal_generator, corners);

static int fractal_atomic(p3l_ctx *ctx, const fractal_segment *segment, bool *atomic)
{
    (void)ctx;
    *atomic = segment->depth <= 0;
    return P3L_OK;
}
P3L_KERNEL(fractal_atomic, fractal_segment, boolean);

/* Only the end: the start is the end of the segment before. */
static int fractal_solve(p3l_ctx *ctx, const fractal_segment *segment, p3l_f64_array *end)
{
    *end = (p3l_f64_array){p3l_alloc(ctx, 2 * sizeof *end->data), 2};
    if (!end->data)
        return P3L_ERROR;
    end->data[0] = segment->x1;
    end->data[1] = segment->y1;
    return P3L_OK;
}
P3L_KERNEL(fractal_solve, fractal_segment, f64_array);

static int fractal_split(p3l_ctx *ctx, const fractal_segment *whole, fractal_segment_list *parts)
{
    p3l_f64_array corners = ((const fractal_generator *)ctx->params)->corners;
    if (corners.len == 0 || corners.len % 2 != 0)
        return p3l_fail(ctx, "a generator needs at least one corner, each an x and a y");
    parts->len = corners.len / 2 + 1;
    parts->data = p3l_alloc(ctx, parts->len * sizeof *parts->data);
    if (!parts->data)
        return P3L_ERROR;
    double dx = whole->x1 - whole->x0, dy = whole->y1 - whole->y0;
    fractal_segment rest = *whole;
    rest.depth = whole->depth > 0 ? whole->depth - 1 : 0;
    for (size_t i = 0; i + 1 < parts->len; i++) {
        double along = corners.data[2 * i], across = corners.data[2 * i + 1];
        parts->data[i] = rest;
        rest.x0 = parts->data[i].x1 = whole->x0 + along * dx - across * dy;
        rest.y0 = parts->data[i].y1 = whole->y0 + along * dy + across * dx;
    }
    parts->data[parts->len - 1] = rest;
    return P3L_OK;
}
P3L_KERNEL(fractal_split, fractal_segment, fractal_segment_list);
P3L_PARAMS(fractal_split, fractal_generator, .corners = {NULL, 0});
