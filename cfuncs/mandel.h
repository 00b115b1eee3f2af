/*
 * The Mandelbrot set, a pixel at a time or many at once. Both forms do the same operations in the
 * same order, so they give the same pixels as long as the compiler fuses none (-ffp-contract=off).
 */
#ifndef CFUNCS_MANDEL_H
#define CFUNCS_MANDEL_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define MANDEL_INLINE static inline __attribute__((always_inline))

#define MANDEL_CENTER_X (-0.72)
#define MANDEL_SPAN 2.8
#define MANDEL_ESCAPE 100.0 /* of |z|^2; far enough out for the shades to be smooth */

enum {
    MANDEL_INSIDE = 0, /* the shade of the set; 1 to 255 are ever slower escapes */
    MANDEL_STRIDE = 4, /* iterations between two tests for escape */
    MANDEL_LANES = 32  /* several vectors, so that one's latency hides behind the others */
};

typedef struct {
    double left, top, pixel_size, width, per_width;
    int32_t iterations;
} mandel_view;

/* `span` is the length in the plane of the picture's shorter side. */
static inline mandel_view mandel_view_of(int32_t width, int32_t height, int32_t iterations,
                                         double center_x, double center_y, double span)
{
    double pixel_size = span / (width < height ? width : height);
    return (mandel_view){.left = center_x - pixel_size * (width - 1) / 2,
                         .top = center_y + pixel_size * (height - 1) / 2,
                         .pixel_size = pixel_size,
                         .width = width,
                         .per_width = 1.0 / width,
                         .iterations = iterations};
}

/* Pixels count from 0, row by row. There is no vector instruction for integer division. */
MANDEL_INLINE void mandel_locate(const mandel_view *view, int64_t pixel, double *cx, double *cy)
{
    double row = (int32_t)(((double)pixel + 0.5) * view->per_width);
    *cx = view->left + ((double)pixel - row * view->width) * view->pixel_size;
    *cy = view->top - row * view->pixel_size;
}

/* z = z^2 + c, `steps` times. Returns |z|^2. */
MANDEL_INLINE double mandel_advance(double *x, double *y, double cx, double cy, int steps)
{
#pragma GCC unroll 4
    for (int i = 0; i < steps; i++) {
        double xy = *x * *y;
        *x = *x * *x - *y * *y + cx;
        *y = xy + xy + cy;
    }
    return *x * *x + *y * *y;
}

/* Within 0.005, and finite whatever the bits. Unlike libm's, it vectorises. */
MANDEL_INLINE float mandel_log2(float x)
{
    int32_t bits;
    memcpy(&bits, &x, sizeof bits);
    float fraction = (float)(bits & 0x7fffff) / 0x800000;
    return (float)((bits >> 23 & 0xff) - 127) + fraction * (1.3466F - 0.3466F * fraction);
}

/* Each step doubles log |z|, so log log |z| tells how long ago, in fractions, the orbit left. */
MANDEL_INLINE uint8_t mandel_shade(int32_t steps, double norm)
{
    float escape_time = (float)steps + 9 - mandel_log2(mandel_log2((float)norm));
    int32_t shade = (int32_t)(50 * (mandel_log2(escape_time) - 3));
    shade = shade < 1 ? 1 : shade;
    shade = shade > 255 ? 255 : shade;
    return (uint8_t)(shade * !(norm <= MANDEL_ESCAPE));
}

static inline uint8_t mandel_pixel(const mandel_view *view, int64_t pixel)
{
    double cx, cy, x = 0, y = 0;
    mandel_locate(view, pixel, &cx, &cy);
    int32_t steps = view->iterations % MANDEL_STRIDE;
    double norm = mandel_advance(&x, &y, cx, cy, steps);
    for (; steps < view->iterations && norm <= MANDEL_ESCAPE; steps += MANDEL_STRIDE)
        norm = mandel_advance(&x, &y, cx, cy, MANDEL_STRIDE);
    return mandel_shade(steps, norm);
}

/*
 * The loops over the lanes have no branch: an orbit that has escaped runs on, but is not recorded.
 * Advancing and recording are kept apart because only then do both GCC and Clang vectorise them.
 */
MANDEL_INLINE void mandel_lanes(const mandel_view *view, const int64_t *restrict pixels,
                                uint8_t *restrict shades)
{
    double cx[MANDEL_LANES], cy[MANDEL_LANES], x[MANDEL_LANES], y[MANDEL_LANES];
    double norm[MANDEL_LANES];
    int64_t steps[MANDEL_LANES];
    int32_t done = view->iterations % MANDEL_STRIDE;
    for (int i = 0; i < MANDEL_LANES; i++) {
        mandel_locate(view, pixels[i], &cx[i], &cy[i]);
        x[i] = y[i] = norm[i] = 0;
        steps[i] = done;
    }
    for (int step = 0; step < done; step++)
        for (int i = 0; i < MANDEL_LANES; i++)
            norm[i] = mandel_advance(&x[i], &y[i], cx[i], cy[i], 1);
    for (int64_t running = 1; running && done < view->iterations; done += MANDEL_STRIDE) {
        double next[MANDEL_LANES];
        for (int i = 0; i < MANDEL_LANES; i++)
            next[i] = mandel_advance(&x[i], &y[i], cx[i], cy[i], MANDEL_STRIDE);
        running = 0;
        for (int i = 0; i < MANDEL_LANES; i++) {
            double old = norm[i], fresh = next[i];
            int64_t bound = old <= MANDEL_ESCAPE ? -1 : 0;
            norm[i] = bound ? fresh : old;
            steps[i] += bound & MANDEL_STRIDE;
            running |= bound;
        }
    }
    for (int i = 0; i < MANDEL_LANES; i++)
        shades[i] = mandel_shade((int32_t)steps[i], norm[i]);
}

#ifdef __x86_64__
__attribute__((target("avx512f,avx512dq,avx512bw,avx512vl"))) static inline void
mandel_lanes_avx512(const mandel_view *view, const int64_t *pixels, uint8_t *shades)
{
    mandel_lanes(view, pixels, shades);
}

__attribute__((target("avx2"))) static inline void
mandel_lanes_avx2(const mandel_view *view, const int64_t *pixels, uint8_t *shades)
{
    mandel_lanes(view, pixels, shades);
}
#endif

static inline void mandel_best_lanes(const mandel_view *view, const int64_t *pixels,
                                     uint8_t *shades)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
        mandel_lanes_avx512(view, pixels, shades);
        return;
    }
    if (__builtin_cpu_supports("avx2")) {
        mandel_lanes_avx2(view, pixels, shades);
        return;
    }
#endif
    mandel_lanes(view, pixels, shades);
}

/* shades[i] = mandel_pixel(view, pixels[i]), with the widest vectors that this CPU has. */
static inline void mandel_pixels(const mandel_view *view, const int64_t *pixels, uint8_t *shades,
                                 size_t count)
{
    size_t i = 0;
    for (; i + MANDEL_LANES <= count; i += MANDEL_LANES)
        mandel_best_lanes(view, pixels + i, shades + i);
    for (; i < count; i++)
        shades[i] = mandel_pixel(view, pixels[i]);
}

#endif
