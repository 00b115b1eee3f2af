/* A node as a process: how its hub starts it, and what that command does. */
#ifndef P3L_NODES_WORKER_H
#define P3L_NODES_WORKER_H

#include "base/process.h"
#include "nodes/protocol.h"

typedef struct worker_order {
    const char *program, *identity;
    uint64_t number, slot, stack_bytes;
    uint64_t cpu; /* to be pinned to, from 1; 0 for none */
    int fds[NODE_FDS];
} worker_order;

bool worker_start(process *started, const worker_order *order, p3l_error **error);

/* Whether `PROGRAM node ...` was started by worker_start; if so, worker_main is all of it. */
bool worker_is_asked_for(int argc, char **argv);
int worker_main(char **argv, const p3l_provider *provider);

#endif
