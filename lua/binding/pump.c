/*
 * Moves items between Lua and a run, on the caller's thread. Results always go first, and a source
 * is drawn from only while the run has room. A reader that is a source is pumped in turn.
 */
#include "run.h"

#include "error.h"
#include "fields.h"
#include "port.h"
#include "value.h"

#include <errno.h>
#include <poll.h>

#define TICK_SECONDS 0.05
#define FEED_SECONDS 0.0002 /* what even a poll may spend on its source */

/* When to stop feeding. Reading the clock costs as much as a tiny item, hence the stride. */
typedef struct budget {
    double until;
    unsigned stride_mask, items;
} budget;

static inline bool spend(budget *self)
{
    return (++self->items & self->stride_mask) != 0 || p3l_clock() < self->until;
}

int lp_get_plan(lua_State *L, int index, const char *name)
{
    lp_get_anchor(L, index);
    int type = lp_get(L, -1, name);
    lua_remove(L, -2);
    return type;
}

void lp_set_plan(lua_State *L, int index, const char *name)
{
    lp_get_anchor(L, index);
    lua_insert(L, -2);
    lua_setfield(L, -2, name);
    lua_pop(L, 1);
}

bool lp_is_interrupt(lua_State *L, int index)
{
    static const char ending[] = "interrupted!";
    if (lua_istable(L, index)) {
        const char *kind = lp_get_text(L, index, "kind");
        return kind && strcmp(kind, "interrupt") == 0;
    }
    size_t len = 0;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &len) : "";
    return len >= strlen(ending) && strcmp(text + len - strlen(ending), ending) == 0;
}

void lp_release(lp_run *run)
{
    if (!run->handle)
        return;
    run->stats = p3l_run_stats(run->handle);
    p3l_run_free(run->handle);
    run->handle = NULL;
    run->pulled -= (uint64_t)(run->end - run->next);
    run->next = run->end = NULL;
    run->holding = run->feeding = false;
    run->host->live_runs--;
}

void lp_conclude(lua_State *L, int index)
{
    lp_run *run = lua_touserdata(L, index);
    luaL_checkstack(L, 8, NULL);
    int error = lua_gettop(L);
    if (run->handle) {
        lp_release(run);
        lua_pushvalue(L, error);
        lp_set_plan(L, index, "error");
        if (run->upstream) {
            lp_get_plan(L, index, "source");
            lua_pushnil(L);
            lp_conclude(L, error + 1);
            run->upstream = NULL;
        }
        lua_pushnil(L);
        lp_set_plan(L, index, "source");
        lp_get_plan(L, index, "on_end");
        lua_pushvalue(L, index);
        lua_pushvalue(L, error);
        lua_call(L, 2, 0);
    }
    lua_settop(L, error - 1);
}

/* False, with the error on top, if the call fails. An interrupt is not caught. */
static bool try_call(lua_State *L, int arguments)
{
    if (lua_pcall(L, arguments, 0, 0) == LUA_OK)
        return true;
    if (lp_is_interrupt(L, -1))
        lua_error(L);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_pushliteral(L, "nil");
    }
    return false;
}

static void end_source(lp_run *run, const p3l_error *failure)
{
    if (run->feeding)
        p3l_finish(run->handle, failure);
    run->feeding = false;
}

/* The engine fails the run with this in place of an error that stays in Lua. */
static const p3l_error source_raised = {.kind = "source", .message = "the source raised an error"};

/* Pops the error. The items drawn so far still run, and one of them may fail first. */
static void fail_source(lua_State *L, int index)
{
    lp_set_plan(L, index, "source_error");
    end_source(lua_touserdata(L, index), &source_raised);
}

static void push_run_error(lua_State *L, int index, const p3l_error *error)
{
    if (strcmp(error->kind, source_raised.kind) != 0 ||
        lp_get_plan(L, index, "source_error") == LUA_TNIL)
        lp_push_error(L, error);
}

static void call_tap(lua_State *L, int index, const char *name, const p3l_value *item)
{
    lp_get_plan(L, index, name);
    lp_push_value(L, lp_host_of(L), item);
    lua_call(L, 1, 0);
}

static inline void push_one(lua_State *L, int index, lp_run *run, const p3l_items *item)
{
    if (UNLIKELY(p3l_push(run->handle, item, -1) != P3L_READY))
        run->feeding = false;
    else if (UNLIKELY(run->taps_draws))
        call_tap(L, index, "on_draw", item->data);
}

