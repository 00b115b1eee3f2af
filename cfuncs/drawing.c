/* Draws points x1, y1, x2, y2, ... as an SVG picture, with y upward and both axes to one scale. */
#include <p3l/kernel.h>

#include <math.h>
#include <stdio.h>

/* Coordinates lie within the picture, which bounds the length of their text. */
enum { LONG_SIDE = 800, MARGIN = 24, FRAME_BYTES = 512, POINT_BYTES = 16, DOT_BYTES = 64 };

typedef struct {
    p3l_f64_array dots; /* points to mark */
    bool filled;        /* close the line and fill it */
} drawing_options;
P3L_RECORD(drawing_options, dots, filled);

typedef struct {
    double left, right, bottom, top;
} bounds;

static int enclose(p3l_ctx *ctx, bounds *box, const p3l_f64_array *points)
{
    if (points->len % 2 != 0)
        return p3l_fail(ctx, "points are pairs of numbers, but there are %zu", points->len);
    for (size_t i = 0; i < points->len; i += 2) {
        double x = points->data[i], y = points->data[i + 1];
        if (!isfinite(x) || !isfinite(y))
            return p3l_fail(ctx, "point %zu is not finite", i / 2 + 1);
        *box = (bounds){fmin(box->left, x), fmax(box->right, x), fmin(box->bottom, y),
                        fmax(box->top, y)};
    }
    return P3L_OK;
}

typedef struct {
    p3l_bytes *text;
    size_t capacity;
} page;

__attribute__((format(printf, 2, 3))) static void put(page *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    p3l_bytes *text = self->text;
    text->len +=
        (size_t)vsnprintf(text->data + text->len, self->capacity - text->len, format, arguments);
    va_end(arguments);
}

static int draw_svg(p3l_ctx *ctx, const p3l_f64_array *line, p3l_bytes *svg)
{
    const drawing_options *options = ctx->params;
    const p3l_f64_array *dots = &options->dots;
    bounds box = {INFINITY, -INFINITY, INFINITY, -INFINITY};
    if (enclose(ctx, &box, line) != P3L_OK || enclose(ctx, &box, dots) != P3L_OK)
        return P3L_ERROR;
    double scale = LONG_SIDE / fmax(box.right - box.left, box.top - box.bottom);
    if (!isnormal(scale))
        return p3l_fail(ctx, "a picture needs two points that lie a measurable distance apart");

    page out = {svg, FRAME_BYTES + line->len / 2 * POINT_BYTES + dots->len / 2 * DOT_BYTES};
    svg->data = p3l_alloc(ctx, out.capacity);
    if (!svg->data)
        return P3L_ERROR;
    put(&out, "<svg xmlns='http://www.w3.org/2000/svg' width='%.0f' height='%.0f'>\n",
        (box.right - box.left) * scale + 2 * MARGIN, (box.top - box.bottom) * scale + 2 * MARGIN);
    put(&out, "<rect width='100%%' height='100%%' fill='white'/>\n");
    put(&out, "<%s stroke='#1f5fbf' stroke-linejoin='round' points='\n",
        options->filled ? "polygon fill='#d6e9fb'" : "polyline fill='none' stroke-width='2'");
    for (size_t i = 0; i < line->len; i += 2)
        put(&out, "%.2f,%.2f\n", MARGIN + (line->data[i] - box.left) * scale,
            MARGIN + (box.top - line->data[i + 1]) * scale);
    put(&out, "'/>\n");
    for (size_t i = 0; i < dots->len; i += 2)
        put(&out, "<circle cx='%.2f' cy='%.2f' r='4' fill='#e8710a'/>\n",
            MARGIN + (dots->data[i] - box.left) * scale,
            MARGIN + (box.top - dots->data[i + 1]) * scale);
    put(&out, "</svg>\n");
    return P3L_OK;
}
P3L_KERNEL(draw_svg, f64_array, bytes);
P3L_PARAMS(draw_svg, drawing_options, .filled = false);
