/*
 * Items on their way into a block of shared memory: items from its start, and what they point to
 * from its end. One thread stows and publishes them with no lock. Another, which may be in another
 * process, cuts what is new into a batch: at once after a pause, and otherwise every millisecond.
 */
#ifndef P3L_VALUES_SPOOL_H
#define P3L_VALUES_SPOOL_H

#include "values/batch.h"

#include <stdatomic.h>

#define SPOOL_TICK (1 * MILLISECOND)

/* What the two sides share. */
typedef struct spool {
    _Atomic uint64_t pushed;
    _Atomic uint64_t payload; /* the offset of the lowest payload */
    atomic_bool paused;       /* nobody is looking, so the next item must be announced */
} spool;

/* How far the cutting side has come. */
typedef struct spool_cursor {
    uint64_t items;
    uint64_t next, payload; /* offsets */
} spool_cursor;

/* Copies items to the offset *next, which it advances. Returns how many fit. */
size_t spool_stow(spool *self, const arena *memory, uint64_t *next, const p3l_type *type,
                  const void *data, size_t count);

/* The same for one value. False if it is not a number, or does not fit. */
static inline bool spool_stow_number(spool *self, const arena *memory, uint64_t *next,
                                     const p3l_value *value)
{
    if ((value->kind != P3L_T_I64 && value->kind != P3L_T_F64) ||
        atomic_load_explicit(&self->payload, memory_order_relaxed) - *next < sizeof *value)
        return false;
    *(p3l_value *)(memory->writable + *next) = *value;
    *next += sizeof *value;
    return true;
}

/* Returns whether the other side must be told. */
static inline bool spool_publish(spool *self, size_t count)
{
    uint64_t pushed = atomic_load_explicit(&self->pushed, memory_order_relaxed) + count;
    atomic_store_explicit(&self->pushed, pushed, memory_order_release);
    return atomic_load_explicit(&self->paused, memory_order_relaxed);
}

/* What has been published since the last cut; no batch if that is nothing. */
batch spool_cut(const spool *self, spool_cursor *at, block *home, const p3l_type *type);
/* After a tick, which was `idle` if it found nothing. Returns the time of the next. */
uint64_t spool_rest(spool *self, bool idle, uint64_t now);

#endif
