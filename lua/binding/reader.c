#include "reader.h"

#include "error.h"
#include "fields.h"
#include "run.h"
#include "skeleton.h"
#include "spans.h"
#include "stats.h"
#include "value.h"

#include <errno.h>

enum { READER = 1 }; /* the stack index, in every function here */

static lp_run *check_reader(lua_State *L)
{
    return luaL_checkudata(L, READER, LP_READER_TYPE);
}

/* Calls `body` on the reader and the value on top. Whatever it raises ends the run. */
static void guard(lua_State *L, lua_CFunction body)
{
    lp_run *run = lua_touserdata(L, READER);
    lua_pushcfunction(L, body);
    lua_pushvalue(L, READER);
    lua_pushvalue(L, -3);
    if (lua_pcall(L, 2, 0, 0) == LUA_OK)
        return;
    if (!lp_is_error(L, -1) && lp_is_interrupt(L, -1))
        lp_push_error(L, &(p3l_error){.kind = "interrupt", .message = "interrupted"});
    if (!run->handle)
        lua_error(L);
    if (lua_isnil(L, -1))
        lua_pushliteral(L, "nil");
    lp_conclude(L, READER);
}

/* A run's error is raised once; after that the reader is just closed. */
static void raise_if_failed(lua_State *L)
{
    if (lp_get_plan(L, READER, "error") != LUA_TNIL) {
        lua_pushnil(L);
        lp_set_plan(L, READER, "error");
        lua_error(L);
    }
    lua_pop(L, 1);
}

static int await_result(lua_State *L)
{
    lp_await(L, READER, lua_tonumber(L, 2));
    return 0;
}

static inline int receive(lua_State *L, lp_run *run, double timeout)
{
    if (UNLIKELY(run->next == run->end && run->handle)) {
        lp_clear_edges(run);
        lua_pushnumber(L, timeout);
        guard(L, await_result);
    }
    bool has_item = run->next < run->end;
    if (LIKELY(has_item))
        lp_push_value(L, run->host, run->next++);
    run->host->stirred |= has_item && run->host->polling;
    if (UNLIKELY(run->is_watched))
        lp_watch(run);
    if (LIKELY(has_item))
        return 1;
    raise_if_failed(L);
    lua_pushnil(L);
    lua_pushstring(L, run->handle ? "timeout" : "closed");
    return 2;
}

static int reader_recv(lua_State *L)
{
    lp_run *run = check_reader(L);
    double timeout = luaL_optnumber(L, 2, INFINITY);
    luaL_argcheck(L, timeout >= 0, 2, "the time must not be negative");
    return receive(L, run, isinf(timeout) ? -1 : timeout);
}

/* Lua code cannot reach the metatable, so the first argument is a reader. At the end it gives a
 * lone nil, as any source function does. */
static int reader_call(lua_State *L)
{
    if (receive(L, lua_touserdata(L, READER), -1) > 1)
        lua_pop(L, 1);
    return 1;
}

static int reader_fd(lua_State *L)
{
    lp_run *run = check_reader(L);
    int fd = lp_watch(run);
    if (fd < 0)
        return lp_fail(L, "limit", lua_pushfstring(L, "no descriptor: %s", strerror(errno)));
    run->is_watched = true;
    lua_pushinteger(L, fd);
    return 1;
}

static int reader_close(lua_State *L)
{
    lp_run *run = check_reader(L);
    run->is_watched = false;
    lp_unwatch(run);
    lua_pushnil(L);
    lp_conclude(L, READER);
    return 0;
}

static int reader_gc(lua_State *L)
{
    lp_run *run = lua_touserdata(L, READER);
    run->is_watched = false;
    lp_unwatch(run);
    lp_release(run);
    if (run->stats)
        p3l_stats_free(run->stats);
    lp_spans_free(run->spans);
    run->stats = NULL;
    run->spans = NULL;
    return 0;
}

static int reader_tostring(lua_State *L)
{
    const lp_run *run = lua_touserdata(L, READER);
    lp_get_plan(L, READER, "skeleton");
    lua_pushfstring(L, "%sreader of %s", run->handle ? "" : "closed ", luaL_tolstring(L, -1, NULL));
    return 1;
}

static int drain_into(lua_State *L)
{
    enum { SINK = 2 };
    lp_run *run = lua_touserdata(L, READER);
    bool is_list = lua_istable(L, SINK);
    size_t count = 0;
    while (lp_await(L, READER, -1) && run->handle) {
        while (is_list && run->next < run->end) {
            lp_push_value(L, run->host, run->next++);
            lp_set_at(L, SINK, ++count);
        }
        while (run->next < run->end) {
            lua_pushvalue(L, SINK);
            lp_push_value(L, run->host, run->next++);
            lua_call(L, 1, 0);
        }
    }
    return 0;
}

/* drain(reader, sink): gives every result to a function, or puts it in an empty list. */
static int core_drain(lua_State *L)
{
    lp_run *run = check_reader(L);
    lua_settop(L, 2);
    guard(L, drain_into);
    lp_unwatch(run);
    raise_if_failed(L);
    return 1;
}

/* The engine counts whole batches, and only when the next is asked for. */
static void push_stats(lua_State *L, const lp_run *run, p3l_stats stats)
{
    uint64_t taken = run->pulled - (uint64_t)(run->end - run->next);
    bool is_pulled =
        lp_get_plan(L, READER, "to") == LUA_TNIL || !strcmp(lua_tostring(L, -1), "pull");
    lp_get_plan(L, READER, "skeleton");
    if (is_pulled && p3l_is_one_to_one(lp_check_skeleton(L, -1)) && taken > stats.consumed)
        stats.consumed = taken;
    lp_push_stats(L, &stats, lua_gettop(L));
    if (is_pulled)
        lp_set_integer(L, "taken", taken);
}

static int core_stats(lua_State *L)
{
    lp_run *run = check_reader(L);
    if (run->handle) {
        p3l_stats *stats = p3l_run_stats(run->handle);
        push_stats(L, run, *stats);
        p3l_stats_free(stats);
        return 1;
    }
    if (!run->stats)
        return 0;
    push_stats(L, run, *run->stats);
    if (run->spans) {
        lp_push_spans(L, run->spans);
        lua_setfield(L, -2, "spans");
    }
    return 1;
}

void lp_open_readers(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"recv", reader_recv}, {"fd", reader_fd}, {"close", reader_close}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__call", reader_call},
                                           {"__close", reader_close},
                                           {"__gc", reader_gc},
                                           {"__tostring", reader_tostring},
                                           {NULL, NULL}};
    static const luaL_Reg functions[] = {{"start", lp_start},   {"explain", lp_explain},
                                         {"drain", core_drain}, {"feed", lp_feed},
                                         {"stats", core_stats}, {NULL, NULL}};
    lp_define_class(L, LP_READER_TYPE, metamethods, methods);
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
}
