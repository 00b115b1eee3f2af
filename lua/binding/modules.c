#include "modules.h"

#include "binding.h"
#include "fields.h"
#include "host.h"

#define FETCHED_KEY "p3l.fetched"   /* the set of modules that came from the driver */
#define MIRRORED_KEY "p3l.mirrored" /* the set of names of p3l that are globals */
#define PATH_KEY "p3l.path"         /* the package.path by which they were found */

/* Drops what Lua's own loader would: a byte order mark, and a first line that starts with '#'. */
static p3l_bytes without_preamble(p3l_bytes file)
{
    static const char mark[] = "\xef\xbb\xbf";
    size_t skipped = file.len >= 3 && memcmp(file.data, mark, 3) == 0 ? 3 : 0;
    if (skipped < file.len && file.data[skipped] == '#')
        while (skipped < file.len && file.data[skipped] != '\n')
            skipped++;
    return skipped ? (p3l_bytes){file.data + skipped, file.len - skipped} : file;
}

/* Returns the chunk and its file's name, or the list of files tried. */
static int search_driver(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    p3l_ctx *ctx = lp_host_of(L)->ctx;
    const char *relative = luaL_gsub(L, name, ".", "/");
    const char *path = lp_get_text(L, lua_upvalueindex(1), "path");
    lua_pushliteral(L, "");
    int tried = lua_gettop(L);
    for (size_t len; ctx && path && *path; path += len + (path[len] == ';'), lua_settop(L, tried)) {
        len = strcspn(path, ";");
        lua_pushlstring(L, path, len);
        const char *file = luaL_gsub(L, lua_tostring(L, -1), "?", relative);
        p3l_bytes content;
        if (len > 0 && p3l_fetch(ctx, file, &content)) {
            content = without_preamble(content);
            if (luaL_loadbuffer(L, content.data, content.len, lua_pushfstring(L, "@%s", file)))
                return luaL_error(L, "error loading module '%s' from file '%s':\n\t%s", name, file,
                                  lua_tostring(L, -1));
            lp_registry_table(L, FETCHED_KEY, NULL);
            lp_set_flag(L, name, true);
            lua_pop(L, 1);
            lua_pushstring(L, file);
            return 2;
        }
        const char *before = lua_tostring(L, tried);
        lua_pushfstring(L, "%s%sno file '%s'", before, *before || LP_LUAJIT ? "\n\t" : "", file);
        lua_replace(L, tried);
    }
    return 1;
}

/* The `__index` of a machine's `p3l`. Few kernels need more than its C functions. */
static int load_library(lua_State *L)
{
    if (lua_isnil(L, lua_upvalueindex(2))) {
        lua_pushvalue(L, lua_upvalueindex(1));
        lua_pushliteral(L, "p3l");
        lua_call(L, 1, 1);
        if (!lua_isfunction(L, -1))
            return luaL_error(L, "module 'p3l' not found:\n\t%s", lua_tostring(L, -1));
        lua_call(L, 0, 1);
        lua_replace(L, lua_upvalueindex(2));
    }
    lua_pushvalue(L, 2);
    lua_gettable(L, lua_upvalueindex(2));
    lua_pushvalue(L, 2);
    lua_pushvalue(L, -2);
    lua_rawset(L, 1);
    return 1;
}

/* The `__index` of the globals. */
static int find_mirrored(lua_State *L)
{
    lua_pushvalue(L, 2);
    lua_rawget(L, lua_upvalueindex(1));
    if (lua_isnil(L, -1))
        return 1;
    lp_require(L, "p3l");
    if (strcmp(lua_tostring(L, 2), "p3l") != 0)
        lua_getfield(L, -1, lua_tostring(L, 2));
    lua_pushvalue(L, 2);
    lua_pushvalue(L, -2);
    lua_rawset(L, 1);
    return 1;
}

/* Pops a function and makes it the `__index` of the table below it. */
static void set_index(lua_State *L)
{
    lua_createtable(L, 0, 1);
    lua_insert(L, -2);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

void lp_open_modules(lua_State *L, lua_CFunction maptask)
{
    static const char *const from_core[] = {"array", "range", "share", "clock", "sleep", "pid"};
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    int loaded = lua_gettop(L), package = loaded + 1, searcher = loaded + 2, core = loaded + 3;
    lua_getfield(L, loaded, "package");
    lua_pushvalue(L, package);
    lua_pushcclosure(L, search_driver, 1);
    lua_getfield(L, package, LP_SEARCHERS);
    lua_pushvalue(L, searcher);
    lua_rawseti(L, -2, 2);
    lua_pop(L, 1);

    lua_pushcfunction(L, luaopen_p3l_core);
    lua_call(L, 0, 1);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof from_core / sizeof *from_core; i++) {
        lua_getfield(L, core, from_core[i]);
        lua_setfield(L, -2, from_core[i]);
    }
    lua_pushcfunction(L, maptask);
    lua_setfield(L, -2, "maptask");
    lua_pushvalue(L, searcher);
    lua_pushnil(L);
    lua_pushcclosure(L, load_library, 2);
    set_index(L);
    lua_setfield(L, loaded, "p3l");
    lua_setfield(L, loaded, "p3l.core");
    lua_settop(L, loaded - 1);
}

/* Under another path, the same names may mean other files. */
static void forget_fetched(lua_State *L, int loaded)
{
    lp_registry_table(L, FETCHED_KEY, NULL);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        const char *name = lua_tostring(L, -2);
        if (strcmp(name, "p3l") != 0 && strncmp(name, "p3l.", 4) != 0) {
            lua_pushnil(L);
            lua_setfield(L, loaded, name);
        }
    }
}

void lp_mirror_paths(lua_State *L, const char *path, const char *cpath)
{
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    int loaded = lua_gettop(L);
    const char *before = lp_get_text(L, LUA_REGISTRYINDEX, PATH_KEY);
    if (!before || strcmp(before, path) != 0) {
        forget_fetched(L, loaded);
        lua_pushstring(L, path);
        lua_setfield(L, LUA_REGISTRYINDEX, PATH_KEY);
    }
    lua_getfield(L, loaded, "package");
    lp_set_text(L, "path", path);
    lp_set_text(L, "cpath", cpath);
    lua_settop(L, loaded - 1);
}

void lp_mirror_global(lua_State *L, const char *name)
{
    lp_registry_table(L, MIRRORED_KEY, NULL);
    int mirrored = lua_gettop(L);
    lp_set_flag(L, name, true);
    lua_pushglobaltable(L);
    if (!lua_getmetatable(L, -1)) {
        lua_pushvalue(L, mirrored);
        lua_pushcclosure(L, find_mirrored, 1);
        set_index(L);
    }
    lua_settop(L, mirrored - 1);
}
