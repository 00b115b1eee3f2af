/*
 * The scheduler: a state machine with no I/O, no clock and no lock. Events come in through these
 * functions, each with the time, and commands go out through `scheduler_io`. After any of them,
 * call scheduler_pump.
 */
#ifndef P3L_SCHEDULER_SCHEDULER_H
#define P3L_SCHEDULER_SCHEDULER_H

#include "compiler/graph.h"
#include "scheduler/message.h"

typedef struct scheduler scheduler;
typedef struct run run;

/* None of these may call back into the scheduler. */
typedef struct scheduler_io {
    /* A node for a stage, if possible on the host of node `near` (which may be 0). It can be sent
     * jobs at once; if it cannot start, M_DIED says so later. */
    uint64_t (*acquire)(void *user, const stage *role, uint64_t near);
    /* For a node that has not died. It holds no job. */
    void (*release)(void *user, uint64_t node, bool reusable);
    void (*send)(void *user, const message *command);
    void *user;
} scheduler_io;

/* `cpus` is how many the nodes have between them. */
scheduler *scheduler_new(const scheduler_io *io, unsigned cpus);
void scheduler_free(scheduler *self);
void scheduler_set_cpus(scheduler *self, unsigned cpus);

/* For when a host joins. Stages of live runs whose degree came from the default grow with it. */
void scheduler_set_default_degree(scheduler *self, unsigned degree);
/* Has the node finish its jobs and go, so that its place is filled anew. False if it is not one of
 * the scheduler's, or cannot be moved. */
bool scheduler_vacate(scheduler *self, uint64_t node);

/* Ignores what it no longer cares about. */
void scheduler_receive(scheduler *self, const message *event, uint64_t now);
/* Sends all that can be sent, and returns when to call it again at the latest. */
uint64_t scheduler_pump(scheduler *self, uint64_t now);

typedef struct run_plan {
    const graph *graph;
    const batch *images; /* one for each stage */
    batch input;         /* all of the source, or none if it is fed or is a kernel */
    uint64_t seed, epoch, window, timeout;
    unsigned retries;
    bool keep_going;
    const char *directory;
    void (*on_span)(void *user, const p3l_span *span);
    void *user;
} run_plan;

/* Shares the input. All else that the plan points to must last as long as the run. */
run *run_new(scheduler *owner, const run_plan *plan, uint64_t now);
uint64_t run_id(const run *self);
/* Frees a run that is over; any other only when its nodes are gone too. */
void run_free(run *self);

/* For a run with no input of its own. These take what they are given. */
uint64_t run_room(const run *self); /* how many more items it wants now */
bool run_is_open(const run *self);
void run_feed(run *self, batch more);
void run_close(run *self, p3l_error *failure); /* `failure` may be NULL */

bool run_has_results(const run *self);
/* The next results. They count as not consumed until run_consumed. */
batch run_take(run *self);
void run_consumed(run *self);

typedef struct failure {
    p3l_error *error;
    batch item;   /* what the failing stage was given, if the error does not say which item it is */
    batch source; /* items of the source, among them the one that failed */
} failure;

/* With keep_going: an item's failure that comes before any further result. */
const failure *run_pending(const run *self);
/* Takes `stand_in`, which is no batch to drop the item. */
void run_resolve(run *self, batch stand_in);

/* Fails the run at once, unless it is ending already, and drops its results. Takes `error`. */
void run_abort(run *self, p3l_error *error);
/* Some node is working for it, or stopping. */
bool run_is_busy(const run *self);
/* It holds no node any more. Results may be left; they come before its failure. */
bool run_is_over(const run *self);
/* Has no error unless the run failed. */
const failure *run_failure(const run *self);

/* Names and skeletons are borrowed from the graph; the caller frees the arrays. */
void run_stats(run *self, uint64_t now, p3l_stats *stats);

#endif
