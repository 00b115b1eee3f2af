/* A run as the host program holds it: the scheduler's run, with a way in and a way out. */
#ifndef P3L_RUNTIME_RUN_H
#define P3L_RUNTIME_RUN_H

#include "runtime/engine.h"
#include "runtime/file_sink.h"
#include "runtime/file_source.h"
#include "values/spool.h"

/* The feeding thread fills a spool, and whoever holds the lock passes what is new to the scheduler.
 */
typedef struct inlet {
    /* Changed only by the feeding thread; the first two only under the lock. */
    block *block;
    const p3l_type *type;
    uint64_t next; /* the offset for the next item */
    spool spool;

    _Atomic uint64_t allowed; /* the items pushed may rise to this */
    atomic_bool closed;
    spool_cursor fed;
    uint64_t next_tick;
} inlet;

/* Belongs to the one thread that reads results: the host's, or that of a file sink. */
typedef struct outlet {
    shares shares;
    batch current;
    uint64_t given; /* of its items */
    supply supply;
    region memory;
} outlet;

struct p3l_run {
    p3l_engine *engine;
    uint64_t number;
    p3l_skeleton *skeletons[3]; /* with the kernels of the source and the sink, or NULL */
    graph graph;
    batch *images;
    files *files;
    char *directory;
    uint64_t seed;
    run *run;

    inlet inlet;
    outlet outlet;
    p3l_error *error;    /* as last shown to the host */
    p3l_error *override; /* a failure that the scheduler's run did not see */

    pthread_cond_t changed;
    unsigned waiters;
    atomic_bool can_pull;
    unsigned published; /* what waiters have been told */
    int fd, fd_events;
    bool fd_is_set;

    file_source *source;
    file_sink *sink;
    pthread_t source_thread, sink_thread;
    bool has_source_thread, has_sink_thread, sink_is_done;

    p3l_run *prev, *next;
};

/* run.c */

/* The half of p3l_start that needs no lock. */
p3l_run *run_prepare(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                     const p3l_sink *sink, const p3l_options *options, p3l_error **error);

/* The rest need the lock. */

/* The other half. After a failure, free the run. */
bool run_launch(p3l_run *self, const p3l_source *source, const p3l_options *options,
                p3l_error **error);
/* Tells waiting threads and the descriptor how things stand. */
void run_publish(p3l_run *self);
/* Fails it, unless it has been seen to end. Takes `error`. */
void run_stop(p3l_run *self, p3l_error *error);
/* Sleeps until something changes. False if the deadline has passed. */
bool run_sleep(p3l_run *self, uint64_t deadline);
uint64_t deadline_after(double timeout);

/* inlet.c */

/* These three need the lock. inlet_tick returns when to call it again. */
uint64_t inlet_tick(p3l_run *self, uint64_t now);
bool inlet_flush(p3l_run *self);
void inlet_update(p3l_run *self);
/* As p3l_push, but no more than there is room for; advances `items`. */
p3l_status inlet_push_some(p3l_run *self, p3l_items *items);

static inline bool inlet_has_room(const inlet *self)
{
    return atomic_load_explicit(&self->spool.pushed, memory_order_relaxed) <
           atomic_load_explicit(&self->allowed, memory_order_relaxed);
}

/* Needs the lock. */
static inline bool inlet_has_news(const inlet *self)
{
    return self->spool.pushed != self->fed.items;
}

/* outlet.c */

void outlet_open(p3l_run *self);
void outlet_close(p3l_run *self);
/* Needs the lock. */
bool outlet_can_pull(const p3l_run *self);
/* p3l_pull for a file sink: P3L_READY, or how the scheduler's run ended. */
p3l_status outlet_pull_for_sink(p3l_run *self, p3l_items *items);

/* pumps.c: the threads that read a source's file and write a sink's */

bool pumps_start(p3l_run *self, p3l_error **error);
void pumps_stop(p3l_run *self);
/* Without the lock. */
void pumps_close(p3l_run *self);

#endif
