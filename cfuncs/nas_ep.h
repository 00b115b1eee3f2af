/* NAS EP: pairs of Gaussian deviates by the polar method, summed and counted by square annulus. */
#ifndef CFUNCS_NAS_EP_H
#define CFUNCS_NAS_EP_H

#include "nas_random.h"

#include <math.h>

enum { EP_SEED = 271828183, EP_BATCH_PAIRS = 1 << 16, EP_ANNULI = 10 };

typedef struct {
    double x, y;
    int64_t annuli[EP_ANNULI];
} ep_sums;

/* Batches count from 0. Class S has 2^8 of them, and class A 2^12. */
static inline ep_sums ep_sum_batch(uint64_t batch)
{
    ep_sums sums = {0};
    uint64_t state = nas_skip(EP_SEED, batch * 2 * EP_BATCH_PAIRS);
    for (int i = 0; i < EP_BATCH_PAIRS; i++) {
        double u = 2 * nas_random(&state) - 1;
        double v = 2 * nas_random(&state) - 1;
        double norm = u * u + v * v;
        if (norm > 1)
            continue;
        double factor = sqrt(-2 * log(norm) / norm), x = u * factor, y = v * factor;
        int annulus = (int)(fabs(x) > fabs(y) ? fabs(x) : fabs(y));
        sums.annuli[annulus < EP_ANNULI ? annulus : EP_ANNULI - 1]++;
        sums.x += x;
        sums.y += y;
    }
    return sums;
}

#endif
