/* The two steps of a merge sort of integers. */
#ifndef CFUNCS_MERGESORT_H
#define CFUNCS_MERGESORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `sorted` may be `pair`. */
static inline void mergesort_pair(const int64_t pair[2], int64_t sorted[2])
{
    int64_t a = pair[0], b = pair[1];
    sorted[0] = a < b ? a : b;
    sorted[1] = a < b ? b : a;
}

/* Which side comes next cannot be predicted, so it is computed and not branched on. */
static inline void mergesort_merge(const int64_t *left, size_t left_len, const int64_t *right,
                                   size_t right_len, int64_t *restrict merged)
{
    size_t i = 0, j = 0;
    while (i < left_len && j < right_len) {
        bool from_right = right[j] < left[i];
        *merged++ = from_right ? right[j] : left[i];
        i += !from_right;
        j += from_right;
    }
    while (i < left_len)
        *merged++ = left[i++];
    while (j < right_len)
        *merged++ = right[j++];
}

#endif