/* Takes the source function, the reader and the budget. */
static int draw(lua_State *L)
{
    enum { SOURCE = 1, READER, BUDGET, ITEM, REASON };
    lp_run *run = lua_touserdata(L, READER);
    budget *allowed = lua_touserdata(L, BUDGET);
    const p3l_type *type = p3l_type_of(P3L_T_VALUE);
    lp_encoder encoder = {L, run->host, lp_scratch(run->host), 0, NULL};
    do {
        lua_settop(L, BUDGET);
        lua_pushvalue(L, SOURCE);
        lua_call(L, 0, 2);
        p3l_value value;
        encoder.buffer->next = encoder.buffer->start;
        if (UNLIKELY(!run->feeding)) /* the source has closed the reader */
            return 0;
        if (LIKELY(lp_encode(&encoder, ITEM, "item", &value))) {
            push_one(L, READER, run, &(p3l_items){type, &value, 1});
            run->drawn++;
        } else if (lua_isnil(L, ITEM)) {
            const char *reason = lua_isnil(L, REASON) ? NULL : luaL_tolstring(L, REASON, NULL);
            run->starved = run->is_polled && strcmp(reason, "timeout") == 0;
            if (run->starved)
                return 0;
            end_source(run, reason && !run->is_polled
                                ? &(p3l_error){.kind = "source", .message = reason}
                                : NULL);
        } else {
            end_source(run, &(p3l_error){.kind = encoder.refusal,
                                         .message = lua_tostring(L, -1),
                                         .item = run->drawn + 1});
        }
    } while (run->feeding && p3l_poll(run->handle) == P3L_CAN_PUSH && spend(allowed));
    return 0;
}

/* Before anything that may block, so that results already printed reach a pipe at once. */
static void flush_output(void)
{
    (void)fflush(stdout);
}

static bool feed_from_function(lua_State *L, int index, budget *allowed)
{
    lp_run *run = lua_touserdata(L, index);
    lua_pushcfunction(L, draw);
    lp_get_plan(L, index, "source");
    lua_pushvalue(L, index);
    lua_pushlightuserdata(L, allowed);
    flush_output();
    uint64_t before = run->drawn;
    run->drawing = true;
    run->starved = false;
    bool drawn = try_call(L, 3);
    run->drawing = false;
    if (!drawn)
        fail_source(L, index);
    return !run->starved || run->drawn > before;
}

int lp_feed(lua_State *L)
{
    lp_run *run = luaL_checkudata(L, 1, LP_READER_TYPE);
    budget allowed = {p3l_clock() + FEED_SECONDS, 15, 0};
    if (!run->feeding)
        return 0;
    lua_pushboolean(L, !run->drawing && (p3l_poll(run->handle) & P3L_CAN_PUSH) &&
                           feed_from_function(L, 1, &allowed));
    return 1;
}

static bool advance(lua_State *L, int index, budget *allowed);

/* Items go from one run to the next as they are, without becoming Lua values. */
static bool feed_from_reader(lua_State *L, int index, budget *allowed)
{
    lp_run *run = lua_touserdata(L, index), *upstream = run->upstream;
    const p3l_type *type = p3l_type_of(P3L_T_VALUE);
    luaL_checkstack(L, LUA_MINSTACK, "too many readers in a chain");
    lp_get_plan(L, index, "source");
    int source = lua_gettop(L);
    if (!advance(L, source, allowed))
        return false;
    if (upstream->handle) {
        while (upstream->next < upstream->end && run->feeding &&
               p3l_poll(run->handle) & P3L_CAN_PUSH) {
            push_one(L, index, run, &(p3l_items){type, upstream->next++, 1});
            if (!spend(allowed))
                break;
        }
    } else if (lp_get_plan(L, source, "error") == LUA_TNIL) {
        end_source(run, NULL);
    } else {
        fail_source(L, index);
        lua_pushnil(L);
        lp_set_plan(L, source, "error");
    }
    return true;
}

/* Takes the reader. */
static int resolve_item(lua_State *L)
{
    lp_run *run = lua_touserdata(L, 1);
    lp_get_plan(L, 1, "on_error");
    lp_push_error(L, p3l_run_error(run->handle));
    lua_call(L, 1, 1);
    lp_encoder encoder = {L, run->host, lp_scratch(run->host), 0, NULL};
    p3l_value stand_in;
    bool dropped = lua_isnil(L, -1);
    if (!dropped && !lp_encode(&encoder, -1, "the result of on_error", &stand_in))
        return lp_fail(L, encoder.refusal, lua_tostring(L, -1));
    if (run->handle)
        p3l_resolve(run->handle, dropped ? NULL : &stand_in);
    return 0;
}

