/*
 * A job's shared memory. It comes with the job, sized by what earlier jobs needed, and the node
 * asks its hub for more if that runs out. The hub frees it all when the job is retired.
 */
#include "nodes/node.h"

#include <inttypes.h>

#define LEAST_ASKED (256 * KIB)
#define MOST_ASKED_AHEAD (64 * MIB)

static unsigned class_of(uint64_t size)
{
    return 63 - (unsigned)__builtin_clzll(size);
}

static chunk *reuse(activation *self, size_t size)
{
    for (unsigned class = class_of(size); class <= class_of(size) + 1 && class < SPACE_CLASSES;
         class ++) {
        enum { MOST_TRIED = 8 };
        chunk **link = &self->unused[class];
        for (unsigned tried = 0; *link && tried < MOST_TRIED; link = &(*link)->below, tried++)
            if ((*link)->size >= size) {
                chunk *found = *link;
                *link = found->below;
                return found;
            }
    }
    return NULL;
}

static void carve_from(activation *self, const batch *grant)
{
    holding_add_all(self->visible, grant->holding);
    self->carving = holding_find(self->visible, grant->data, 1);
    self->carved = 0;
}

static chunk *take(activation *self, size_t size)
{
    size = round_up(size, 64);
    chunk *found = size ? reuse(self, size) : NULL;
    if (found || !size)
        return found;
    if (!self->carving || size > self->carving->size - self->carved) {
        message need = activation_message(self, M_NEED);
        need.count = max_u64(max_u64(size, LEAST_ASKED), min_u64(self->used, MOST_ASKED_AHEAD));
        batch grant = node_ask(self->node, &need);
        if (!grant.type)
            return NULL;
        carve_from(self, &grant);
        batch_release(&grant);
    }
    found = NEW(chunk);
    *found = (chunk){
        NULL, self->node->config.arena->writable + self->carving->offset + self->carved, size};
    self->carved += size;
    self->used += size;
    return found;
}

void space_give(activation *self, chunk *used)
{
    if (used)
        LL_PREPEND2(self->unused[class_of(used->size)], used, below);
}

static chunk *supply_take(supply *source, size_t size)
{
    activation *self = CONTAINER_OF(source, activation, supply);
    int stance = node_lock(self->node);
    chunk *taken = take(self, size);
    node_unlock(self->node, stance);
    return taken;
}

static void supply_give(supply *source, chunk *large)
{
    activation *self = CONTAINER_OF(source, activation, supply);
    int stance = node_lock(self->node);
    space_give(self, large);
    node_unlock(self->node, stance);
}

void space_open(activation *self, const batch *grant)
{
    self->supply = (supply){supply_take, supply_give, self->node->spare_chunks};
    self->node->spare_chunks = NULL;
    machine *running = &self->machine;
    running->results.supply = running->stacks[0].supply = running->stacks[1].supply = &self->supply;
    carve_from(self, grant);
}

void space_close(activation *self)
{
    enum { CHUNKS_KEPT = 64 };
    /* The activation is off the stack, so its chunks can go without the lock. */
    self->supply.give = NULL;
    region_clear(&self->machine.results);
    region_clear(&self->machine.stacks[0]);
    region_clear(&self->machine.stacks[1]);
    for (size_t i = 0; i < SPACE_CLASSES; i++)
        supply_free(&(supply){.spare = self->unused[i]});
    supply_free(&(supply){.spare = self->node->spare_chunks});
    chunk **link = &self->supply.spare;
    for (unsigned kept = 0; *link && kept < CHUNKS_KEPT; kept++)
        link = &(*link)->below;
    supply_free(&(supply){.spare = *link});
    *link = NULL;
    self->node->spare_chunks = self->supply.spare;
}

bool space_pack(activation *self, const parcel *what, batch *out, chunk **used, p3l_error **error)
{
    const arena *mapped = self->node->config.arena;
    packing plan = {mapped, self->visible, what->items, what->lineage};
    uint64_t size = 0;
    if (!batch_measure(&plan, &size, error))
        return false;
    chunk *space = take(self, size);
    if (size && !space)
        return fail(error, "limit", "out of shared memory for %" PRIu64 " bytes", size);
    uint64_t offset = space ? arena_offset(mapped, space->start) : 0;
    *out = batch_pack(&plan, holding_find(self->visible, offset, size), offset);
    out->rank = what->rank;
    out->span = what->span;
    if (used)
        *used = space;
    else
        free(space);
    return true;
}
