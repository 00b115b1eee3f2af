/*
 * `p3l node`: the agent of a host other than the driver's. It is a hub with an arena of its own,
 * and links. One thread runs them under the lock; the process's first waits for output to be
 * flushed.
 */
#ifndef P3L_RUNTIME_AGENT_H
#define P3L_RUNTIME_AGENT_H

#include "nodes/hub.h"
#include "runtime/notes.h"

#include <utlist.h>

typedef struct agent_options {
    ticket ticket;
    const char *name;
    uint64_t launched; /* the serial number of its launch, or 0 */
    uint64_t join_timeout;
    unsigned slots;
    bool ends_with_stdin;
} agent_options;

/* A copy of a message that cannot go on yet. */
typedef struct postponed {
    message message;
    struct postponed *prev, *next;
} postponed;

typedef struct agent {
    const agent_options *options;
    const p3l_provider *provider;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    poller poller;
    watch lifeline;
    arena *arena;
    char *program;
    hub *hub; /* NULL until the driver's welcome */
    welcome terms;

    links links;
    struct call *calls; /* to each of the driver's addresses, the best first */
    size_t call_count;
    uint64_t first_answer;
    const char *driver_address; /* NULL until one has been chosen */
    host_link *driver;

    resident_store store;
    struct held_resident *residents;

    struct peer *peers;
    struct dropped_job *dropped;
    postponed *early; /* jobs for nodes that the driver has yet to start */
    uint64_t last_started;

    char *directory;    /* of the latest job */
    uint64_t unprinted; /* bytes */
    uint64_t flushes_asked;
    bool stopping;
    p3l_error *failure;
} agent;

/* agent_main.c */

int agent_main(int argc, char **argv, const p3l_provider *provider);

/* agent.c */

/* Serves the driver until that ends, or is lost. */
bool agent_run(const agent_options *options, const p3l_provider *provider, p3l_error **error);
/* Takes `failure`, which is NULL for an orderly end. */
void agent_stop(agent *self, p3l_error *failure);

/* agent_calls.c: finding the driver */

bool calls_start(agent *self, p3l_error **error);
/* Ignores any other link. */
void calls_on_failed(agent *self, const host_link *link, const char *reason);
/* Greets the driver once an address is chosen. Returns when to call it again. */
uint64_t calls_turn(agent *self, uint64_t now);
void calls_close(agent *self);

/* agent_residents.c: the images, plugins and shared arrays that this host has been sent */

void agent_residents_open(agent *self);
void agent_residents_close(agent *self);
/* NOTE_OFFER, NOTE_RESIDENT, NOTE_GONE or NOTE_FORGET. */
void agent_residents_note(agent *self, note_kind kind, reader *note, const batch *enclosure);
/* Its bytes, borrowed; NULL if it is not here. */
const batch *agent_resident(agent *self, uint64_t id);

/* agent_peers.c: jobs and channels' messages between this host and others */

/* NOTE_HOST or NOTE_HOST_LOST. */
void peers_note(agent *self, note_kind kind, reader *note);
/* Sees each of the driver's commands, after the hub. */
void peers_watch(agent *self, const message *command);
/* An M_JOB or an M_PEER, to another host or from one. */
void peers_send(agent *self, const message *letter);
void peers_receive(agent *self, const message *letter);
/* Of a link that was dialled to another agent. */
void peers_on_opened(agent *self, host_link *link);
void peers_on_failed(agent *self, host_link *link, const char *reason);
void peers_close(agent *self);

#endif
