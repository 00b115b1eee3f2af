/* What a hub and its nodes share besides messages. */
#ifndef P3L_NODES_PROTOCOL_H
#define P3L_NODES_PROTOCOL_H

#include "nodes/crash.h"
#include "scheduler/message.h"

/* The descriptors that a node's process starts with, after the standard three. */
enum { FD_ARENA = 3, FD_LIFELINE, FD_LISTENER, NODE_FDS };

/*
 * The lifeline is a socket pair. Its end tells a node that the hub is gone, and a node that cannot
 * start writes the reason to it. It also carries M_RECALL and M_DROP, as these, to the node's
 * second thread, which can therefore sleep through all ordinary traffic.
 */
typedef struct poke {
    uint64_t kind, flags, node, job;
} poke;

/* A node's block of the arena, which its hub reads. */
typedef struct node_slot {
    trace trace;
    _Atomic uint64_t timeout; /* of the job under way */
    crash_note crash;
} node_slot;

/* Room in a node's last argument, where it shows its stage to `ps`. */
enum { TITLE_SIZE = 40 };

/* Names the engine's sources and the provider. A node whose own differs refuses to start. */
char *node_identity(const p3l_provider *provider);

#endif
