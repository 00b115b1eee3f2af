/* Laplace's equation on a square grid whose edge is fixed. */
#ifndef CFUNCS_RELAX_H
#define CFUNCS_RELAX_H

#include <math.h>
#include <stddef.h>

/* Where the equation holds, a cell equals this. */
static inline double relax_mean(double north, double south, double west, double east)
{
    return ((north + south) + (west + east)) / 4;
}

/*
 * Chebyshev acceleration: the over-relaxation factor of the half sweep after one that used `omega`,
 * or of the first if that is 0. It starts at 1 and tends to the best constant factor.
 */
static inline double relax_next_omega(double omega, size_t size)
{
    if (omega == 0)
        return 1;
    double radius = cos(M_PI / (double)(size - 1)); /* spectral, of Jacobi's iteration */
    return 1 / (1 - radius * radius * (omega == 1 ? 0.5 : omega / 4));
}

#endif
