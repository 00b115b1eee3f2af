/*
 * Everything that the scheduler, a host's hub and the nodes say to each other.
 *
 * A job is one batch on its route. Unless a node of the route dies, it gets exactly one M_RESULT,
 * or after M_DROP one M_DROPPED from each node; then M_RETIRE frees the memory that it was using.
 * Item numbers count from the start of the job's input as it was sent.
 */
#ifndef P3L_SCHEDULER_MESSAGE_H
#define P3L_SCHEDULER_MESSAGE_H

#include "interpreter/machine.h"
#include "values/batch.h"

typedef enum message_kind {
    /* From the scheduler. */
    M_JOB =
        1,    /* `key` is that of the items' parent; `loan`, the one that its node is waiting for */
    M_RECALL, /* hand back, or lend, what the job has not begun */
    M_DROP,
    M_JOIN, /* a loan's results, or the error of its item `index`; only after M_WAIT */
    M_END,  /* of a run, for one node */
    M_RETIRE,
    M_KILL,

    /* To the scheduler. */
    M_RESULT,  /* `count` items are done; the error is the next one's; `context` is a state */
    M_PARTIAL, /* the job keeps only `count` items, and a batch has the next finished results */
    M_LEND,    /* `index` is the job's item; `count`, the picoseconds that an element costs */
    M_WAIT,
    M_WIDEN,
    M_STUCK, /* in a loop that cannot be left */
    M_DROPPED,
    M_ENDED,
    M_DIED, /* the fields of its trace, and an error that describes the death */

    /* From the pool to a hub. */
    M_START,

    /* From a node to the driver, which sends M_ANSWER, with a batch if there is one. */
    M_FETCH,      /* the file `text` */
    M_FIND_SHARE, /* the shared array `key` */
    M_ANSWER,

    /* A note about channels (see channels/note.h), between a hub and a node, or from a hub to the
     * one that `to` names; 0 is the driver itself. */
    M_PEER,

    /* Between a hub and its nodes. */
    M_HELLO,
    M_NEED,   /* `count` more bytes for the job; M_ANSWER brings them */
    M_FORGET, /* the node `key` is dead */

    M_KINDS
} message_kind;

enum message_flag {
    /* M_JOB: see the machine's fields. */
    F_TRACED = 1 << 0,
    F_CAREFUL = 1 << 1,
    F_NARROW = 1 << 2,
    F_EAGER = 1 << 3, /* also M_RECALL: some node could take the work */
    F_ORIGINS = 1 << 4,
    F_FINAL = 1 << 5,

    F_FATAL = 1 << 6,     /* the error is not the item's fault */
    F_RETURNED = 1 << 7,  /* M_RESULT: the job was not begun */
    F_EXHAUSTED = 1 << 8, /* M_RESULT: the source has ended */
    F_SLOW = 1 << 9,      /* M_PARTIAL: the node is held up in one item */

    F_WAITING = 1 << 10,  /* M_LEND: also M_WAIT */
    F_FRESH = 1 << 11,    /* M_LEND: to a new process */
    F_RECLAIM = 1 << 12,  /* M_LEND: the orphan with this `key`, from item `count` */
    F_UNWANTED = 1 << 13, /* M_WAIT: cancel it */

    F_ACKNOWLEDGE = 1 << 14, /* M_END: answer M_ENDED after tear-down */

    F_TIMED_OUT = 1 << 15, /* M_DIED: it was killed for that */
    F_BLAMELESS = 1 << 16, /* M_DIED: no kernel caused it */
    F_UNTRACED = 1 << 17,  /* M_DIED: nothing is known of what it was doing */
    F_HOPELESS = 1 << 18   /* M_DIED: it could not start, nor would another */
};

/* A node's number is never 0 and never used again, and says where the node is. Host 0 is the
 * driver's, and the numbers with NODE_IN_PROCESS all name the thread of sequential mode. */
#define NODE_NUMBER(host, serial) ((uint64_t)(host) << 41 | (serial))
#define NODE_HOST(node) ((unsigned)((node) >> 41))
#define NODE_IN_PROCESS (UINT64_C(1) << 40)
#define NODE_HAS_STDIN (UINT64_C(1) << 39)                 /* the driver's, for a source */
#define NODE_OWN_THREAD (NODE_IN_PROCESS | NODE_HAS_STDIN) /* but these each name another */
#define NODE_SERIAL(node) ((node) & (NODE_HAS_STDIN - 1))

typedef struct hop {
    uint64_t node, part;
    uint64_t space;           /* bytes that it is expected to need */
    uint64_t team, task_team; /* the nodes of its stage: now, and once it has called maptask */
    uint64_t address;         /* filled in by the hub, like `grant` */
    /* Filled in by the node. Times are in nanoseconds. */
    uint64_t items, ended, busy, cpu, used, bytes;
    batch grant;
} hop;

/* Items [from, from + count) of the frame with this key are still being worked on. */
typedef struct orphan {
    uint64_t key, from, count;
} orphan;

/* A message that is passed to a function is only borrowed, with all that it points to. */
typedef struct message {
    uint64_t kind, flags;
    uint64_t node; /* to which it goes, or from which it comes */
    uint64_t to;
    uint64_t run, job, loan;
    uint64_t work, part, phase;
    uint64_t hop; /* how far along its route the job is */
    uint64_t count, index, key, turn;
    uint64_t seed, timeout;
    uint64_t epoch; /* changes when a fetched file does */

    hop *hops;
    size_t hop_count;
    batch *batches;
    size_t batch_count;
    orphan *orphans;
    size_t orphan_count;
    batch image; /* byte strings: the hash, the tree, and each plugin */
    batch context, target;
    p3l_error *error;
    const char *text; /* M_JOB: the working directory */
} message;

#endif
