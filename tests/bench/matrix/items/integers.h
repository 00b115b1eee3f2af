/* The key is the low bits. A step counts the divisions of Euclid's algorithm into the high ones. */
#include "../keys.h"

#define ITEM i64
#define ITEM_LIST i64_array
typedef int64_t item;
typedef p3l_i64_array item_list;

static inline item item_make(p3l_ctx *ctx, int64_t key)
{
    return key;
}

static inline int64_t item_key(const item *x)
{
    return *x % KEYS;
}

static inline item item_step(p3l_ctx *ctx, const item *x)
{
    int64_t key = next_key(item_key(x)), divisions = *x / KEYS;
    for (int64_t a = key, b = 46337; b != 0; divisions++) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return divisions % KEYS * KEYS + key;
}

static inline int64_t item_digest(const item *x)
{
    return *x;
}
