/* What the exchange's files share. */
#ifndef P3L_CHANNELS_EXCHANGE_STATE_H
#define P3L_CHANNELS_EXCHANGE_STATE_H

#include "channels/exchange.h"

#include <utlist.h>

typedef struct party party;
typedef struct lane lane;
typedef struct channel channel;

/* The writing end, for one party. */
struct lane {
    p3l_address to;
    party *writer;
    bool confirmed, sealed;
    uint64_t wanted, ticket; /* of the block that it is given once it is confirmed */

    /* The writer moves on to `spare` unasked, and never comes back. */
    block *current, *spare;
    spool_cursor cut;
    uint64_t unread_batches;
    bool ticking;
    lane *prev, *next; /* among those that are ticking */

    channel *source; /* of a splice, which has no blocks */
    UT_hash_handle hh;
};

struct channel {
    uint64_t serial;
    party *reader;
    char *name;
    uint64_t *writers; /* the parties whose lanes are attached */
    size_t writer_count;

    kept_note *unread; /* each an N_BATCH, of which the first may be partly read */
    uint64_t taken, taken_of_first;
    batch last; /* the reader may still be looking at the last item that it took */

    bool ending, ended; /* it ends when its last lane has gone */
    p3l_error *error;
    lane *splice;
    UT_hash_handle hh;
};

struct party {
    uint64_t number;
    uint64_t node, run; /* 0 in the driver */
    char *name;
    p3l_address output; /* of a process */
    lane *lanes;
    channel *channels;
    uint64_t last_opened; /* the serial number in its last N_OPEN */
    batch desk, scratch, answer;

    uint64_t told; /* notes, other than N_GO */
    bool takes_turns, waiting, ready, stuck;
    char *misses;
    party *prev, *next; /* among those that take turns */
    UT_hash_handle hh;
};

typedef struct total {
    char *name;
    uint64_t count;
    UT_hash_handle hh;
} total;

struct exchange {
    arena *arena;
    exchange_io io;
    unsigned host;
    bool serves_driver; /* not so in the engine of a process, where addresses mean nothing */
    party *parties;
    uint64_t last_serial;
    total *totals; /* the counters of parties that have gone */
    uint64_t *lost_hosts;
    size_t lost_count;

    kept_note *inbox, *outbox;
    lane *ticking;
    uint64_t next_tick;

    party *rota;
    party *turn; /* who has it, or had it last */
};

/* exchange.c */

party *party_find(const exchange *self, uint64_t number);
/* To the exchange of the note's party, later and in order. */
void exchange_mail(exchange *self, const note *letter);
/* To the party's port. */
void exchange_tell(exchange *self, party *listener, note letter);

/* party.c */

void party_greet(exchange *self, uint64_t node, const note *hello);
void party_adopt(exchange *self, const note *order);
/* Fails what it writes to with `error`, unless that is NULL. */
void party_end(exchange *self, party *leaving, bool closes_output, p3l_error *error);
void parties_survey(exchange *self, const note *order);

/* lane.c */

lane *lane_find(const party *writer, const p3l_address *to);
lane *lane_open(exchange *self, party *writer, const p3l_address *to);
void lane_on_need(exchange *self, party *writer, const note *need);
/* Passes on what is new, and keeps looking for more. */
void lane_wake(exchange *self, lane *woken);
void lane_on_credit(exchange *self, lane *credited, const note *credit);
void lane_on_seal(exchange *self, lane *sealed, const note *seal);
/* Passes on what is left, and frees it. */
void lane_end(exchange *self, lane *ending, uint64_t flags, p3l_error *error);
void lane_mail(exchange *self, const lane *from, note letter);
void lanes_tick(exchange *self, uint64_t now);

/* channel.c */

channel *channel_find(const party *reader, uint64_t serial);
/* Opens it unless it is open, and names it. */
channel *channel_open(party *reader, uint64_t serial, const char *name);
/* For N_ATTACH, N_BATCH and N_DETACH. `reader` may be NULL. */
void channel_receive(exchange *self, party *reader, const note *letter);
void channel_take(exchange *self, channel *target, uint64_t count);
void channel_splice(exchange *self, channel *source, const p3l_address *to);
void channel_close(exchange *self, channel *closing);
void channel_lose_host(exchange *self, channel *target, const note *lost);

/* turns.c */

void turns_join(exchange *self, party *joining, bool running);
void turns_leave(exchange *self, party *leaving);
/* For N_YIELD, N_WAKE, N_MISS and N_STUCK. */
void turns_receive(exchange *self, party *sender, const note *letter);
/* If nobody has the turn, gives it to the next that can go on. */
void turns_pass(exchange *self);

#endif
