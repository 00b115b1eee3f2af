/*
 * A link carries messages and notes between two hosts, as one stream of records over a connection.
 * Large spans are encrypted straight from the sender's arena, on libzmq's threads. Messages keep
 * their order, and wait for the residents that they name; notes, which bring those, overtake them.
 */
#ifndef P3L_TRANSPORT_LINK_H
#define P3L_TRANSPORT_LINK_H

#include "transport/network.h"
#include "transport/remote_codec.h"

typedef struct links links;
typedef struct host_link host_link;

/* All that these are given is only borrowed. They may send, and close any link. */
typedef struct link_events {
    void (*opened)(host_link *self); /* of one that was dialled; may be NULL */
    void (*noted)(host_link *self, reader *note, const batch *enclosure);
    void (*received)(host_link *self, const message *letter);
    /* It is then closed. */
    void (*failed)(host_link *self, const char *reason);
} link_events;

/* All of one host's. */
struct links {
    network network;
    arena *arena;
    resident_store *residents;
    const link_events *events;
    host_link *all, *unflushed, *closed;
    struct in_flight *in_flight;
    uint64_t next_sweep;
    bool resumed;
};

typedef struct record_header {
    uint32_t magic, kind;
    uint64_t number; /* from 0, so that a connection that libzmq has made anew is refused */
    uint64_t head_size, body_size;
} record_header;

typedef struct record {
    record_header header;
    char *head;
    batch body;
    struct record *prev, *next;
} record;

struct host_link {
    links *links;
    connection *connection; /* NULL once it is closed */
    void *user;

    char *frame; /* being filled */
    size_t frame_len, frame_capacity;
    uint64_t records_sent;
    context_cache contexts_sent;
    unsigned contexts_ended; /* a bit for each slot */
    bool is_unflushed;

    record arriving;
    uint64_t bytes_arrived, records_arrived;
    record *waiting;
    context_cache contexts_arrived;
    bool is_deaf;

    host_link *prev, *next, *next_unflushed;
};

/* Connections end after `patience` of silence. */
bool links_open(links *self, poller *loop, arena *memory, resident_store *residents,
                const link_events *events, uint64_t patience, p3l_error **error);
/* Waits briefly for what has not been sent. Reports nothing. */
void links_close(links *self);
/* Reports what has come. */
void links_turn(links *self, uint64_t now);
/* Sends all that has been written, in as few frames as it can. Returns when the next turn is due.
 */
uint64_t links_flush(links *self);
/* A resident has come, or never will. */
void links_resume(links *self);

/* Nothing may be sent before it has opened. */
host_link *link_dial(links *owner, const char *address, unsigned port, const key_pair *own,
                     const unsigned char called[KEY_SIZE], p3l_error **error);
void link_send(host_link *self, const message *letter);
/* Frees the note. `enclosure` is bytes in the arena, or NULL. */
void link_note(host_link *self, writer *note, const batch *enclosure);
/* Tells the other end, after all that has been written. */
void link_close(host_link *self);

#endif
