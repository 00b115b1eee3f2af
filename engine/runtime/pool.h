/* Nodes between runs. They are kept, and given new roles, until a plugin is rebuilt. */
#ifndef P3L_RUNTIME_POOL_H
#define P3L_RUNTIME_POOL_H

#include "compiler/graph.h"

typedef struct pool {
    p3l_engine *engine;
    uint64_t *idle; /* the most recently used last */
    size_t idle_count;
    uint64_t last_serial;
    uint64_t generation;  /* of the catalog */
    uint64_t first_fresh; /* nodes before this serial number may hold old code */
} pool;

uint64_t pool_acquire(pool *self, const stage *role, uint64_t near);
void pool_release(pool *self, uint64_t node, bool reusable);
/* It has died. */
void pool_forget(pool *self, uint64_t node);
/* Retires the nodes that were started before the catalog reached this generation. */
void pool_renew(pool *self, uint64_t generation);
void pool_free(pool *self);

#endif