/* False if there was nothing to pull. */
static bool pull(lua_State *L, int index)
{
    lp_run *run = lua_touserdata(L, index);
    p3l_items items;
    p3l_status status = p3l_pull(run->handle, p3l_type_of(P3L_T_VALUE), &items, 0);
    run->holding = status == P3L_READY;
    if (status == P3L_READY) {
        run->next = items.data;
        run->end = run->next + items.count;
        run->pulled += items.count;
        for (const p3l_value *item = run->next; run->taps_results && item < run->end; item++)
            call_tap(L, index, "on_result", item);
    } else if (status == P3L_ITEM_FAILED) {
        lua_pushcfunction(L, resolve_item);
        lua_pushvalue(L, index);
        if (!try_call(L, 1))
            lp_conclude(L, index);
    } else if (status != P3L_AGAIN) {
        if (status == P3L_FAILED)
            push_run_error(L, index, p3l_run_error(run->handle));
        else
            lua_pushnil(L);
        if (run->taps_results) {
            lp_get_plan(L, index, "on_result");
            lua_pushnil(L);
            lua_pushvalue(L, -3);
            lua_call(L, 2, 0);
        }
        lp_conclude(L, index);
    }
    return status != P3L_AGAIN;
}

/* Does what can be done without waiting. True once there is a result, or the run has ended. */
static bool advance(lua_State *L, int index, budget *allowed)
{
    lp_run *run = lua_touserdata(L, index);
    int top = lua_gettop(L);
    for (bool fed = false; run->next == run->end && run->handle; lua_settop(L, top)) {
        if ((run->holding || p3l_poll(run->handle) & P3L_CAN_PULL) && pull(L, index))
            continue;
        if (!run->feeding || run->drawing || !(p3l_poll(run->handle) & P3L_CAN_PUSH) ||
            (fed && p3l_clock() >= allowed->until))
            return false;
        fed = (run->upstream ? feed_from_reader : feed_from_function)(L, index, allowed);
        if (!fed) {
            lua_settop(L, top);
            return false;
        }
        run->host->stirred = true;
    }
    return true;
}

static void wait_for_work(lua_State *L, lp_run *run, double seconds)
{
    flush_output();
    if (!run->upstream || !run->feeding) {
        bool wants_room = run->feeding && !run->drawing;
        p3l_wait(run->handle, P3L_CAN_PULL | (wants_room ? P3L_CAN_PUSH : 0), seconds);
        return;
    }
    struct pollfd watched = {lp_watch(run), POLLIN, 0};
    if (watched.fd < 0)
        lp_fail(L, "limit", lua_pushfstring(L, "cannot wait for a reader: %s", strerror(errno)));
    ppoll(&watched, 1, &(struct timespec){.tv_nsec = (long)(seconds * 1e9)}, NULL);
}

bool lp_await(lua_State *L, int index, double timeout)
{
    lp_run *run = lua_touserdata(L, index);
    double now = p3l_clock(), deadline = timeout < 0 ? INFINITY : now + timeout;
    for (;;) {
        /* Running some Lua is also what lets the host's hook for Ctrl-C fire. */
        if (now >= run->next_tick && run->handle) {
            run->next_tick = now + TICK_SECONDS;
            lp_get_plan(L, index, "tick");
            lua_pushvalue(L, index);
            lua_call(L, 1, 0);
        }
        budget allowed = {fmax(fmin(deadline, run->next_tick), now + FEED_SECONDS),
                          timeout < 0 ? 255 : 0, 0};
        p3l_port *port = timeout == 0 && run->host->polling ? NULL : run->host->port;
        uint64_t since = port ? lp_events(run->host, port) : 0;
        if (advance(L, index, &allowed))
            return true;
        now = p3l_clock();
        if (port && !lp_idle(L, port, since, deadline))
            return advance(L, index, &allowed);
        if (!port && now >= deadline)
            return false;
        if (!port)
            wait_for_work(L, run, fmin(deadline - now, TICK_SECONDS));
        now = p3l_clock();
    }
}
