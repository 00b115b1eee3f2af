/* What a driver and an agent say to each other besides messages: a number below, then its fields.
 */
#ifndef P3L_RUNTIME_NOTES_H
#define P3L_RUNTIME_NOTES_H

#include "transport/link.h"

/* The first two, and the first three fields of a greeting, are the same in every build. */
typedef enum note_kind {
    NOTE_GREETING, /* agent: its identity, name, the serial number of its launch or 0, its slots */
    NOTE_REFUSAL,  /* driver: why */
    NOTE_WELCOME,  /* driver: a `welcome` */
    NOTE_READY,    /* agent: the address and port at which other agents can call it, or none */
    NOTE_FAREWELL, /* driver */

    NOTE_HOST,        /* driver: the number, address and port of another agent */
    NOTE_HOST_LOST,   /* driver: its number */
    NOTE_UNREACHABLE, /* agent: the host that it may have lost messages for, and why */

    NOTE_WANT,     /* agent: a resident's id, and whether it has looked in its cache */
    NOTE_OFFER,    /* driver: the id and hash of a plugin */
    NOTE_RESIDENT, /* driver: the id, with its bytes enclosed */
    NOTE_GONE,     /* driver: the id of one that was wanted */
    NOTE_FORGET,   /* driver: the id */

    NOTE_OUTPUT,  /* agent: the stream, and whole lines */
    NOTE_PRINTED, /* driver: how many more bytes of them have been passed on */
    NOTE_FLUSH,   /* driver: a number that only grows */
    NOTE_FLUSHED  /* agent: that number, after all that had been printed by then */
} note_kind;

typedef struct welcome {
    uint64_t host, stack_bytes, bind, timeout, lowest_port, highest_port;
} welcome;

/* An agent's kernels wait while more than this of their output has not been passed on. */
#define OUTPUT_WINDOW MIB

static inline unsigned host_of_receiver(const message *letter)
{
    return NODE_HOST(letter->kind == M_PEER ? letter->to : letter->node);
}

/* With its first field. */
static inline writer note_of(note_kind kind, uint64_t number)
{
    writer note = {0};
    put_number(&note, kind);
    put_number(&note, number);
    return note;
}

/* Sends a note that has just one. */
static inline void link_tell(host_link *link, note_kind kind, uint64_t number)
{
    writer note = note_of(kind, number);
    link_note(link, &note, NULL);
}

#endif
