/*
 * The hosts, and their nodes. Nodes are kept between runs, and given new roles, until a plugin is
 * rebuilt.
 */
#ifndef P3L_RUNTIME_POOL_H
#define P3L_RUNTIME_POOL_H

#include "compiler/graph.h"

typedef struct pooled pooled;

typedef struct pool_host {
    char *name;     /* NULL for the driver's */
    unsigned slots; /* 0 if it is lost, or takes no workers */
    unsigned busy;  /* workers that have been acquired */
    pooled *nodes;  /* by number, until their death is delivered */
    pooled *idle;   /* the most recently used first */
} pool_host;

typedef struct pool {
    p3l_engine *engine;
    pool_host *hosts; /* by number, which is never used again */
    size_t host_count;
    uint64_t *stillborn; /* nodes that were acquired where there is no host */
    size_t stillborn_count;
    p3l_error *last_loss;
    uint64_t last_serial;
    uint64_t generation;  /* of the catalog */
    uint64_t first_fresh; /* nodes before this serial number may hold old code */
} pool;

/* Returns its number. It has no slots yet. */
unsigned pool_add_host(pool *self, const char *name);
/* Gives it its slots, and its share of the work under way. */
void pool_open_host(pool *self, unsigned host, unsigned slots);
/* Delivers the death of each of its nodes. Takes `cause`. */
void pool_lose_host(pool *self, unsigned host, p3l_error *cause);
unsigned pool_slots(const pool *self);

/* Spreads a stage's nodes by the hosts' slots, and within that keeps them with node `near`. */
uint64_t pool_acquire(pool *self, const stage *role, uint64_t near);
uint64_t pool_acquire_on(pool *self, unsigned host);
/* A thread of sequential mode that is not the one that stages run on. */
uint64_t pool_acquire_thread(pool *self);
void pool_release(pool *self, uint64_t node, bool reusable);
/* It has died. */
void pool_forget(pool *self, uint64_t node);
/* Delivers the deaths of nodes that had no host to start on. */
void pool_turn(pool *self);
/* Retires the nodes that were started before the catalog reached this generation. */
void pool_renew(pool *self, uint64_t generation);
void pool_free(pool *self);

#endif
