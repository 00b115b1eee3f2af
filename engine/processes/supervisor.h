/*
 * The driver's tenant: it starts processes, ends them, and tells their exchanges how they ended.
 *
 * A process is a run of one item, never retried, on a node that is chosen first. The engine's lock
 * guards all of this. Starting and freeing a run can wait, so a thread of the supervisor's does it.
 */
#ifndef P3L_PROCESSES_SUPERVISOR_H
#define P3L_PROCESSES_SUPERVISOR_H

#include "processes/port.h"
#include "runtime/engine.h"

typedef struct driver_port driver_port;

/* From its N_SPAWN until it and all that it started have ended. */
typedef struct child {
    uint64_t number; /* as a party; 0 until it is placed */
    kept_note *order;
    unsigned place, places; /* its processing element, from 0, and how many there were */
    uint64_t node;
    p3l_run *run; /* NULL before it has started, and after it has ended */
    bool started, cancelled;
    bool dropped;     /* it was cancelled because nobody kept its reader */
    uint64_t awaited; /* the ticket under which its parent waits for its end, or 0 */
    struct child *prev, *next;
} child;

typedef struct supervisor {
    tenant tenant;
    p3l_engine *engine;
    pthread_t thread;
    pthread_cond_t changed;
    bool stopping;

    child *children; /* oldest first */
    unsigned running;
    uint64_t last_serial, last_ordinal;
    unsigned last_place; /* from 0, which is the driver's */
    bool *hosts_alive;
    size_t host_count;
    driver_port *ports;
} supervisor;

/* All of these need the lock. */

/* supervisor.c */

/* Starts the engine and the supervisor, if need be. */
supervisor *supervisor_of(p3l_engine *engine, p3l_error **error);
/* To the exchange of the note's party. */
void supervisor_send(supervisor *self, const note *letter);
void supervisor_answer(supervisor *self, const note *question, note answer);
bool supervisor_has_host(const supervisor *self, unsigned host);
/* The host of a processing element, which counts from 0. */
unsigned supervisor_host_of(const supervisor *self, unsigned place);

/* children.c */

void *children_serve(void *owner);
void children_add(supervisor *self, const note *order);
child *children_find(const supervisor *self, uint64_t number);
void child_cancel(child *unwanted);
/* Cancels those of a party. Returns whether any is left. */
bool children_cancel_all(supervisor *self, uint64_t parent);
void children_bury(supervisor *self, const message *death);

/* driver_port.c */

void driver_ports_deliver(supervisor *owner, const note *letter);
void driver_ports_ring(supervisor *owner);

#endif
