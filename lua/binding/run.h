/*
 * A run as a userdata, which is also the reader of its results. Its anchor is the plan, a table:
 *
 *   skeleton
 *   from, source      "function", "list", "array", "range", "reader", "lines", "blocks", "kernel"
 *   polled            the function says "timeout" and "closed", as the poll of a reader does
 *   to, sink          "pull", "file", "kernel"
 *   sequential, seed, window, timeout, retries, on_error, spans
 *   tick(reader)      called every 50 ms or so while the run is waited for
 *   on_end(reader, error)
 *   on_draw(item), on_result(item, error)    optional; see p3l.Taps
 *   error             how the run failed, until that has been raised
 *   source_error      what its source raised, to be raised in turn after the earlier results
 */
#ifndef P3L_LUA_RUN_H
#define P3L_LUA_RUN_H

#include "host.h"

#define LP_READER_TYPE "p3l.reader"

typedef struct lp_run {
    p3l_run *handle; /* NULL once it has ended */
    lp_host *host;
    const p3l_value *next, *end; /* pulled and not yet handed out */
    bool holding;                /* the engine counts the last pull as not yet consumed */
    bool feeding;                /* the source is a function or a reader, and has not ended */
    bool drawing;                /* the source function is being called */
    bool is_polled, starved;     /* the second: the source had nothing when it was last asked */
    bool taps_draws, taps_results;
    struct lp_run *upstream; /* the reader that is the source */
    uint64_t drawn;          /* from a function */
    uint64_t pulled;         /* results, without those that were left when it ended */
    double next_tick;
    int epoll_fd, event_fd; /* -1 until someone waits on a descriptor */
    bool signalled;         /* event_fd is readable */
    bool is_watched;        /* the user has the descriptor, so every `recv` must refresh it */
    p3l_stats *stats;       /* once it has ended */
    struct lp_spans *spans;
} lp_run;

/* Pushes a field of the plan of the reader at `index`, and gives its type. */
int lp_get_plan(lua_State *L, int index, const char *name);
/* Pops a value into it. */
void lp_set_plan(lua_State *L, int index, const char *name);

/* plan.c: start(plan) and explain(plan). */
int lp_start(lua_State *L);
int lp_explain(lua_State *L);
/* A dropped reader holds whole processes, of which the collector knows nothing. */
void lp_collect_dropped_readers(lua_State *L, lp_host *host);

/*
 * pump.c. Feeds the run and waits until it has a result or has ended; false if `timeout` (negative:
 * none) passes first. Raises only for an interrupt, or what `tick` and `on_end` raise.
 */
bool lp_await(lua_State *L, int index, double timeout);
/* feed(reader): draws what a polled source has now. Gives whether any moved, or nil at its end. */
int lp_feed(lua_State *L);
/* Ends the run, calling no Lua code. */
void lp_release(lp_run *run);
/* Ends the run and what feeds it, with the error on top (nil: none), which it pops. */
void lp_conclude(lua_State *L, int index);
/* Whether an error is the host's answer to Ctrl-C. */
bool lp_is_interrupt(lua_State *L, int index);

/* watch.c. A descriptor that is readable while lp_await would get somewhere; -1 on failure. */
int lp_watch(lp_run *run);
void lp_unwatch(lp_run *run);
/* Before a look at a polled source: forgets the events that the look will see. */
void lp_clear_edges(const lp_run *run);

#endif
