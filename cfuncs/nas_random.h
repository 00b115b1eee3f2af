/* The generator that the NAS Parallel Benchmarks prescribe: x = 5^13 x mod 2^46. */
#ifndef CFUNCS_NAS_RANDOM_H
#define CFUNCS_NAS_RANDOM_H

#include <stdint.h>

#define NAS_MULTIPLIER UINT64_C(1220703125)
#define NAS_MODULUS (UINT64_C(1) << 46)

/* The next draw from (0, 1). A product may wrap, since the modulus divides 2^64. */
static inline double nas_random(uint64_t *state)
{
    *state = *state * NAS_MULTIPLIER % NAS_MODULUS;
    return (double)(int64_t)*state / (double)NAS_MODULUS;
}

/* The state after `draws` draws, by repeated squaring. */
static inline uint64_t nas_skip(uint64_t state, uint64_t draws)
{
    for (uint64_t power = NAS_MULTIPLIER; draws; draws /= 2, power *= power)
        if (draws % 2)
            state *= power;
    return state % NAS_MODULUS;
}

#endif
