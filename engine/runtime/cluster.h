/* The driver's side of the other hosts. Unless it says otherwise, a function needs the lock. */
#ifndef P3L_RUNTIME_CLUSTER_H
#define P3L_RUNTIME_CLUSTER_H

#include "scheduler/message.h"

typedef struct cluster cluster;

/* Listens, as the engine's plan says, and launches nothing yet. */
cluster *cluster_new(p3l_engine *engine, p3l_error **error);
/* Ends the agents. Call it without the lock, once the engine's thread has stopped. */
void cluster_free(cluster *self);

/*
 * Launches the listed hosts, unless they have all joined once and some host is left, and waits for
 * them with the lock released. With no `error`, a failure is kept for the next call.
 */
bool cluster_join(cluster *self, p3l_error **error);
/* Whether the next cluster_join would have nothing to do. */
bool cluster_is_settled(const cluster *self);

/* Delivers what has arrived. */
void cluster_turn(cluster *self, uint64_t now);
/* Sends what is waiting. Returns when the next turn is due. */
uint64_t cluster_flush(cluster *self);

/* Sees every command, and returns whether the driver's own hub needs it too. */
bool cluster_send(cluster *self, const message *command);
/* An M_JOB or M_PEER that is on its way from one host to another. */
void cluster_forward(cluster *self, const message *letter);
/* The driver has dropped this resident. */
void cluster_forget(cluster *self, uint64_t id);

/* As hub_flush_output, but with the lock, which it releases meanwhile. */
void cluster_flush_output(cluster *self);

#endif
