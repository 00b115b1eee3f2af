/* Spheres under one distant light, seen from the origin along z, with shadows and mirrors. */
/* pkg-config: libpng */
#include "png_writer.h"

#include <inttypes.h>
#include <math.h>

enum { LARGEST_SIDE = 1 << 15, MOST_BOUNCES = 5 };

typedef struct {
    double x, y, z;
} triple;

/* Eight numbers of `spheres`. `mirror` is the share of the light that it reflects. */
typedef struct {
    triple centre;
    double radius;
    triple color;
    double mirror;
} sphere;

typedef struct {
    int32_t width, height;
    p3l_f64_array spheres;
    p3l_bytes path;
} ray_scene;
P3L_RECORD(ray_scene, width, height, spheres, path);

/* Lines count from 0, at the top. */
typedef struct {
    int32_t first, count;
} line_chunk;
P3L_RECORD(line_chunk, first, count);

static double dot(triple a, triple b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static triple step(triple from, double distance, triple along)
{
    return (triple){from.x + distance * along.x, from.y + distance * along.y,
                    from.z + distance * along.z};
}

static triple unit(triple vector)
{
    return step((triple){0}, 1 / sqrt(dot(vector, vector)), vector);
}

/* The nearest sphere along a ray, or NULL. */
static const sphere *hit(const ray_scene *scene, triple from, triple along, double *distance)
{
    const sphere *all = (const sphere *)scene->spheres.data, *nearest = NULL;
    *distance = INFINITY;
    for (size_t i = 0; i < scene->spheres.len * sizeof(double) / sizeof(sphere); i++) {
        triple offset = step(all[i].centre, -1, from);
        double middle = dot(offset, along);
        double square = middle * middle - dot(offset, offset) + all[i].radius * all[i].radius;
        double entry = square > 0 ? middle - sqrt(square) : 0;
        if (entry > 1e-6 && entry < *distance) {
            *distance = entry;
            nearest = &all[i];
        }
    }
    return nearest;
}

static triple trace(const ray_scene *scene, triple from, triple along)
{
    const triple light = unit((triple){-1, 2, -1}), white = {1, 1, 1};
    triple color = {0};
    double weight = 1, distance;
    for (int bounce = 0; bounce < MOST_BOUNCES && weight > 0; bounce++) {
        const sphere *struck = hit(scene, from, along, &distance);
        if (!struck)
            return step(color, weight, step(white, -fabs(along.y) - 0.3, (triple){0.7, 0.45, 0}));
        from = step(from, distance, along);
        triple normal = unit(step(from, -1, struck->centre));
        along = step(along, -2 * dot(along, normal), normal);
        bool lit = dot(normal, light) > 0 && !hit(scene, from, light, &distance);
        color = step(color,
                     weight * (1 - struck->mirror) * (0.15 + (lit ? 0.85 * dot(normal, light) : 0)),
                     struck->color);
        color = step(color, lit ? weight * pow(fmax(dot(along, light), 0), 80) : 0, white);
        weight *= struck->mirror;
    }
    return color;
}

static uint8_t shade_of(double intensity)
{
    return (uint8_t)(255 * sqrt(fmin(fmax(intensity, 0), 1)) + 0.5);
}

/* The mean of four rays. */
static void trace_pixel(const ray_scene *scene, int32_t x, int32_t y, uint8_t rgb[3])
{
    triple sum = {0};
    for (int ray = 0; ray < 4; ray++) {
        triple along = {x + 0.25 + 0.5 * (ray & 1) - scene->width / 2.0,
                        scene->height / 2.0 - y - 0.25 - 0.5 * (ray >> 1), scene->width};
        sum = step(sum, 0.25, trace(scene, (triple){0}, unit(along)));
    }
    rgb[0] = shade_of(sum.x);
    rgb[1] = shade_of(sum.y);
    rgb[2] = shade_of(sum.z);
}

static int check_scene(p3l_ctx *ctx)
{
    const ray_scene *scene = ctx->params;
    if (scene->width < 1 || scene->height < 1 || scene->width > LARGEST_SIDE ||
        scene->height > LARGEST_SIDE)
        return p3l_fail(ctx, "width and height must be from 1 to %d", LARGEST_SIDE);
    if (scene->spheres.len * sizeof(double) % sizeof(sphere) != 0)
        return p3l_fail(ctx, "spheres must have 8 numbers for each sphere");
    return P3L_OK;
}

static int trace_lines(p3l_ctx *ctx, const line_chunk *chunk, p3l_bytes *pixels)
{
    const ray_scene *scene = ctx->params;
    if (chunk->first < 0 || chunk->count < 0 || chunk->count > scene->height - chunk->first)
        return p3l_fail(ctx, "%d lines from %d are not all in a picture of %d", chunk->count,
                        chunk->first, scene->height);
    pixels->len = 3 * (size_t)scene->width * (size_t)chunk->count;
    uint8_t *next = p3l_alloc(ctx, pixels->len);
    if (!next)
        return P3L_ERROR;
    pixels->data = (char *)next;
    for (int32_t y = chunk->first; y < chunk->first + chunk->count; y++)
        for (int32_t x = 0; x < scene->width; x++, next += 3)
            trace_pixel(scene, x, y, next);
    return P3L_OK;
}
P3L_KERNEL(trace_lines, line_chunk, bytes);
P3L_PARAMS(trace_lines, ray_scene, .width = 800, .height = 600);
P3L_SETUP(trace_lines, check_scene, NULL);

typedef struct {
    png_writer writer;
    int64_t lines; /* received so far */
} film;

static void close_film(p3l_ctx *ctx)
{
    film *self = ctx->state;
    png_writer_close(&self->writer);
    free(self);
}

static int open_film(p3l_ctx *ctx)
{
    const ray_scene *scene = ctx->params;
    if (check_scene(ctx) != P3L_OK)
        return P3L_ERROR;
    film *self = ctx->state = calloc(1, sizeof *self);
    if (!self)
        return p3l_fail(ctx, "out of memory");
    int status = png_writer_open(ctx, &self->writer, scene->path, (uint32_t)scene->width,
                                 (uint32_t)scene->height, NULL);
    if (status != P3L_OK)
        close_film(ctx);
    return status;
}

static int write_lines(p3l_ctx *ctx, const p3l_bytes *pixels)
{
    const ray_scene *scene = ctx->params;
    film *self = ctx->state;
    size_t line = 3 * (size_t)scene->width;
    if (pixels->len % line != 0 || pixels->len / line > (size_t)(scene->height - self->lines))
        return p3l_fail(ctx, "%zu bytes are not whole lines of what is left", pixels->len);
    for (size_t at = 0; at < pixels->len; at += line, self->lines++)
        if (png_writer_row(ctx, &self->writer, (const uint8_t *)pixels->data + at) != P3L_OK)
            return P3L_ERROR;
    return P3L_OK;
}

static int save_film(p3l_ctx *ctx, p3l_bytes *path)
{
    const ray_scene *scene = ctx->params;
    film *self = ctx->state;
    if (self->lines < scene->height)
        return p3l_fail(ctx, "only %" PRId64 " lines for a picture of %d", self->lines,
                        scene->height);
    *path = scene->path;
    return png_writer_save(ctx, &self->writer);
}
P3L_SINK(write_lines, bytes, save_film, bytes);
P3L_PARAMS(write_lines, ray_scene, .width = 800, .height = 600);
P3L_SETUP(write_lines, open_film, close_film);
