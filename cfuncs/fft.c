/*
 * The radix-2 fast Fourier transform as the four parts of an fddc of degree 2. A signal is an
 * array of complex numbers, each a real part followed by an imaginary part.
 */
#include <p3l/kernel.h>

#include <math.h>

typedef struct {
    p3l_f64_array values;
    int64_t tasks; /* how many nodes the tree that computed it had */
} fft_spectrum;
P3L_RECORD(fft_spectrum, values, tasks);

static int check_signal(p3l_ctx *ctx, const p3l_f64_array *signal)
{
    if (signal->len % 2 != 0)
        return p3l_fail(ctx, "a signal is pairs of numbers, but this one has %zu", signal->len);
    size_t points = signal->len / 2;
    if (points == 0 || (points & (points - 1)) != 0)
        return p3l_fail(ctx, "the number of points must be a power of two, not %zu", points);
    return P3L_OK;
}

static int fft_atomic(p3l_ctx *ctx, const p3l_f64_array *signal, bool *atomic)
{
    *atomic = signal->len == 2;
    return check_signal(ctx, signal);
}
P3L_KERNEL(fft_atomic, f64_array, boolean);

/* One point is its own transform. */
static int fft_solve(p3l_ctx *ctx, const p3l_f64_array *point, fft_spectrum *spectrum)
{
    (void)ctx;
    *spectrum = (fft_spectrum){*point, 1};
    return P3L_OK;
}
P3L_KERNEL(fft_solve, f64_array, fft_spectrum);

/* Into the points of even rank and those of odd rank. */
static int fft_split(p3l_ctx *ctx, const p3l_f64_array *signal, p3l_f64_array_list *halves)
{
    size_t half = signal->len / 4 * 2;
    double *even = p3l_alloc(ctx, 2 * half * sizeof *even);
    *halves = (p3l_f64_array_list){p3l_alloc(ctx, 2 * sizeof *halves->data), 2};
    if (!even || !halves->data)
        return P3L_ERROR;
    double *odd = even + half;
    for (size_t i = 0; i < half; i += 2) {
        const double *two_points = signal->data + 2 * i;
        even[i] = two_points[0];
        even[i + 1] = two_points[1];
        odd[i] = two_points[2];
        odd[i + 1] = two_points[3];
    }
    halves->data[0] = (p3l_f64_array){even, half};
    halves->data[1] = (p3l_f64_array){odd, half};
    return P3L_OK;
}
P3L_KERNEL(fft_split, f64_array, f64_array_list);

/* X[k] = E[k] + w O[k] and X[k + n/2] = E[k] - w O[k], where w = exp(-2 pi i k / n). */
static int fft_join(p3l_ctx *ctx, const fft_spectrum_list *halves, fft_spectrum *spectrum)
{
    if (halves->len != 2 || halves->data[0].values.len != halves->data[1].values.len)
        return p3l_fail(ctx, "joins two spectra of the same length");
    if (check_signal(ctx, &halves->data[0].values) != P3L_OK)
        return P3L_ERROR;
    size_t half = halves->data[0].values.len;
    const double *even = halves->data[0].values.data, *odd = halves->data[1].values.data;
    double *values = p3l_alloc(ctx, 2 * half * sizeof *values);
    if (!values)
        return P3L_ERROR;
    for (size_t i = 0; i < half; i += 2) {
        double angle = -M_PI * (double)i / (double)half, c = cos(angle), s = sin(angle);
        double real = c * odd[i] - s * odd[i + 1], imaginary = s * odd[i] + c * odd[i + 1];
        values[i] = even[i] + real;
        values[i + 1] = even[i + 1] + imaginary;
        values[half + i] = even[i] - real;
        values[half + i + 1] = even[i + 1] - imaginary;
    }
    *spectrum =
        (fft_spectrum){{values, 2 * half}, 1 + halves->data[0].tasks + halves->data[1].tasks};
    return P3L_OK;
}
P3L_KERNEL(fft_join, fft_spectrum_list, fft_spectrum);
