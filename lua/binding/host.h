/* What the binding keeps for each lua_State, be it a driver's or the machine that runs kernels. */
#ifndef P3L_LUA_HOST_H
#define P3L_LUA_HOST_H

#include "buffer.h"

#include <p3l/process.h>

#include <stdatomic.h>

typedef struct lp_host {
    lp_buffer scratch; /* tables on their way out, until the engine has copied them */
    /* To know values by their metatable without a look-up. */
    const void *array_metatable, *shared_metatable, *range_metatable;

    /* In a driver, and in a machine while it runs a process. */
    p3l_engine *engine; /* NULL until it is needed */
    p3l_port *port;     /* likewise, but a process has one from its start */
    unsigned workers;   /* for the engine of a process */
    unsigned polling;   /* calls under way inside which a timeout of 0 only looks */
    bool has_feeds;
    bool stirred; /* items have moved since the last look, so more may */
    size_t live_runs, live_shared;
    size_t runs_after_collection; /* the fewest live since one was forced for them */
    bool closed;

    /* In a machine. */
    struct lp_machine *machine; /* NULL in a driver */
    p3l_ctx *ctx;               /* of the innermost kernel under way, or NULL */
    uint64_t epoch;             /* advances whenever a run may have ended */
    atomic_bool interrupted;
} lp_host;

/* Created on first use. */
lp_host *lp_host_of(lua_State *L);

/* Closes the port and frees the engine. */
void lp_end_engine(lp_host *host);
/* Raises if the kernel must end, and lets the host's hook for Ctrl-C run. */
void lp_check_interrupt(lua_State *L, const lp_host *host);

/* The scratch buffer, emptied. */
static inline lp_buffer *lp_scratch(lp_host *host)
{
    if (UNLIKELY(host->scratch.end - host->scratch.start > 64 << 20))
        lp_buffer_free(&host->scratch);
    host->scratch.next = host->scratch.start;
    return &host->scratch;
}

#endif
