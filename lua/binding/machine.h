/*
 * The lua_State that runs kernels. Each nesting of p3l.maptask gets a Lua thread of its own, whose
 * count of C calls starts from zero.
 */
#ifndef P3L_LUA_MACHINE_H
#define P3L_LUA_MACHINE_H

#include "host.h"

#include <pthread.h>

typedef struct lp_machine {
    lua_State *L; /* its stack holds only the list of threads */
    lp_host *host;
    struct lp_call *call; /* the innermost */
    size_t depth, open_kernels;
    pthread_mutex_t lock; /* keeps `running` alive while another thread interrupts it */
    lua_State *running;
} lp_machine;

/* A kernel opened for one run. */
typedef struct lp_kernel {
    lp_machine *machine;
    p3l_role role;
    int slots; /* the registry's reference to a list of the following */
} lp_kernel;

enum { LP_SLOT_FUNCTION = 1, LP_SLOT_PARAMS, LP_SLOT_CODE, LP_SLOT_OBJECTS, LP_SLOT_TASKS };

/* One call of the provider's `open` or `run`. */
typedef struct lp_call {
    lp_kernel *kernel;
    p3l_ctx *ctx;
    const void *in;
    void *out;
    size_t count, done;
    int task_error;      /* a reference to the table for the failure that ctx has, or LUA_NOREF */
    bool ctx_has_failed; /* so the Lua error on its way needs no report */
} lp_call;

/* Raises unless a kernel is under way. */
lp_call *lp_current_call(lua_State *L, const lp_machine *machine);

/* roles.c: runs the slice of the lp_call that is its one argument. */
int lp_run_slice(lua_State *L);

/* task.c: p3l.maptask inside a kernel. */
int lp_maptask(lua_State *L);
void lp_drop_task_error(lua_State *L, lp_call *call);

/* The kernel has gone on, so it caught any error of its tasks. */
static inline void lp_forgive(lua_State *L, lp_call *call)
{
    if (UNLIKELY(call->task_error != LUA_NOREF)) {
        p3l_forgive(call->ctx);
        lp_drop_task_error(L, call);
    }
}

/* report.c: the message handler of a call, and what fails the call's item with its result. */
int lp_trace_error(lua_State *L);
void lp_report_error(lua_State *L, lp_call *call);

/* interrupt.c */
void lp_open_interrupts(lua_State *L, lp_machine *machine);
void lp_interrupt(void *self);
/* Notes which Lua thread runs from now on (NULL: the engine does), and returns the one that did. */
lua_State *lp_switch_thread(lp_machine *machine, lua_State *thread);

/* random.c: makes math.random draw from the current item's stream. */
void lp_open_random(lua_State *L, lp_machine *machine);

#endif
