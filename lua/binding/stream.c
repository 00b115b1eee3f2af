#include "stream.h"

#include "error.h"
#include "fields.h"
#include "port.h"
#include "run.h"
#include "value.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { STREAM = 1 }; /* the stack index, in every function here */

lp_stream *lp_push_stream(lua_State *L)
{
    lp_stream *self = lp_new_anchored(L, sizeof *self);
    *self = (lp_stream){.host = lp_host_of(L), .epoll_fd = -1, .event_fd = -1};
    self->host->live_runs++;
    luaL_setmetatable(L, LP_STREAM_TYPE);
    lua_newtable(L);
    lp_set_anchor(L, -2);
    lp_enrol(L, self->host);
    return self;
}

static void mark_ended(lp_stream *self)
{
    self->host->live_runs -= !self->ended;
    self->ended = true;
}

static void shut(lp_stream *self, bool wait)
{
    p3l_reader *channel = self->channel;
    mark_ended(self);
    self->channel = NULL;
    p3l_reader_free(channel, wait);
}

static void unwatch(lp_stream *self)
{
    if (self->epoll_fd >= 0)
        close(self->epoll_fd);
    if (self->event_fd >= 0)
        close(self->event_fd);
    self->epoll_fd = self->event_fd = -1;
}

void lp_abandon_stream(lp_stream *self)
{
    shut(self, false);
    unwatch(self);
}

static void conclude(lua_State *L, lp_stream *self)
{
    shut(self, true);
    lp_get_plan(L, STREAM, "on_close");
    lua_newtable(L);
    lp_set_anchor(L, STREAM);
    if (lua_isnil(L, -1))
        lua_pop(L, 1);
    else
        lua_call(L, 0, 0);
}

/* Raises the error on top, once: after that the reader is just closed. */
static void fail(lua_State *L, lp_stream *self)
{
    if (!lp_is_error(L, -1) && lp_is_interrupt(L, -1))
        lp_push_error(L, &(p3l_error){.kind = "interrupt", .message = "interrupted"});
    conclude(L, self);
    lua_error(L);
}

static p3l_status step(lua_State *L, lp_stream *self)
{
    if (self->stepping)
        return P3L_AGAIN;
    lp_get_plan(L, STREAM, "step");
    self->stepping = true;
    self->host->polling++;
    int status = lua_pcall(L, 0, 2, 0);
    self->host->polling--;
    self->stepping = false;
    if (status != LUA_OK)
        fail(L, self);
    if (!lua_isnil(L, -2)) {
        lua_pop(L, 1);
        return P3L_READY;
    }
    const char *reason = lua_isnil(L, -1) ? "closed" : luaL_tolstring(L, -1, NULL);
    if (strcmp(reason, "timeout") == 0)
        return P3L_AGAIN;
    if (strcmp(reason, "closed") != 0) {
        lp_push_error(L, &(p3l_error){.kind = "source", .message = reason});
        fail(L, self);
    }
    conclude(L, self);
    return P3L_CLOSED;
}

/* Pushes the next item, if there is one now. */
static inline p3l_status take(lua_State *L, lp_stream *self)
{
    const p3l_value *item = NULL;
    p3l_status status = LIKELY(self->channel) ? p3l_receive(self->channel, &item)
                        : self->ended         ? P3L_CLOSED
                                              : step(L, self);
    if (LIKELY(status == P3L_READY)) {
        self->host->stirred |= self->host->polling > 0;
        if (UNLIKELY(self->counter) && !self->ended)
            __atomic_store_n(self->counter, *self->counter + 1, __ATOMIC_RELAXED);
        if (LIKELY(item))
            lp_push_value(L, self->host, item);
    } else if (status == P3L_FAILED) {
        lp_push_error(L, p3l_reader_error(self->channel));
        fail(L, self);
    } else if (status == P3L_CLOSED) {
        mark_ended(self); /* a process that has closed its output may still have work to do */
    }
    return status;
}

static int push_outcome(lua_State *L, p3l_status status)
{
    if (LIKELY(status == P3L_READY))
        return 1;
    lua_pushnil(L);
    lua_pushstring(L, status == P3L_AGAIN ? "timeout" : "closed");
    return 2;
}

/* Takes the reader and a deadline. */
static int await_item(lua_State *L)
{
    lp_stream *self = lua_touserdata(L, STREAM);
    double deadline = lua_tonumber(L, 2);
    for (bool in_time = true;; lua_settop(L, 2)) {
        uint64_t since = lp_events(self->host, self->host->port);
        p3l_status status = take(L, self);
        if (status != P3L_AGAIN || !in_time)
            return push_outcome(L, status);
        in_time = lp_idle(L, self->host->port, since, deadline);
    }
}

static void clear_descriptor(const lp_stream *self)
{
    struct epoll_event edges[4];
    eventfd_read(self->event_fd, &(eventfd_t){0});
    epoll_wait(self->epoll_fd, edges, sizeof edges / sizeof *edges, 0);
}

