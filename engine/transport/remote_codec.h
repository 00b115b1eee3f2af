/*
 * Batches between hosts. A message is a head, and a body with every span that its items point to,
 * each padded to 8 bytes, in the order of the walk. Pointers cross as the sender's offsets, and the
 * receiver uses one only to find the place in a resident block, which is named instead of sent.
 */
#ifndef P3L_TRANSPORT_REMOTE_CODEC_H
#define P3L_TRANSPORT_REMOTE_CODEC_H

#include "transport/codec.h"

/* The resident blocks that one host has. */
typedef struct resident_store {
    /* NULL if it is not here. */
    block *(*find)(struct resident_store *self, uint64_t id);
    /* For one that is not: true if it is on its way. May be NULL. */
    bool (*request)(struct resident_store *self, uint64_t id);
} resident_store;

/* Every job of a loan has the same context, so both ends of a link keep the latest large ones. */
enum { CONTEXT_SLOTS = 8 };

typedef struct context_cache {
    batch slots[CONTEXT_SLOTS];
    unsigned turn;
} context_cache;

typedef struct extent {
    uint64_t offset, size;
} extent;

/* A message, ready to be sent. */
typedef struct shipment {
    writer head;
    extent *body; /* in the arena */
    size_t extent_count;
    uint64_t body_size;
    holding *blocks; /* that the body lies in */
} shipment;

shipment shipment_of(const message *letter, arena *memory, resident_store *residents,
                     context_cache *contexts);
void shipment_free(shipment *self);

/* False while a resident that the head names is on its way. */
bool arrival_is_ready(reader head, resident_store *residents);

typedef enum arrival {
    ARRIVAL_WHOLE,
    ARRIVAL_STALE, /* it names a resident that is gone, as only one of a finished run can */
    ARRIVAL_DAMAGED
} arrival;

/* `body` is its bytes, or no batch. Only a whole message needs freeing. */
arrival arrival_decode(message *letter, reader head, const batch *body, arena *memory,
                       resident_store *residents, context_cache *contexts);

#endif
