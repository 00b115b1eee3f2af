/*
 * What ports, the hosts' exchanges and the driver's supervisor say to each other, inside M_PEER.
 *
 * A party is the holder of a port: a thread of the driver, a process, or a node whose kernels use
 * writers. Its number says which host it is on. A channel lies on the host of its reader, and has a
 * lane from each party that writes to it, on that party's host.
 */
#ifndef P3L_CHANNELS_NOTE_H
#define P3L_CHANNELS_NOTE_H

#include "scheduler/message.h"
#include "values/spool.h"

#include <p3l/process.h>

typedef enum note_kind {
    /* From the port `party` to its exchange. */
    N_HELLO = 1, /* from a node, with no number yet */
    N_BYE,
    N_PING,
    N_SCRATCH, /* answer with `size` bytes, which last until the next of these */
    N_OPEN,
    N_TAKEN,  /* `count` items so far */
    N_SPLICE, /* after `count` items, on to channel `size` of the party `from` */
    N_CLOSE,
    N_NEED, /* a spare block of `size` bytes, in place of one that has no item */
    N_FLUSH,
    N_END, /* it will not touch the lane's blocks again */
    N_JOIN,
    N_YIELD, /* having seen `count` notes */
    N_WAKE,
    N_MISS, /* what it waits for; N_STUCK follows */
    N_STUCK,

    /* From the port `from` to the supervisor. */
    /* `channel` is the output, `count` the input's capacity and `size` the place. The scratch
     * block has the packed kernel, its argument, whether there is a seed, and the seed. */
    N_SPAWN,
    N_CANCEL, /* the process `size` */
    N_PLACE,
    N_KERNEL,
    N_OBSERVE,

    /* From the supervisor to the exchange on the host of `party`. */
    N_ADOPT, /* as N_SPAWN, but `size` is the node */
    N_FINISH,
    N_SURVEY,
    N_LOST, /* the host `size` */

    /* From the lane of `from` to its channel. */
    N_ATTACH,
    N_BATCH, /* of `size` bytes at its source */
    N_DETACH,

    /* From a channel to the lane of `party`, and on to that port. */
    N_CREDIT, /* `count` more items are read, which ends `ticket` batches of `size` bytes */
    N_SEAL,

    /* To the port `party`. */
    N_WELCOME, /* with its desk; for a process, also as N_SPAWN */
    N_SPACE,
    N_ITEMS,
    N_ENDED,
    N_GO,
    N_DEADLOCK,
    N_ANSWER,
    N_TALLY, /* a counter; with no name, the host has no more */

    N_KINDS
} note_kind;

enum note_flag {
    NF_CLOSE = 1 << 0, /* N_END, N_DETACH, N_FINISH: the channel ends too. N_SEAL: it is gone */
    NF_SEQUENTIAL = 1 << 1, /* N_SPAWN, N_ADOPT, N_WELCOME */
    NF_READY = 1 << 2,      /* N_YIELD: it could go on. N_GO: so could another */
    NF_SENDING = 1 << 3     /* N_MISS */
};

/* Like a message, a note that is passed to a function is only borrowed. */
typedef struct note {
    uint64_t kind, party, from, flags;
    p3l_address channel;
    uint64_t count, size;
    uint64_t ticket; /* pairs an N_ANSWER with its question; 0 asks for none */
    uint64_t run;    /* of a node's party */
    batch items;
    p3l_error *error;
    const char *text;
} note;

#define SUPERVISOR 0
/* An exchange, as a party and as the sender or destination of an M_PEER. */
#define EXCHANGE_OF(host) NODE_NUMBER(host, NODE_HAS_STDIN - 1)
/* In the numbers that an exchange gives to nodes; the supervisor gives all others. */
#define PARTY_OF_KERNELS (UINT64_C(1) << 38)
#define PARTY_OF_PROCESS (UINT64_C(1) << 37)
/* The part of an address that tells channels apart. */
#define ADDRESS_KEY_BYTES offsetof(p3l_address, capacity)
/* The serial number of a process's input. */
#define INPUT_CHANNEL 1

/* Each borrows from the other. */
message note_wrap(const note *self, uint64_t node, uint64_t to);
note note_unwrap(const message *peer);

/* A note that owns what it points to, in a list. */
typedef struct kept_note {
    note note;
    struct kept_note *prev, *next;
} kept_note;

kept_note *note_keep(const note *self);
void kept_note_free(kept_note *self);
void kept_notes_free(kept_note **list);

/* How each block of a lane starts. Its items are values. */
typedef struct lane_head {
    _Alignas(64) spool spool;
    atomic_bool sealed;
} lane_head;

#define FIRST_LANE_BLOCK (16 * KIB)

/* A lane cuts no more batches while this many are unread. Readers report far more often. */
enum { MOST_UNREAD_BATCHES = 64 };

/* A party's counters, in a block that outlasts it. */
typedef struct counter {
    uint64_t count;
    char name[]; /* padded to a multiple of 8 bytes */
} counter;

enum { DESK_BYTES = 256 * KIB };

typedef struct desk {
    _Atomic uint64_t used; /* bytes of `counters` */
    char counters[DESK_BYTES - sizeof(uint64_t)];
} desk;

static inline size_t counter_size(size_t name_len)
{
    return sizeof(counter) + round_up(name_len + 1, 8);
}

/* The counter at *offset, which it advances; NULL after the last. */
counter *desk_next(desk *self, size_t *offset);

#endif
