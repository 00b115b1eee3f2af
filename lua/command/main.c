/* The p3l command: a worker, or a Lua state that runs p3l/command.lua. */
#include "binding/binding.h"
#include "command/host.h"
#include "command/options.h"

#include <p3l/p3l.h>

#include <errno.h>
#include <limits.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct invocation {
    int argc;
    char **argv;
    int status;
} invocation;

/* Pushes the nearest share/lua/VERSION above the program, so that its tree can be moved. LuaRocks
 * may keep the program several folders below the root of its tree. */
static bool push_library_folder(lua_State *L)
{
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return false;
    for (char *slash; (slash = strrchr(folder, '/')); lua_pop(L, 1)) {
        *slash = '\0';
        const char *library = lua_pushfstring(L, "%s/share/lua/%d.%d", folder,
                                              LUA_VERSION_NUM / 100, LUA_VERSION_NUM % 100);
        bool found = access(lua_pushfstring(L, "%s/p3l/command.lua", library), R_OK) == 0;
        lua_pop(L, 1);
        if (found)
            return true;
    }
    return false;
}

static int open_host(lua_State *L)
{
    lua_newtable(L);
    host_add_interrupts(L);
    host_add_editor(L);
    host_add_json(L);
    return 1;
}

static void add_modules(lua_State *L)
{
    int top = lua_gettop(L);
    lua_getglobal(L, "package");
    int package = lua_gettop(L);
    lua_getfield(L, package, "preload");
    lua_pushcfunction(L, luaopen_p3l_core);
    lua_setfield(L, -2, "p3l.core");
    lua_pushcfunction(L, open_host);
    lua_setfield(L, -2, "p3l.host");
    if (push_library_folder(L)) {
        const char *library = lua_tostring(L, -1);
        lua_getfield(L, package, "path");
        lua_pushfstring(L, "%s/?.lua;%s/?/init.lua;%s", library, library, lua_tostring(L, -1));
        lua_setfield(L, package, "path");
    }
    lua_settop(L, top);
}

static int run_command(lua_State *L)
{
    invocation *call = lua_touserdata(L, 1);
#ifdef LUA_JITLIBNAME
    setvbuf(stdout, NULL, _IOLBF, 0); /* its print does not flush, as that of Lua 5.4 does */
#endif
    luaL_openlibs(L);
    options_parse(L, call->argc, call->argv);
    add_modules(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "p3l.command");
    lua_call(L, 1, 1);
    lua_insert(L, -4);
    lua_call(L, 3, 1);
    call->status = (int)lua_tointeger(L, -1);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "node") == 0)
        return p3l_node_main(argc - 1, argv + 1, &p3l_lua_provider);

    invocation call = {argc, argv, EXIT_FAILURE};
    lua_State *L = luaL_newstate();
    if (!L) {
        fputs("p3l: not enough memory\n", stderr);
        return EXIT_FAILURE;
    }
    lua_pushcfunction(L, run_command);
    lua_pushlightuserdata(L, &call);
    if (lua_pcall(L, 1, 0, 0) != 0)
        fprintf(stderr, "p3l: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "failed");
    lua_close(L);
    int cause = fflush(stdout) == 0 ? 0 : errno; /* that of an earlier write is lost */
    if (ferror(stdout) && call.status == EXIT_SUCCESS) {
        fprintf(stderr, "p3l: cannot write to stdout%s%s\n", cause ? ": " : "",
                cause ? strerror(cause) : "");
        return EXIT_FAILURE;
    }
    return call.status;
}
