/* A step follows the logistic map and adds up where it has been. */
#include "../keys.h"

typedef struct {
    int64_t key;
    double level, total;
} orbit;
P3L_RECORD(orbit, key, level, total);

#define ITEM orbit
#define ITEM_LIST orbit_list
typedef orbit item;
typedef orbit_list item_list;

static inline item item_make(p3l_ctx *ctx, int64_t key)
{
    return (item){key, (double)(key % 1000 + 1) / 1002, 0.5};
}

static inline int64_t item_key(const item *x)
{
    return x->key;
}

static inline item item_step(p3l_ctx *ctx, const item *x)
{
    item y = {next_key(x->key), x->level, x->total};
    for (int i = 0; i < 24; i++) {
        y.level = 3.9 * y.level * (1 - y.level);
        y.total += y.level;
    }
    return y;
}

static inline int64_t item_digest(const item *x)
{
    return x->key + (int64_t)(x->total * 1000);
}
