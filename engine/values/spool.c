#include "values/spool.h"

#include "values/relocate.h"

typedef struct stower {
    mover mover;
    const arena *arena;
    uint64_t floor, payload;
} stower;

static void *stow_span(mover *base, const void **data, size_t size, bool flat)
{
    (void)flat;
    stower *self = CONTAINER_OF(base, stower, mover);
    if (size > P3L_MAX_ITEM_BYTES || round_up(size, 8) > self->payload - self->floor)
        return NULL;
    self->payload -= round_up(size, 8);
    arena_fill(self->arena, self->payload, *data, size);
    *data = (const void *)(uintptr_t)self->payload; // NOLINT(performance-no-int-to-ptr)
    return self->arena->writable + self->payload;
}

size_t spool_stow(spool *self, const arena *memory, uint64_t *next, const p3l_type *type,
                  const void *data, size_t count)
{
    size_t size = type->size, done = 0;
    stower walk = {
        {stow_span}, memory, 0, atomic_load_explicit(&self->payload, memory_order_relaxed)};
    if (type->flat) {
        done = min_u64(count, (walk.payload - *next) / size);
        memcpy(memory->writable + *next, data, done * size);
        *next += done * size;
        return done;
    }
    for (; done < count && size <= walk.payload - *next; done++, *next += size) {
        void *slot = memcpy(memory->writable + *next, item_at(type, data, done), size);
        walk.floor = *next + size;
        if (!relocate(type, slot, 1, &walk.mover))
            break;
    }
    atomic_store_explicit(&self->payload, walk.payload, memory_order_relaxed);
    return done;
}

batch spool_cut(const spool *self, spool_cursor *at, block *home, const p3l_type *type)
{
    uint64_t count = atomic_load_explicit(&self->pushed, memory_order_acquire) - at->items;
    /* A process that has gone wrong may have written anything here. */
    if (count == 0 || count > (home->offset + home->size - at->next) / type->size)
        return (batch){0};
    uint64_t payload = min_u64(self->payload, at->payload);
    batch fresh = batch_of_block(block_retain(home));
    fresh.type = type;
    fresh.count = count;
    fresh.data = at->next;
    fresh.bytes = count * type->size + at->payload - payload;
    *at = (spool_cursor){at->items + count, at->next + count * type->size, payload};
    return fresh;
}

uint64_t spool_rest(spool *self, bool idle, uint64_t now)
{
    /* One more look after pausing, for an item pushed just as the flag was set. */
    bool was_paused = atomic_exchange(&self->paused, idle);
    return idle && was_paused ? NEVER : now + SPOOL_TICK;
}
