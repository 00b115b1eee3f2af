/* A C program that embeds Lua. It runs a script in one state after another, so the module must bear
 * being closed and opened again. */
#include <lauxlib.h>
#include <lualib.h>

#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (long states = strtol(argv[1], NULL, 10); states > 0; states--) {
        lua_State *lua = luaL_newstate();
        luaL_openlibs(lua);
        if (luaL_dofile(lua, argv[2])) {
            fprintf(stderr, "%s\n", lua_tostring(lua, -1));
            return 1;
        }
        lua_close(lua);
    }
    return 0;
}
