/* A port: the side of channels that runs on its holder's own thread, and takes no lock. */
#ifndef P3L_PROCESSES_PORT_H
#define P3L_PROCESSES_PORT_H

#include "channels/note.h"
#include "image/plugin.h"

#include <utlist.h>

/* How a port reaches its exchange: from the driver, or from a node. */
typedef struct port_link {
    void (*send)(p3l_port *self, const note *letter);
    /* What has arrived. Its blocks are only descriptions. */
    kept_note *(*collect)(p3l_port *self);
    /* Until mail, a ring or the deadline. False if the holder must end. */
    bool (*sleep)(p3l_port *self, uint64_t deadline);
    /* Frees what the port is part of. */
    void (*leave)(p3l_port *self);
} port_link;

struct p3l_reader {
    const p3l_value *next, *end; /* opened and not yet taken */
    uint64_t taken, report_at;
    p3l_port *port; /* NULL once that has closed */
    p3l_address address;
    uint64_t process; /* whose output it is, or 0 */

    kept_note *unread; /* the first is being read */
    uint64_t opened;   /* of its items */
    uint64_t reported, unreported_bytes, unreported_batches;
    bool ended;   /* after `unread` */
    bool drained; /* the exchange has no such channel any more, or has spliced it */
    bool spliced;
    p3l_error *error;
    supply supply;
    region memory;
    UT_hash_handle hh;
};

struct p3l_writer {
    lane_head *head; /* of the block being filled, or NULL */
    const arena *arena;
    uint64_t next; /* the offset for the next item */
    uint64_t sent, allowed;
    uint64_t yield_at; /* in sequential mode */
    p3l_port *port;    /* NULL once it is closed */
    p3l_address address;
    unsigned refs;

    bool attached, asking;
    uint64_t ticket;      /* of its last N_NEED; a block that an earlier writer asked for is gone */
    block current, spare; /* a size of 0 is none */
    uint64_t credited;
    uint64_t filled_bytes, credited_bytes; /* the first counts only the blocks before this one */
    uint64_t announced;                    /* the items that the exchange has been told of */
    UT_hash_handle hh;
};

typedef struct known_kernel {
    const kernel_info *info; /* with a reference to its plugin */
    struct known_kernel *next;
} known_kernel;

typedef struct known_counter {
    counter *counter;
    UT_hash_handle hh;
} known_counter;

enum { MOST_MISSES = 8 };

struct p3l_port {
    const port_link *link;
    const arena *arena;
    uint64_t number; /* 0 until it has been welcomed */
    bool is_driver, is_process;
    p3l_engine *engine; /* whose runs ring it, or NULL */
    desk *desk;
    p3l_error *trouble; /* a refusal or a deadlock, until it has been reported */

    p3l_reader *readers;
    p3l_writer *writers;
    uint64_t last_serial;
    p3l_reader *input; /* these two until p3l_port_enter returns */
    p3l_writer *output;
    bool unsettled; /* it has said something about a channel of its own that it writes to */

    uint64_t heard;         /* notes, other than N_GO */
    _Atomic uint64_t rings; /* from any thread */
    int bell;               /* an eventfd, which the link owns */
    atomic_bool sleeping;
    _Atomic int signal; /* an eventfd that is never read, or -1 */
    int mail_fd;        /* signals mail that no other thread will announce, or -1 */

    uint64_t ticket, last_need;
    kept_note *answer, *tallies;
    known_kernel *kernels;
    known_counter *counters;

    bool takes_turns, yielded;
    uint64_t rings_at_yield;
    note misses[MOST_MISSES];
    size_t miss_count;
};

/* port.c */

void port_init(p3l_port *self, const port_link *link, const arena *memory, int bell);
/* Waits for N_WELCOME, and in sequential mode for the first turn. Closes the port on failure. */
bool port_await_welcome(p3l_port *self, p3l_error **error);
void port_send(p3l_port *self, note letter);
void port_collect(p3l_port *self);
/* Collects, after waiting for something to arrive, and keeps the turn. False if it must end. */
bool port_await(p3l_port *self, uint64_t deadline);
/* The answer lasts until the next question. NULL, with an error, if there is none or it has one. */
const note *port_ask(p3l_port *self, note question, p3l_error **error);
/* Before giving up on a channel: makes sure that the port's own sends and reads have counted. */
void port_settle(p3l_port *self, const p3l_address *wanted);
void port_miss(p3l_port *self, const p3l_address *wanted, uint64_t flags);
/* From any thread. Mail only wakes it; a ring is an event of its own. */
void port_wake(p3l_port *self, bool is_event);
void port_ring(p3l_port *self);

/* reader.c */

p3l_reader *reader_new(p3l_port *port, uint64_t serial, uint64_t capacity);
p3l_reader *reader_find(const p3l_port *port, uint64_t serial);
/* Takes an N_ITEMS or N_ENDED. */
void reader_hear(p3l_port *port, kept_note *heard);
void reader_report(p3l_reader *self);
void reader_detach(p3l_reader *self);

/* writer.c */

p3l_writer *writer_new(p3l_port *port, const p3l_address *address);
p3l_writer *writer_find(const p3l_port *port, const p3l_address *address);
/* For N_SPACE, N_CREDIT and N_SEAL. */
void writer_hear(p3l_port *port, const note *heard);
void writer_flush(p3l_writer *self);
void writer_detach(p3l_writer *self);

/* runs.c: the runs of the port's engine; these take its lock */

void runs_flush(p3l_engine *engine);
/* Whether none of them can change by itself. */
bool runs_are_quiet(p3l_engine *engine);

#endif
