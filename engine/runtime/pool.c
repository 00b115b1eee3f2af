#include "runtime/pool.h"

#include "runtime/engine.h"

static uint64_t take_idle(pool *self, size_t index)
{
    uint64_t node = self->idle[index];
    self->idle_count--;
    memmove(&self->idle[index], &self->idle[index + 1], (self->idle_count - index) * sizeof node);
    return node;
}

uint64_t pool_acquire(pool *self, const stage *role, uint64_t near)
{
    (void)near;
    uint64_t kind = role->in_process ? NODE_IN_PROCESS : 0;
    if (role->work == WORK_SOURCE && !role->in_process)
        kind = NODE_HAS_STDIN;
    for (size_t i = role->fresh ? 0 : self->idle_count; i-- > 0;)
        if ((self->idle[i] & (NODE_IN_PROCESS | NODE_HAS_STDIN)) == kind)
            return take_idle(self, i);
    uint64_t node = NODE_NUMBER(0, kind | ++self->last_serial);
    engine_send(self->engine, &(message){M_START, .node = node});
    return node;
}

static bool is_stale(const pool *self, uint64_t node)
{
    return !(node & NODE_IN_PROCESS) && NODE_SERIAL(node) < self->first_fresh;
}

void pool_release(pool *self, uint64_t node, bool reusable)
{
    if (reusable && !is_stale(self, node))
        *APPEND(self->idle, self->idle_count) = node;
    else
        engine_send(self->engine, &(message){M_KILL, .node = node});
}

void pool_forget(pool *self, uint64_t node)
{
    for (size_t i = self->idle_count; i-- > 0;)
        if (self->idle[i] == node)
            take_idle(self, i);
}

void pool_renew(pool *self, uint64_t generation)
{
    if (generation == self->generation)
        return;
    self->generation = generation;
    self->first_fresh = self->last_serial + 1;
    for (size_t i = self->idle_count; i-- > 0;)
        if (is_stale(self, self->idle[i]))
            pool_release(self, take_idle(self, i), false);
}

void pool_free(pool *self)
{
    free(self->idle);
}
