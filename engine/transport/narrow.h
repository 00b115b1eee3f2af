/*
 * Most integers need far fewer than 64 bits, and between hosts every byte is encrypted. So they
 * cross as their differences from the batch's first, in as few bytes each as hold them all.
 */
#ifndef P3L_TRANSPORT_NARROW_H
#define P3L_TRANSPORT_NARROW_H

#include "base/base.h"

/* 1, 2, 4 or 8. */
size_t narrow_width(const uint64_t *wide, size_t count);

/* `width` is 1, 2 or 4. */
void narrow_pack(void *restrict out, const uint64_t *restrict wide, size_t count, size_t width);
void narrow_unpack(uint64_t *restrict out, const void *restrict narrowed, size_t count,
                   size_t width, uint64_t first);

#endif
