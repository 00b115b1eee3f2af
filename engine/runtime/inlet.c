#include "runtime/run.h"

#include <inttypes.h>

#define BLOCK_BYTES (2 * MIB)

bool inlet_flush(p3l_run *self)
{
    inlet *in = &self->inlet;
    if (!inlet_has_news(in))
        return false;
    run_feed(self->run, spool_cut(&in->spool, &in->fed, in->block, in->type));
    return true;
}

uint64_t inlet_tick(p3l_run *self, uint64_t now)
{
    inlet *in = &self->inlet;
    if (now >= in->next_tick)
        in->next_tick = spool_rest(&in->spool, !inlet_flush(self), now);
    return in->next_tick;
}

void inlet_update(p3l_run *self)
{
    inlet *in = &self->inlet;
    in->closed = !run_is_open(self->run);
    /* Room that has been offered is never taken back, since an item may have been drawn for it. */
    uint64_t allowed = in->closed ? 0 : max_u64(in->allowed, in->fed.items + run_room(self->run));
    if (allowed != in->allowed)
        in->allowed = allowed;
}

static void flush_now(p3l_run *self)
{
    pthread_mutex_lock(&self->engine->lock);
    inlet_flush(self);
    self->inlet.spool.paused = false;
    self->inlet.next_tick = now_ns() + SPOOL_TICK;
    engine_turn(self->engine);
    pthread_mutex_unlock(&self->engine->lock);
}

/* Starts a block with room for the item, or fails the source. */
static bool start_block(p3l_run *self, const p3l_type *type, const void *item)
{
    inlet *in = &self->inlet;
    p3l_engine *engine = self->engine;
    p3l_error *error = NULL;
    uint64_t size = 0;
    bool valid = batch_measure(&(packing){engine->arena, NULL, {type, item, 1}}, &size, &error);
    pthread_mutex_lock(&engine->lock);
    inlet_flush(self);
    block *fresh = valid ? arena_alloc(engine->arena, max_u64(size + 64, BLOCK_BYTES)) : NULL;
    if (fresh) {
        if (in->block)
            block_release(in->block);
        in->block = fresh;
        in->type = type;
        in->next = in->fed.next = fresh->offset;
        in->spool.payload = in->fed.payload = fresh->offset + fresh->size;
        /* The room was reckoned in items, and these may be larger than the ones before. */
        in->allowed = min_u64(in->allowed, in->fed.items + 1);
    } else {
        if (!error)
            error = error_new("limit", "out of shared memory for %" PRIu64 " bytes", size);
        error->item = in->fed.items + 1;
        run_close(self->run, error);
    }
    engine_turn(engine);
    pthread_mutex_unlock(&engine->lock);
    return fresh != NULL;
}

/* Returns how many of the items fit in the current block. */
static size_t stow(p3l_run *self, const p3l_type *type, const char *data, size_t count)
{
    inlet *in = &self->inlet;
    return type == in->type
               ? spool_stow(&in->spool, self->engine->arena, &in->next, type, data, count)
               : 0;
}

static inline void publish(p3l_run *self, size_t count)
{
    if (UNLIKELY(spool_publish(&self->inlet.spool, count) || !inlet_has_room(&self->inlet)))
        flush_now(self);
}

/* Pushes at least one item, and no more than one block takes. Returns how many. */
static size_t push_to_block(p3l_run *self, const p3l_type *type, const char *data, size_t count)
{
    size_t done = stow(self, type, data, count);
    if (done == 0 && start_block(self, type, data))
        done = stow(self, type, data, 1);
    if (done > 0)
        publish(self, done);
    return done;
}

static p3l_status await_room(p3l_run *self, double timeout)
{
    inlet *in = &self->inlet;
    if (LIKELY(inlet_has_room(in)))
        return P3L_READY;
    uint64_t deadline = deadline_after(timeout);
    pthread_mutex_lock(&self->engine->lock);
    while (!inlet_has_room(in) && !in->closed && run_sleep(self, deadline))
        continue;
    p3l_status status = in->closed ? P3L_CLOSED : inlet_has_room(in) ? P3L_READY : P3L_AGAIN;
    pthread_mutex_unlock(&self->engine->lock);
    return status;
}

p3l_status inlet_push_some(p3l_run *self, p3l_items *items)
{
    p3l_status status = await_room(self, -1);
    uint64_t allowed = self->inlet.allowed, pushed = self->inlet.spool.pushed;
    if (status != P3L_READY || allowed <= pushed)
        return P3L_CLOSED;
    size_t done =
        push_to_block(self, items->type, items->data, min_u64(items->count, allowed - pushed));
    items->data = item_at(items->type, items->data, done);
    items->count -= done;
    return done ? P3L_READY : P3L_CLOSED;
}

/* One number as a value, which is how a script's source pushes. */
static inline bool push_scalar(p3l_run *self, const p3l_items *items)
{
    inlet *in = &self->inlet;
    if (items->count != 1 || items->type != TYPE(VALUE) || in->type != TYPE(VALUE) ||
        !spool_stow_number(&in->spool, self->engine->arena, &in->next, items->data))
        return false;
    publish(self, 1);
    return true;
}

p3l_status p3l_push(p3l_run *run, const p3l_items *items, double timeout)
{
    p3l_status status = await_room(run, timeout);
    if (status != P3L_READY || push_scalar(run, items))
        return status;
    for (size_t next = 0, done; next < items->count; next += done) {
        done = push_to_block(run, items->type, item_at(items->type, items->data, next),
                             items->count - next);
        if (done == 0)
            return P3L_CLOSED;
    }
    return P3L_READY;
}

void p3l_finish(p3l_run *run, const p3l_error *failure)
{
    pthread_mutex_lock(&run->engine->lock);
    inlet_flush(run);
    run_close(run->run, failure ? p3l_error_copy(failure) : NULL);
    engine_turn(run->engine);
    pthread_mutex_unlock(&run->engine->lock);
}
