/* The work itself, which p3l's kernels and its peers share so that only the engine differs. */
#ifndef BENCH_WORK_H
#define BENCH_WORK_H

#include <stddef.h>
#include <stdint.h>

enum { BIG_ITEM_DOUBLES = 1 << 17 /* 1 MiB */ };

static inline int64_t work_tiny(int64_t x)
{
    return (int64_t)((uint64_t)x * 3 + 1);
}

/* A chain of dependent steps: about 1 ns each. */
static inline int64_t work_spin(int64_t x, int64_t steps)
{
    uint64_t state = (uint64_t)x;
    for (int64_t i = 0; i < steps; i++)
        state = (state ^ state >> 7) * 6364136223846793005U + 1;
    return (int64_t)state;
}

static inline double work_scale(double x)
{
    return 2.5 * x + 1;
}

static inline void work_fill(int64_t x, double *big)
{
    for (int i = 0; i < BIG_ITEM_DOUBLES; i++)
        big[i] = (double)x + i;
}

/* Reads all of it. */
static inline int64_t work_digest(const double *big, size_t len)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < len; i++) {
        uint64_t bits;
        __builtin_memcpy(&bits, &big[i], sizeof bits);
        digest += bits >> 32;
    }
    return (int64_t)digest;
}

/* What every sink keeps. It changes if a result is lost, repeated or out of order. */
typedef struct {
    uint64_t sum, count;
} work_check;

static inline void work_take(work_check *check, int64_t result)
{
    check->sum += (uint64_t)result ^ check->count++;
}

/* Small enough to be exact in any Lua. */
static inline int64_t work_checksum(const work_check *check)
{
    return (int64_t)((check->sum ^ check->sum >> 32) & 0xffffffff);
}

/* Of a vector that is the one result of a run, so that checking it is not what is timed. */
#define WORK_SAMPLE(name, type)                                                                    \
    static inline int64_t name(const type *all, size_t len)                                        \
    {                                                                                              \
        work_check check = {0, 0};                                                                 \
        for (size_t i = 0; i < len; i += len / 997 + 1)                                            \
            work_take(&check, (int64_t)all[i]);                                                    \
        return work_checksum(&check);                                                              \
    }
WORK_SAMPLE(work_sample_f64, double)
WORK_SAMPLE(work_sample_i64, int64_t)

/* The checksum of a stream of one result. */
static inline int64_t work_checksum_of(int64_t result)
{
    work_check check = {0, 0};
    work_take(&check, result);
    return work_checksum(&check);
}

static inline int64_t work_unsorted(int64_t index)
{
    return (int64_t)((uint64_t)work_spin(index, 3) >> 33);
}

static inline double work_cell(int64_t index)
{
    return (double)(index % 1000);
}

#endif
