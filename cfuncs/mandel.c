/* The Mandelbrot set, one item a pixel, and a sink that makes a picture of the pixels. */
/* pkg-config: libpng */
#include "mandel.h"
#include "png_writer.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_SIDE = 1000000 }; /* libpng's own limit */

/* One table describes the picture to every kernel here. */
typedef struct {
    int32_t width, height, iterations;
    double center_x, center_y, span;
    p3l_bytes path;
} mandel_image;
P3L_RECORD(mandel_image, width, height, iterations, center_x, center_y, span, path);

#define DEFAULT_PATH "mandel.png"
#define DEFAULT_IMAGE                                                                              \
    .width = 2000, .height = 2000, .iterations = 1000, .center_x = MANDEL_CENTER_X,                \
    .span = MANDEL_SPAN, .path = {DEFAULT_PATH, sizeof DEFAULT_PATH - 1}

static int check_image(p3l_ctx *ctx, const mandel_image *image)
{
    if (image->width < 1 || image->width > MAX_SIDE || image->height < 1 ||
        image->height > MAX_SIDE)
        return p3l_fail(ctx, "width and height must be from 1 to %d, not %d and %d", MAX_SIDE,
                        image->width, image->height);
    if (image->iterations < 1)
        return p3l_fail(ctx, "iterations must be at least 1, not %d", image->iterations);
    if (image->span <= 0 || !isfinite(image->span + image->center_x + image->center_y))
        return p3l_fail(ctx, "span must be positive, and it and the centre finite");
    return P3L_OK;
}

static void free_state(p3l_ctx *ctx)
{
    free(ctx->state);
}

static int prepare_view(p3l_ctx *ctx)
{
    const mandel_image *image = ctx->params;
    if (check_image(ctx, image) != P3L_OK)
        return P3L_ERROR;
    mandel_view *view = ctx->state = malloc(sizeof *view);
    if (!view)
        return p3l_fail(ctx, "out of memory");
    *view = mandel_view_of(image->width, image->height, image->iterations, image->center_x,
                           image->center_y, image->span);
    return P3L_OK;
}

static int check_pixels(p3l_ctx *ctx, const int64_t *pixels, size_t count)
{
    const mandel_image *image = ctx->params;
    int64_t last = (int64_t)image->width * image->height - 1;
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)pixels[i] > (uint64_t)last)
            return p3l_fail(ctx, "pixel %" PRId64 " is not from 0 to %" PRId64, pixels[i], last);
    return P3L_OK;
}

static int color_pixel(p3l_ctx *ctx, const int64_t *pixels, uint8_t *shades, size_t count)
{
    if (check_pixels(ctx, pixels, count) != P3L_OK)
        return P3L_ERROR;
    mandel_pixels(ctx->state, pixels, shades, count);
    return P3L_OK;
}
P3L_BATCH_KERNEL(color_pixel, i64, u8);
P3L_PARAMS(color_pixel, mandel_image, DEFAULT_IMAGE);
P3L_SETUP(color_pixel, prepare_view, free_state);

static int color_pixel_scalar(p3l_ctx *ctx, const int64_t *pixel, uint8_t *shade)
{
    if (check_pixels(ctx, pixel, 1) != P3L_OK)
        return P3L_ERROR;
    *shade = mandel_pixel(ctx->state, *pixel);
    return P3L_OK;
}
P3L_KERNEL(color_pixel_scalar, i64, u8);
P3L_PARAMS(color_pixel_scalar, mandel_image, DEFAULT_IMAGE);
P3L_SETUP(color_pixel_scalar, prepare_view, free_state);

/* Black for the set; around it night blue, through white and gold, to embers at its edge. */
static void fill_palette(png_color palette[PALETTE_SIZE])
{
    static const struct {
        int shade, red, green, blue;
    } stops[] = {{1, 4, 6, 28},       {28, 12, 28, 92},     {58, 32, 107, 203},
                 {92, 160, 215, 245}, {112, 245, 252, 250}, {142, 255, 200, 60},
                 {180, 235, 110, 15}, {220, 150, 30, 30},   {255, 60, 8, 40}};
    palette[MANDEL_INSIDE] = (png_color){0, 0, 0};
    for (int shade = 1, i = 0; shade < PALETTE_SIZE; shade++) {
        if (shade > stops[i + 1].shade)
            i++;
        int past = shade - stops[i].shade, ahead = stops[i + 1].shade - shade, gap = past + ahead;
        palette[shade] =
            (png_color){(png_byte)((stops[i].red * ahead + stops[i + 1].red * past) / gap),
                        (png_byte)((stops[i].green * ahead + stops[i + 1].green * past) / gap),
                        (png_byte)((stops[i].blue * ahead + stops[i + 1].blue * past) / gap)};
    }
}

typedef struct {
    png_writer writer;
    int32_t rows, columns; /* received so far */
    uint8_t row[];
} canvas;

static void close_canvas(p3l_ctx *ctx)
{
    canvas *self = ctx->state;
    png_writer_close(&self->writer);
    free(self);
}

static int open_canvas(p3l_ctx *ctx)
{
    const mandel_image *image = ctx->params;
    if (check_image(ctx, image) != P3L_OK)
        return P3L_ERROR;
    canvas *self = ctx->state = calloc(1, sizeof *self + (size_t)image->width);
    if (!self)
        return p3l_fail(ctx, "out of memory");
    png_color palette[PALETTE_SIZE];
    fill_palette(palette);
    int status = png_writer_open(ctx, &self->writer, image->path, (uint32_t)image->width,
                                 (uint32_t)image->height, palette);
    if (status != P3L_OK)
        close_canvas(ctx);
    return status;
}

static int write_png(p3l_ctx *ctx, const uint8_t *shade)
{
    const mandel_image *image = ctx->params;
    canvas *self = ctx->state;
    if (self->rows == image->height)
        return p3l_fail(ctx, "more pixels than fit in %d by %d", image->width, image->height);
    self->row[self->columns++] = *shade;
    if (self->columns < image->width)
        return P3L_OK;
    self->columns = 0;
    self->rows++;
    return png_writer_row(ctx, &self->writer, self->row);
}

static int save_png(p3l_ctx *ctx, p3l_bytes *path)
{
    const mandel_image *image = ctx->params;
    canvas *self = ctx->state;
    if (self->rows < image->height)
        return p3l_fail(ctx, "only %" PRId64 " pixels for a picture of %d by %d",
                        (int64_t)self->rows * image->width + self->columns, image->width,
                        image->height);
    *path = image->path;
    return png_writer_save(ctx, &self->writer);
}
P3L_SINK(write_png, u8, save_png, bytes);
P3L_PARAMS(write_png, mandel_image, DEFAULT_IMAGE);
P3L_SETUP(write_png, open_canvas, close_canvas);
