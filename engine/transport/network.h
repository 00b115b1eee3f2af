/*
 * One host's TCP connections: those that it has dialled, and those that its listener has accepted.
 * Each carries frames in order until it ends, and never resumes. Both ends send empty frames when
 * they have nothing to say, so silence ends it too. All of it runs under the poller's lock.
 */
#ifndef P3L_TRANSPORT_NETWORK_H
#define P3L_TRANSPORT_NETWORK_H

#include "base/poller.h"
#include "transport/addresses.h"
#include "transport/secure.h"

#include <uthash.h>

typedef struct network network;

enum { LONGEST_ROUTING_ID = 16 };

typedef struct connection {
    watch watch;
    network *network;
    void *user;
    void *socket, *monitor; /* NULL if it was accepted */
    unsigned char id[LONGEST_ROUTING_ID];
    size_t id_len;
    uint64_t heard, spoke;
    uint64_t patience; /* with its silence */
    bool open, stirred, closed;
    char *failure;
    struct connection *prev, *next;
    UT_hash_handle hh;
} connection;

/* Called only from network_turn. */
typedef struct network_events {
    /* It was accepted, or the host that was dialled has proved itself. */
    void (*opened)(connection *self);
    void (*received)(connection *self, const char *data, size_t len);
    /* It is then closed. */
    void (*failed)(connection *self, const char *reason);
} network_events;

struct network {
    watch watch;
    poller *poller;
    const network_events *events;
    uint64_t patience; /* of new connections */
    void *listener;
    connection *dialled, *accepted; /* a list, and a table by id */
    bool stirred;
    uint64_t last_check, next_check;
};

bool network_open(network *self, poller *loop, const network_events *events, uint64_t patience,
                  p3l_error **error);
/* Reports nothing. */
void network_close(network *self);

/* Returns the port, or 0. */
unsigned network_listen(network *self, const char *address, port_range ports, const key_pair *own,
                        const unsigned char admitted[KEY_SIZE], p3l_error **error);
/* Only for a network whose turns all run on the polling thread. */
connection *network_dial(network *self, const char *address, unsigned port, const key_pair *own,
                         const unsigned char called[KEY_SIZE], p3l_error **error);
/* Reports what has happened, but only so much at a time. */
void network_turn(network *self, uint64_t now);
/* Call it last before sleeping. Returns when the next turn is due. */
uint64_t network_rest(network *self);

/* Takes a frame of at most LARGEST_FRAME bytes. A failure is reported later. */
void connection_send(connection *self, zmq_msg_t *frame);
/* Has the next turn report it. */
__attribute__((format(printf, 2, 3))) void connection_fail(connection *self, const char *format,
                                                           ...);
/* Nothing more is reported of it, and a later turn frees it. */
void connection_close(connection *self);

#endif
