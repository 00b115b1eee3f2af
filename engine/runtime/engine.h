/*
 * An engine: the scheduler, its host's hub, and the thread that drives them.
 *
 * One lock guards all of it, blocks and batches included. Whichever thread holds the lock and has
 * changed something calls engine_turn before letting go, so a caller's own thread sends the first
 * job of a run with no hand-over.
 */
#ifndef P3L_RUNTIME_ENGINE_H
#define P3L_RUNTIME_ENGINE_H

#include "image/catalog.h"
#include "launchers/plan.h"
#include "nodes/hub.h"
#include "runtime/cluster.h"
#include "runtime/files.h"
#include "runtime/pool.h"
#include "runtime/residents.h"
#include "scheduler/scheduler.h"

/* A layer above the engine that has nodes of its own. It is called with the lock. */
typedef struct tenant {
    /* Sees every event before the scheduler does. */
    void (*receive)(struct tenant *self, const message *event);
    /* Called in each turn; returns when it wants the next. */
    uint64_t (*turn)(struct tenant *self, uint64_t now);
    /* The run has new results or room, or has ended. */
    void (*changed)(struct tenant *self, const p3l_run *run);
    void (*free)(struct tenant *self);
} tenant;

struct p3l_engine {
    pthread_mutex_t lock;
    p3l_config config;
    cluster_plan plan;
    catalog *catalog;
    p3l_error *no_program;

    arena *arena;
    residents residents;
    files *files;

    poller poller;
    pthread_t thread;
    hub *hub;         /* NULL until the first run */
    cluster *cluster; /* NULL until the first parallel run, and on one machine */
    scheduler *scheduler;
    pool pool;
    tenant *tenant; /* or NULL */
    uint64_t next_trim;
    bool has_sent, stopping;

    p3l_run *runs; /* oldest first */
    uint64_t last_run;
};

/* These need the lock. */
bool engine_open_arena(p3l_engine *self, p3l_error **error);
bool engine_start(p3l_engine *self, p3l_error **error);
void engine_turn(p3l_engine *self);
/* To the host of the message's node. */
void engine_send(p3l_engine *self, const message *command);
/* What any host has said to the driver. */
void engine_deliver(p3l_engine *self, const message *event);
/* Where the lines that kernels print go. */
relay_config engine_output(p3l_engine *self);

/* These take it themselves. */

/* Before parallel work: starts the other hosts, if there are any, and waits for them. */
bool engine_join_hosts(p3l_engine *self, p3l_error **error);
/* Returns when what kernels have printed, on any host, has been passed on. */
void engine_flush_output(p3l_engine *self);

#endif
