#include "writer.h"

#include "error.h"
#include "fields.h"
#include "port.h"
#include "value.h"

#include <msgpuck.h>

enum { WRITER = 1, ITEM, SECONDS }; /* stack indices */

void lp_bind_writer(lua_State *L, lp_writer *self)
{
    /* A kernel's port closes with its run, but its writers may be kept for the next. */
    if (self->end && (p3l_writer_port(self->end) || self->epoch == self->host->epoch))
        return;
    p3l_port *port = lp_any_port(L);
    p3l_writer_free(self->end);
    self->end = p3l_writer_open(port, &self->address);
    self->epoch = self->host->epoch;
    self->counter = NULL;
}

lp_writer *lp_push_writer(lua_State *L, const p3l_address *address)
{
    lp_writer *self = lp_new_userdata(L, sizeof *self);
    *self = (lp_writer){.address = *address, .host = lp_host_of(L)};
    mp_encode_bin(mp_encode_nil(mp_encode_map(self->packed, 1)), (const char *)address,
                  sizeof *address);
    luaL_setmetatable(L, LP_WRITER_TYPE);
    /* If a process fails, so do the channels whose writers it has, used or not. */
    if (self->host->machine && self->host->port)
        lp_bind_writer(L, self);
    return self;
}

void lp_unpack_writer(lua_State *L, const char **cursor)
{
    uint32_t len = 0;
    mp_decode_nil(cursor);
    const char *bytes = mp_typeof(**cursor) == MP_BIN ? mp_decode_bin(cursor, &len) : NULL;
    p3l_address address;
    if (len == sizeof address)
        lp_push_writer(L, memcpy(&address, bytes, len));
    else
        luaL_error(L, "a table has a nil key");
}

lp_writer *lp_check_writer(lua_State *L, int index)
{
    lp_writer *self = luaL_checkudata(L, index, LP_WRITER_TYPE);
    lp_bind_writer(L, self);
    return self;
}

static inline p3l_status offer(lua_State *L, lp_writer *self)
{
    p3l_value value;
    if (UNLIKELY(!lp_to_number(L, ITEM, &value))) {
        lp_encoder encoder = {L, self->host, lp_scratch(self->host), 0, NULL};
        if (!lp_encode_other(&encoder, ITEM, "item", &value))
            lp_fail(L, encoder.refusal, lua_tostring(L, -1));
    }
    p3l_error *error;
    p3l_status status = p3l_send(self->end, &value, &error);
    if (UNLIKELY(status == P3L_FAILED))
        lp_raise(L, error);
    if (UNLIKELY(self->counter) && status == P3L_READY)
        __atomic_store_n(self->counter, *self->counter + 1, __ATOMIC_RELAXED);
    return status;
}

static p3l_status send_slowly(lua_State *L, lp_writer *self, double deadline)
{
    lp_bind_writer(L, self);
    bool in_time = deadline > 0 || !self->host->polling;
    for (p3l_port *port; (port = p3l_writer_port(self->end));) {
        uint64_t since = lp_events(self->host, port);
        if (p3l_writer_is_ready(self->end))
            return offer(L, self);
        if (!in_time)
            return P3L_AGAIN;
        in_time = lp_idle(L, port, since, deadline);
    }
    return P3L_CLOSED;
}

static int writer_send(lua_State *L)
{
    if (UNLIKELY(!lp_has_metatable(L, WRITER, lua_upvalueindex(1))))
        luaL_checkudata(L, WRITER, LP_WRITER_TYPE);
    lp_writer *self = lua_touserdata(L, WRITER);
    double deadline = LIKELY(lua_gettop(L) == ITEM) ? INFINITY : lp_check_deadline(L, SECONDS);
    p3l_status status = LIKELY(self->end) ? offer(L, self) : P3L_AGAIN;
    if (UNLIKELY(status != P3L_READY))
        status = send_slowly(L, self, deadline);
    if (LIKELY(status == P3L_READY)) {
        lua_pushboolean(L, true);
        return 1;
    }
    lua_pushnil(L);
    lua_pushstring(L, status == P3L_AGAIN ? "timeout" : "closed");
    return 2;
}

static int writer_close(lua_State *L)
{
    p3l_writer_close(lp_check_writer(L, WRITER)->end, NULL);
    return 0;
}

static int writer_gc(lua_State *L)
{
    lp_writer *self = lua_touserdata(L, WRITER);
    p3l_writer_free(self->end);
    self->end = NULL;
    return 0;
}

static int writer_tostring(lua_State *L)
{
    const lp_writer *self = lua_touserdata(L, WRITER);
    lua_pushstring(L, self->end && !p3l_writer_port(self->end) ? "closed writer" : "writer");
    return 1;
}

/* has_room(writer): true, or nil and why not, as `send` would say. */
static int core_has_room(lua_State *L)
{
    p3l_writer *end = lp_check_writer(L, WRITER)->end;
    bool ready = p3l_writer_is_ready(end);
    lua_pushboolean(L, ready && p3l_writer_port(end));
    lua_pushstring(L, ready ? "closed" : "timeout");
    return 2;
}

/* abort(writer, err): its reader gets the error after the items. */
static int core_abort(lua_State *L)
{
    enum { ERROR = 2 };
    p3l_writer *end = lp_check_writer(L, WRITER)->end;
    lua_settop(L, ERROR);
    p3l_error error = {.kind = "source"};
    if (lp_is_error(L, ERROR)) {
        error.kind = lp_get_text(L, ERROR, "kind");
        error.message = lp_get_text(L, ERROR, "message");
        error.traceback = lp_get_text(L, ERROR, "traceback");
        lp_get_origin(L, ERROR, &error);
    } else {
        error.message = luaL_tolstring(L, ERROR, NULL);
    }
    p3l_writer_close(end, &error);
    return 0;
}

void lp_open_writers(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"send", writer_send}, {"close", writer_close}, {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__close", writer_close},
                                           {"__gc", writer_gc},
                                           {"__tostring", writer_tostring},
                                           {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"has_room", core_has_room}, {"abort", core_abort}, {NULL, NULL}};
    lp_define_class(L, LP_WRITER_TYPE, metamethods, methods);
    luaL_setfuncs(L, functions, 1);
}
