#include "transport/narrow.h"

enum { STRIP = 256 };

/* With loops of a known length, which are vectorised even at -O2. */
#define IN_STRIPS(i, count, statement)                                                             \
    do {                                                                                           \
        size_t strips_end = (count) / STRIP * STRIP;                                               \
        for (size_t strip = 0; strip < strips_end; strip += STRIP)                                 \
            for (size_t step = 0, i = strip; step < STRIP; step++, i++)                            \
                statement;                                                                         \
        for (size_t i = strips_end; i < (count); i++)                                              \
            statement;                                                                             \
    } while (0)

/* Its highest bit is the last that a signed number needs. */
static inline uint64_t bits_of(uint64_t difference)
{
    return difference ^ difference << 1;
}

static size_t width_of_all(const uint64_t *wide, size_t count)
{
    uint64_t bits = 0, first = wide[0];
    IN_STRIPS(i, count, bits |= bits_of(wide[i] - first));
    return bits >> 32 ? 8 : bits >> 16 ? 4 : bits >> 8 ? 2 : 1;
}

size_t narrow_width(const uint64_t *wide, size_t count)
{
    /* Hashes and the like give themselves away at once. */
    return width_of_all(wide, min_u64(count, STRIP)) == 8 ? 8 : width_of_all(wide, count);
}

void narrow_pack(void *restrict out, const uint64_t *restrict wide, size_t count, size_t width)
{
    uint64_t first = wide[0];
    if (width == 1)
        IN_STRIPS(i, count, ((uint8_t *)out)[i] = (uint8_t)(wide[i] - first));
    else if (width == 2)
        IN_STRIPS(i, count, ((uint16_t *)out)[i] = (uint16_t)(wide[i] - first));
    else
        IN_STRIPS(i, count, ((uint32_t *)out)[i] = (uint32_t)(wide[i] - first));
}

void narrow_unpack(uint64_t *restrict out, const void *restrict narrowed, size_t count,
                   size_t width, uint64_t first)
{
    if (width == 1)
        IN_STRIPS(i, count, out[i] = first + (uint64_t)((const int8_t *)narrowed)[i]);
    else if (width == 2)
        IN_STRIPS(i, count, out[i] = first + (uint64_t)((const int16_t *)narrowed)[i]);
    else
        IN_STRIPS(i, count, out[i] = first + (uint64_t)((const int32_t *)narrowed)[i]);
}
