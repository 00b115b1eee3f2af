#include "host.h"

#include "fields.h"

static const char host_key;

void lp_end_engine(lp_host *host)
{
    /* A driver's port uses its engine, and the engine of a process uses its port. */
    if (!host->machine)
        p3l_port_close(host->port);
    p3l_engine_free(host->engine);
    if (host->machine)
        p3l_port_close(host->port);
    host->engine = NULL;
    host->port = NULL;
}

static int do_nothing(lua_State *L)
{
    (void)L;
    return 0;
}

void lp_check_interrupt(lua_State *L, const lp_host *host)
{
    if (host->interrupted)
        luaL_error(L, "interrupted!");
    lua_pushcfunction(L, do_nothing);
    lua_call(L, 0, 0);
}

/* Finalizers run newest first, so the state's runs and shared arrays have gone by now. */
static int host_gc(lua_State *L)
{
    lp_host *host = lua_touserdata(L, 1);
    if (host->live_runs == 0)
        lp_end_engine(host);
    host->engine = NULL;
    host->closed = true;
    lp_buffer_free(&host->scratch);
    return 0;
}

lp_host *lp_host_of(lua_State *L)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &host_key);
    lp_host *host = lua_touserdata(L, -1);
    lua_pop(L, 1);
    if (LIKELY(host))
        return host;
    host = lp_new_userdata(L, sizeof *host);
    memset(host, 0, sizeof *host);
    lp_define_type(L, "p3l.host", (const luaL_Reg[]){{"__gc", host_gc}, {NULL, NULL}});
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &host_key);
    return host;
}
