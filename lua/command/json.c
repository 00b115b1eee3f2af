/* Lua values as JSON, by cJSON, for traces. */
#include "command/host.h"

#include <cJSON.h>
#include <stdbool.h>

enum { MAX_DEPTH = 16 };

static cJSON *convert(lua_State *L, int depth);

static cJSON *convert_list(lua_State *L, int depth)
{
    cJSON *list = cJSON_CreateArray();
    for (int i = 1; lua_rawgeti(L, -1, i), !lua_isnil(L, -1); i++) {
        cJSON_AddItemToArray(list, convert(L, depth));
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return list;
}

static cJSON *convert_record(lua_State *L, int depth)
{
    cJSON *record = cJSON_CreateObject();
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        if (lua_type(L, -2) == LUA_TSTRING)
            cJSON_AddItemToObject(record, lua_tostring(L, -2), convert(L, depth));
    return record;
}

static bool has_named_key(lua_State *L)
{
    int top = lua_gettop(L);
    lua_pushnil(L);
    bool named = lua_next(L, top) && lua_type(L, -2) == LUA_TSTRING;
    lua_settop(L, top);
    return named;
}

/* Of the value on top of the stack. Raises nothing, so that no tree is lost half built. */
static cJSON *convert(lua_State *L, int depth)
{
    int type = lua_type(L, -1);
    if (type == LUA_TBOOLEAN)
        return cJSON_CreateBool(lua_toboolean(L, -1));
    if (type == LUA_TNUMBER)
        return cJSON_CreateNumber(lua_tonumber(L, -1));
    if (type == LUA_TSTRING)
        return cJSON_CreateString(lua_tostring(L, -1));
    if (type != LUA_TTABLE || depth == MAX_DEPTH)
        return cJSON_CreateNull();
    return has_named_key(L) ? convert_record(L, depth + 1) : convert_list(L, depth + 1);
}

/* json(value): its text. A table is a list or has only string keys. */
static int json(lua_State *L)
{
    lua_settop(L, 1);
    luaL_checkstack(L, 2 * MAX_DEPTH + 2, NULL);
    cJSON *tree = convert(L, 0);
    char *text = cJSON_PrintUnformatted(tree);
    cJSON_Delete(tree);
    if (!text)
        return luaL_error(L, "not enough memory for the JSON text");
    lua_pushstring(L, text);
    cJSON_free(text);
    return 1;
}

void host_add_json(lua_State *L)
{
    lua_pushcfunction(L, json);
    lua_setfield(L, -2, "json");
}
