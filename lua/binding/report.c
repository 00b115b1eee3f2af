/* From what a kernel raised to the failure of its item. */
#include "machine.h"

#include "error.h"
#include "fields.h"
#include "value.h"

static bool is_task_error(lua_State *L, const lp_call *call, int index)
{
    if (call->task_error == LUA_NOREF)
        return false;
    lua_rawgeti(L, LUA_REGISTRYINDEX, call->task_error);
    bool same = lua_rawequal(L, -1, index);
    lua_pop(L, 1);
    return same;
}

/* The innermost line of Lua as "file:line: ", or nothing if only C is running. */
static void push_position(lua_State *L)
{
    lua_Debug frame;
    for (int level = 1; lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0) {
            lua_pushfstring(L, "%s:%d: ", frame.short_src, frame.currentline);
            return;
        }
    }
    lua_pushliteral(L, "");
}

/* Returns {raised=, position=, traceback=}. */
int lp_trace_error(lua_State *L)
{
    lp_call *call = lp_host_of(L)->machine->call;
    if (is_task_error(L, call, 1))
        call->ctx_has_failed = true;
    if (call->ctx_has_failed)
        return 1;
    lua_createtable(L, 0, 3);
    lua_pushvalue(L, 1);
    lua_setfield(L, 2, "raised");
    push_position(L);
    bool in_lua = lua_rawlen(L, -1) > 0;
    lua_setfield(L, 2, "position");
    if (in_lua) {
        luaL_traceback(L, L, NULL, 1);
        const char *traceback = lua_tostring(L, -1); /* its last line is the provider's loop */
        lua_pushlstring(L, traceback, (size_t)(strrchr(traceback, '\n') - traceback));
        lua_setfield(L, 2, "traceback");
    }
    lua_settop(L, 2);
    return 1;
}

static const char *push_words_for(lua_State *L, int raised)
{
    if (luaL_getmetafield(L, raised, "__tostring"))
        return luaL_tolstring(L, raised, NULL);
    const char *message = lua_istable(L, raised) ? lp_get_text(L, raised, "message") : NULL;
    return message ? message
                   : lua_pushfstring(L, "the kernel raised %s", lp_push_preview(L, raised));
}

/* What was raised, or else the words that describe it. */
static p3l_value encode_raised(lua_State *L, int raised, const char *words)
{
    lp_host *host = lp_host_of(L);
    lp_encoder encoder = {L, host, lp_scratch(host), 0, NULL};
    p3l_value value;
    if (lp_encode(&encoder, raised, "it", &value))
        return value;
    return (p3l_value){{.data = words}, P3L_T_BYTES, strlen(words)};
}

static int raise_traced(lua_State *L)
{
    enum { CALL = 1, TRACE, RAISED };
    const lp_call *call = lua_touserdata(L, CALL);
    lua_getfield(L, TRACE, "raised");
    const char *position = lp_get_text(L, TRACE, "position");
    p3l_error error = {.kind = "kernel", .traceback = lp_get_text(L, TRACE, "traceback")};
    if (lp_is_error(L, RAISED)) {
        const char *where = lp_get_text(L, RAISED, "where");
        const char *message = lp_get_text(L, RAISED, "message");
        const char *traceback = lp_get_text(L, RAISED, "traceback");
        error.kind = lp_get_text(L, RAISED, "kind");
        error.message = where ? lua_pushfstring(L, "%s: %s", where, message) : message;
        error.traceback = traceback ? traceback : error.traceback;
        if (lp_host_of(L)->port) /* a process passes on the failures of others */
            lp_get_origin(L, RAISED, &error);
        if (lp_get(L, RAISED, "raised") != LUA_TNIL)
            error.raised = encode_raised(L, lua_gettop(L), "");
    } else if (lua_type(L, RAISED) == LUA_TSTRING) {
        error.message = lua_tostring(L, RAISED);
    } else {
        const char *words = push_words_for(L, RAISED);
        error.message = lua_pushfstring(L, "%s%s", position, words);
        if (!lua_isnil(L, RAISED))
            error.raised = encode_raised(L, RAISED, words);
    }
    p3l_raise(call->ctx, &error);
    return 0;
}

void lp_report_error(lua_State *L, lp_call *call)
{
    if (call->ctx_has_failed) {
        lp_drop_task_error(L, call);
        return;
    }
    lp_forgive(L, call);
    if (call->kernel->machine->host->interrupted) {
        p3l_raise(call->ctx, &(p3l_error){.kind = "interrupt", .message = "interrupted"});
        return;
    }
    /* Running out of memory skips the message handler, and leaves a string. */
    if (lua_istable(L, -1)) {
        lua_pushcfunction(L, raise_traced);
        lua_pushlightuserdata(L, call);
        lua_pushvalue(L, -3);
        if (lua_pcall(L, 2, 0, 0) == LUA_OK)
            return;
    }
    p3l_fail(call->ctx, "%s",
             lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1)
                                            : "the kernel raised a value that cannot be shown");
}
