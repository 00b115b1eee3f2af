/* The module `p3l.core`: mechanism for the library in lua/p3l, which checks users' arguments. */
#include "array.h"
#include "binding.h"
#include "engine.h"
#include "error.h"
#include "fields.h"
#include "port.h"
#include "range.h"
#include "reader.h"
#include "skeleton.h"
#include "value.h"

#include <time.h>
#include <unistd.h>

static int core_clock(lua_State *L)
{
    lua_pushnumber(L, p3l_clock());
    return 1;
}

static int core_sleep(lua_State *L)
{
    const double slice = 0.02;
    double left = luaL_checknumber(L, 1), deadline = p3l_clock() + left;
    luaL_argcheck(L, left >= 0, 1, "the time must not be negative");
    lp_host *host = lp_host_of(L);
    if (host->port) {
        while (lp_idle(L, host->port, lp_events(host, host->port), deadline))
            continue;
        return 0;
    }
    while (left > 0) {
        nanosleep(&(struct timespec){.tv_nsec = (long)(fmin(left, slice) * 1e9)}, NULL);
        lp_check_interrupt(L, host);
        left = deadline - p3l_clock();
    }
    return 0;
}

static int core_pid(lua_State *L)
{
    lua_pushinteger(L, getpid());
    return 1;
}

static int core_stderr_is_terminal(lua_State *L)
{
    lua_pushboolean(L, isatty(STDERR_FILENO));
    return 1;
}

static int core_is_list(lua_State *L)
{
    lua_pushboolean(L, lua_istable(L, 1) && lp_is_list(L, 1));
    return 1;
}

static int core_is_integer(lua_State *L)
{
    int64_t integer;
    lua_pushboolean(L, lp_to_integer(L, 1, &integer));
    return 1;
}

int luaopen_p3l_core(lua_State *L)
{
    static const luaL_Reg functions[] = {{"clock", core_clock},
                                         {"sleep", core_sleep},
                                         {"pid", core_pid},
                                         {"stderr_is_terminal", core_stderr_is_terminal},
                                         {"is_list", core_is_list},
                                         {"is_integer", core_is_integer},
                                         {NULL, NULL}};
    lp_host_of(L);
    lua_createtable(L, 0, 48);
    luaL_setfuncs(L, functions, 0);
    lp_set_text(L, "version", P3L_VERSION);
    lp_set_integer(L, "max_nodes", P3L_MAX_NODES);
    lp_open_errors(L);
    lp_open_arrays(L);
    lp_open_ranges(L);
    lp_open_engine(L);
    lp_open_skeletons(L);
    lp_open_readers(L);
    lp_open_ports(L);
    return 1;
}
