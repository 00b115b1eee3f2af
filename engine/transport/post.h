/*
 * The one ZeroMQ socket of a hub or a node on one host: a ROUTER that never blocks and has no
 * high-water mark, since the scheduler's credits bound what is in flight. One thread at a time.
 *
 * A node's listening socket has no name in any folder. It is reached through a descriptor that its
 * hub keeps, as /proc/PID/fd/N, which only the same user can open and which no death leaves behind.
 */
#ifndef P3L_TRANSPORT_POST_H
#define P3L_TRANSPORT_POST_H

#include "transport/codec.h"

/* What a node calls its hub. Other correspondents go by their node number. */
#define POST_HUB UINT64_MAX

typedef struct post {
    void *socket;
    int fd; /* signals only changes: before sleeping on it, receive until nothing is left */
    local_codec codec;
    writer buffer;
} post;

void *post_context_new(p3l_error **error);
void post_context_free(void *context);

/* A hub gives its arena, and a node NULL. */
bool post_open(post *self, void *context, arena *owner, p3l_error **error);
void post_close(post *self);

/* Where a node listens. One that is a thread has no descriptors. */
typedef struct address {
    uint64_t number;
    int listener, handle;
} address;

bool address_open(address *self, p3l_error **error);
address address_in_process(void);
void address_close(address *self);

/* Takes `listener`, if the address has one. */
bool post_listen(post *self, uint64_t address_number, int listener, p3l_error **error);
/* Messages can be sent at once, and wait until the other end is there. */
bool post_connect(post *self, uint64_t name, uint64_t address_number);
void post_disconnect(post *self, uint64_t address_number);

/* A message for someone who is gone is lost. */
void post_send(post *self, uint64_t name, const message *letter);
/* False if none is waiting. Skips those that do not decode. */
bool post_receive(post *self, message *letter);

#endif
