/* What the cluster's files share. */
#ifndef P3L_RUNTIME_CLUSTER_STATE_H
#define P3L_RUNTIME_CLUSTER_STATE_H

#include "launchers/launch.h"
#include "runtime/engine.h"
#include "runtime/notes.h"

#include <semaphore.h>
#include <utlist.h>

typedef struct remote remote;

/* A listed host. */
typedef struct seat {
    launch launch;
    cluster *cluster;
    const listed_host *listed;
    uint64_t serial; /* of its latest launch */
    bool awaited;
    remote *taken_by;
} seat;

/* An agent, from its greeting on. */
struct remote {
    unsigned number;
    host_link *link; /* NULL once it is lost */
    seat *seat;      /* NULL if it was started by hand */
    unsigned slots;
    bool ready;
    char *address; /* where other agents can call it, or NULL */
    unsigned port;

    bool may_have_printed;
    uint64_t flushes_asked, flushes_done;
    uint64_t printed; /* bytes that it has not been told of */
};

/* Passes on what other hosts print, on a thread that may block. */
typedef struct printer {
    pthread_t thread;
    pthread_cond_t changed;
    struct printout *queue;
    uint64_t queued, done;
    bool stopping;
} printer;

struct cluster {
    p3l_engine *engine;
    const cluster_plan *plan;
    links links;
    char *identity, *ticket_line;
    remote **remotes; /* by host number; NULL for the driver's */
    size_t remote_count;
    struct spread_job *jobs;
    printer printer;

    seat *seats;
    size_t awaited;
    uint64_t last_serial, join_deadline;
    bool is_complete; /* no launch has failed since the hosts were last launched */
    p3l_error *failure;
    sem_t settled;
    unsigned waiters;
};

/* NULL unless it is an agent that has not been lost. */
static inline remote *cluster_remote(const cluster *self, uint64_t host)
{
    remote *found = host < self->remote_count ? self->remotes[host] : NULL;
    return found && found->link ? found : NULL;
}

static inline const char *remote_name(const cluster *self, const remote *agent)
{
    return self->engine->pool.hosts[agent->number].name;
}

/* cluster.c */

/* Gives the host up. */
void remote_lose(cluster *self, remote *agent, const char *reason);

/* seats.c: launching the listed hosts */

void seats_open(cluster *self);
void seats_close(cluster *self);
/* The seat that waits for this launch, or NULL. */
seat *seat_find(const cluster *self, uint64_t serial);
void seat_fill(seat *self);
/* Fails the join if it is awaited, and in any case stops its launcher. */
void seat_give_up(seat *self, const char *reason);
/* Gives up those that are late. */
void seats_turn(cluster *self, uint64_t now);

/* routing.c */

void routing_receive(cluster *self, const remote *from, const message *letter);
void routing_close(cluster *self);

/* printer.c */

bool printer_start(cluster *self, p3l_error **error);
/* Without the lock. */
void printer_stop(cluster *self);
/* `from` is NULL for the driver's own words. */
void printer_add(cluster *self, remote *from, int stream, const char *lines, size_t len);

#endif
