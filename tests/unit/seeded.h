/* Repeatable chance, for tests of properties. */
#ifndef P3L_TESTS_SEEDED_H
#define P3L_TESTS_SEEDED_H

#include "values/items.h"

static inline uint64_t below(uint64_t bound)
{
    static uint64_t draws;
    return key_of_child(1, draws++) % bound;
}

#endif
