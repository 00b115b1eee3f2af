/*
 * A host's channels, kept by its hub. Ports only fill and read blocks; the exchange cuts them into
 * batches, passes those on, counts credits and holds the memory. So it knows all that a process had
 * sent when that dies, and frees nothing that a live one can still touch.
 */
#ifndef P3L_CHANNELS_EXCHANGE_H
#define P3L_CHANNELS_EXCHANGE_H

#include "channels/note.h"

typedef struct exchange exchange;

typedef struct exchange_io {
    /* To the message's node, which is on this host. */
    void (*send)(void *user, const message *letter);
    /* To another host's exchange, or with `to` 0 to the driver. Called only by exchange_deliver. */
    void (*deliver)(void *user, const message *letter);
    void *user;
} exchange_io;

exchange *exchange_new(arena *memory, const exchange_io *io);
void exchange_free(exchange *self);

/* Any M_PEER. */
void exchange_receive(exchange *self, const message *letter);
void exchange_bury(exchange *self, uint64_t node);
/* Looks for new items if that is due, and delivers what is waiting. Returns whether any was. */
bool exchange_deliver(exchange *self);
/* When to call that again. */
uint64_t exchange_deadline(const exchange *self);

#endif
