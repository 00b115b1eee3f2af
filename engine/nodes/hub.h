/*
 * A host's agent: it starts and watches that host's nodes, owns its shared memory, and passes
 * messages between them and the scheduler. The driver is its own host's. It decides nothing about
 * the work, and all of it runs under the poller's lock.
 */
#ifndef P3L_NODES_HUB_H
#define P3L_NODES_HUB_H

#include "base/poller.h"
#include "nodes/relay.h"
#include "scheduler/message.h"

typedef struct hub hub;

/* All that it points to must outlast the hub. */
typedef struct hub_config {
    poller *poller;
    arena *arena;
    const char *node_program; /* NULL if there is none; `no_program` then says why */
    const p3l_error *no_program;
    const p3l_provider *provider;
    size_t stack_bytes;
    bool bind;
    relay_config output;
    /* Gets what nodes say to the scheduler or the driver, their deaths, and jobs whose next hop is
     * not on this host. Never called from hub_send. */
    void (*deliver)(void *user, const message *event);
    void *user;
} hub_config;

hub *hub_new(const hub_config *config, p3l_error **error);
/* Ends every node; call it without the lock. False if a kernel of sequential mode is still
 * running, in which case the arena must be left to it. */
bool hub_free(hub *self);

/* Any command for a node of this host. One for a node that has died is ignored. */
void hub_send(hub *self, const message *command);
/* Delivers what has arrived, and returns whether there was any. After hub_send, the poller may not
 * wake for a message until this has returned false. */
bool hub_receive(hub *self);
/* Looks for nodes that hang, if that is due. Returns when to call it again. */
uint64_t hub_tick(hub *self, uint64_t now);

/* See relay_flush; call it without the lock. */
void hub_flush_output(hub *self);

#endif
