/* Which functions and userdata a worker can find by itself, as members of a module. */
#include "closure.h"

#include "fields.h"

/* Searched first, since any module may hold their functions too. */
static const char *const standard_modules[] = {"math", "string", "table",     "io",      "os",
                                               "utf8", "debug",  "coroutine", "package", "bit",
                                               "ffi",  "jit",    NULL};

/* A script may give these other global names, which a worker would not know. */
static const char *const base_functions[] = {
    "assert",   "collectgarbage", "dofile",   "error",    "getfenv",      "getmetatable",
    "ipairs",   "load",           "loadfile", "newproxy", "loadstring",   "next",
    "pairs",    "pcall",          "print",    "rawequal", "rawget",       "rawlen",
    "rawset",   "require",        "select",   "setfenv",  "setmetatable", "tonumber",
    "tostring", "type",           "unpack",   "warn",     "xpcall",       NULL};

/* With a module's name and value on top: replaces the value with the key if found, else pops it. */
static bool search_module(lua_State *L, int index)
{
    int module = lua_gettop(L);
    if (lua_istable(L, module)) {
        for (lua_pushnil(L); lua_next(L, module); lua_pop(L, 1)) {
            if (lua_rawequal(L, -1, index) && lua_type(L, -2) == LUA_TSTRING) {
                lua_pop(L, 1);
                lua_replace(L, module);
                return true;
            }
        }
    }
    lua_pop(L, 1);
    return false;
}

static bool search_named(lua_State *L, int loaded, const char *name, int index)
{
    lua_pushstring(L, name);
    lua_getfield(L, loaded, name);
    if (search_module(L, index))
        return true;
    lua_pop(L, 1);
    return false;
}

static bool search_base(lua_State *L, int index)
{
    lua_pushglobaltable(L);
    for (const char *const *name = base_functions; *name; name++) {
        lua_pushstring(L, *name);
        lua_rawget(L, -2);
        bool found = lua_rawequal(L, -1, index);
        lua_pop(L, 1);
        if (found) {
            lua_pushliteral(L, "_G");
            lua_pushstring(L, *name);
            return true;
        }
    }
    lua_pop(L, 1);
    return false;
}

/* Whether `require(module)` could have loaded the chunk called `source`. */
static bool is_file_of(const char *source, const char *module)
{
    size_t len = strlen(source), module_len = strlen(module);
    if (source[0] != '@' || len < 4 || strcmp(source + len - 4, ".lua") != 0)
        return false;
    len -= len >= 9 && strcmp(source + len - 9, "/init.lua") == 0 ? 9 : 4;
    if (len <= module_len)
        return false;
    const char *tail = source + len - module_len;
    for (size_t i = 0; i < module_len; i++)
        if (tail[i] != (module[i] == '.' ? '/' : module[i]))
            return false;
    return tail[-1] == '/' || tail[-1] == '@';
}

static bool search(lua_State *L, int loaded, int index)
{
    if (lua_isfunction(L, index) && search_named(L, loaded, "p3l", index))
        return true;
    /* A Lua function counts only in the module that defines it, not where a script has put it. */
    lua_Debug lua_function = {.source = NULL};
    if (lua_isfunction(L, index) && !lua_iscfunction(L, index)) {
        lua_pushvalue(L, index);
        lua_getinfo(L, ">S", &lua_function);
    } else {
        for (const char *const *name = standard_modules; *name; name++)
            if (search_named(L, loaded, *name, index))
                return true;
        if (search_base(L, index))
            return true;
    }
    for (lua_pushnil(L); lua_next(L, loaded);) {
        const char *name = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "_G";
        if (!strcmp(name, "_G") || (lua_function.source && !is_file_of(lua_function.source, name)))
            lua_pop(L, 1);
        else if (search_module(L, index))
            return true;
    }
    return false;
}

bool lp_find_member(lua_State *L, int index)
{
    index = lua_absindex(L, index);
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    int loaded = lua_gettop(L);
    bool found = search(L, loaded, index);
    while (lua_gettop(L) >= loaded + (found ? 2 : 0))
        lua_remove(L, loaded);
    return found;
}

static int open_libraries(lua_State *L)
{
    luaL_openlibs(L);
    return 0;
}

bool lp_is_standard(const char *library, const char *name)
{
    lua_State *fresh = luaL_newstate();
    if (!fresh)
        return false;
    lua_pushcfunction(fresh, open_libraries);
    bool standard = lua_pcall(fresh, 0, 0, 0) == LUA_OK;
    if (standard) {
        lua_getglobal(fresh, library);
        standard = lp_get(fresh, -1, name) != LUA_TNIL;
    }
    lua_close(fresh);
    return standard;
}

const char *lp_push_label(lua_State *L, int function)
{
    if (lua_iscfunction(L, function)) {
        if (!lp_find_member(L, function))
            return lua_pushfstring(L, "[C]");
        const char *module = lua_tostring(L, -2), *key = lua_tostring(L, -1);
        if (strcmp(module, "_G") == 0)
            lua_pushstring(L, key);
        else
            lua_pushfstring(L, "%s.%s", module, key);
        lua_replace(L, -3);
        lua_pop(L, 1);
        return lua_tostring(L, -1);
    }
    lua_Debug info;
    lua_pushvalue(L, function);
    lua_getinfo(L, ">S", &info);
    /* The label seeds the random stream, which must not depend on where the script is run from. */
    const char *file = info.short_src;
    if (info.source[0] == '@') {
        const char *slash = strrchr(info.source, '/');
        file = (slash ? slash : info.source) + 1;
    }
    return lua_pushfstring(L, "%s:%d", file, info.linedefined);
}
