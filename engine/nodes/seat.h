/*
 * Keeping a borrower off its lender's CPU. A worker is woken by a ZeroMQ thread that still occupies
 * the free CPU, so Linux tends to put it beside a worker that is running, and to leave it there for
 * jobs shorter than its balancing interval. Workers therefore note their CPU in shared memory.
 */
#ifndef P3L_NODES_SEAT_H
#define P3L_NODES_SEAT_H

#include "values/arena.h"

typedef struct seat {
    _Atomic uint64_t *taken; /* NULL while it has none */
} seat;

/* For the calling thread, which is about to work. With `may_move` it steps over to a free CPU if
 * its own is taken, but is not pinned there. `owner` is not 0. */
void seat_take(seat *self, const arena *mapped, uint64_t owner, bool may_move);
void seat_leave(seat *self, uint64_t owner);

#endif