static void set_descriptor(const lp_stream *self, bool may_have_more, bool stirred)
{
    if (self->event_fd >= 0 &&
        (self->ended || stirred ||
         (self->channel ? p3l_reader_is_ready(self->channel) : may_have_more)))
        eventfd_write(self->event_fd, 1);
}

static int receive_slowly(lua_State *L, lp_stream *self, double deadline)
{
    if (deadline == 0 && self->host->polling)
        return push_outcome(L, P3L_AGAIN);
    lua_settop(L, STREAM);
    lua_pushcfunction(L, await_item);
    lua_pushvalue(L, STREAM);
    lua_pushnumber(L, deadline);
    if (lua_pcall(L, 2, LUA_MULTRET, 0) != LUA_OK)
        fail(L, self);
    int results = lua_gettop(L) - STREAM;
    set_descriptor(self, results == 1, self->host->stirred);
    return results;
}

static inline int receive(lua_State *L, lp_stream *self, double deadline)
{
    if (UNLIKELY(self->epoll_fd >= 0))
        clear_descriptor(self);
    p3l_status status = take(L, self);
    if (UNLIKELY(status == P3L_AGAIN))
        return receive_slowly(L, self, deadline);
    /* An event that it has not looked at may have been cleared, so the user must come back. */
    if (UNLIKELY(self->epoll_fd >= 0))
        set_descriptor(self, true, self->host->has_feeds);
    return push_outcome(L, status);
}

/* The metatable is the upvalue, which spares a look-up for each item. */
static inline lp_stream *check_stream(lua_State *L)
{
    if (UNLIKELY(!lp_has_metatable(L, STREAM, lua_upvalueindex(1))))
        luaL_checkudata(L, STREAM, LP_STREAM_TYPE);
    return lua_touserdata(L, STREAM);
}

static int stream_recv(lua_State *L)
{
    lp_stream *self = check_stream(L);
    return receive(L, self, lua_gettop(L) == STREAM ? INFINITY : lp_check_deadline(L, 2));
}

/* Lua code cannot reach the metatable, so the first argument is a reader. */
static int stream_call(lua_State *L)
{
    if (receive(L, lua_touserdata(L, STREAM), INFINITY) > 1)
        lua_pop(L, 1);
    return 1;
}

static int stream_fd(lua_State *L)
{
    lp_stream *self = check_stream(L);
    if (self->epoll_fd < 0) {
        self->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
        self->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        struct epoll_event level = {.events = EPOLLIN};
        if (epoll_ctl(self->epoll_fd, EPOLL_CTL_ADD, self->event_fd, &level) != 0 ||
            (!self->ended && !p3l_port_watch(self->host->port, self->epoll_fd))) {
            lua_pushfstring(L, "no descriptor: %s", strerror(errno));
            unwatch(self);
            return lp_fail(L, "limit", lua_tostring(L, -1));
        }
        clear_descriptor(self);
        if (!self->ended)
            lp_idle(L, self->host->port, lp_events(self->host, self->host->port), 0);
        set_descriptor(self, true, self->host->stirred);
    }
    lua_pushinteger(L, self->epoll_fd);
    return 1;
}

static int stream_close(lua_State *L)
{
    lp_stream *self = check_stream(L);
    unwatch(self);
    conclude(L, self);
    return 0;
}

static int stream_gc(lua_State *L)
{
    lp_abandon_stream(lua_touserdata(L, STREAM));
    return 0;
}

static int stream_tostring(lua_State *L)
{
    const lp_stream *self = lua_touserdata(L, STREAM);
    bool named = lp_get_plan(L, STREAM, "name") == LUA_TSTRING;
    lua_pushfstring(L, "%sreader%s%s", self->ended ? "closed " : "", named ? " of " : "",
                    named ? lua_tostring(L, -1) : "");
    return 1;
}

/* keep(reader, anchor) */
static int core_keep(lua_State *L)
{
    check_stream(L);
    lua_settop(L, 2);
    lp_set_anchor(L, STREAM);
    return 1;
}

/* derive(anchor) */
static int core_derive(lua_State *L)
{
    lp_port_of(L, "a reader");
    lp_push_stream(L);
    lua_pushvalue(L, 1);
    lp_set_anchor(L, -2);
    return 1;
}

/* poll(reader): as recv(0), but it does nothing else meanwhile. */
static int core_poll(lua_State *L)
{
    return push_outcome(L, take(L, check_stream(L)));
}

void lp_open_streams(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"recv", stream_recv}, {"fd", stream_fd}, {"close", stream_close}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__call", stream_call},
                                           {"__close", stream_close},
                                           {"__gc", stream_gc},
                                           {"__tostring", stream_tostring},
                                           {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"keep", core_keep}, {"derive", core_derive}, {"poll", core_poll}, {NULL, NULL}};
    lp_define_class(L, LP_STREAM_TYPE, metamethods, methods);
    luaL_setfuncs(L, functions, 1);
}
