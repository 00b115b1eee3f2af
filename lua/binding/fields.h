/* Shorthands for reading and filling tables. The setters fill the table on top of the stack. */
#ifndef P3L_LUA_FIELDS_H
#define P3L_LUA_FIELDS_H

#include "compat.h"

/* NULL leaves the field out. */
static inline void lp_set_text(lua_State *L, const char *name, const char *text)
{
    lua_pushstring(L, text);
    lua_setfield(L, -2, name);
}

static inline void lp_set_integer(lua_State *L, const char *name, uint64_t integer)
{
    lp_push_integer(L, (int64_t)integer);
    lua_setfield(L, -2, name);
}

static inline void lp_set_number(lua_State *L, const char *name, double number)
{
    lua_pushnumber(L, number);
    lua_setfield(L, -2, name);
}

static inline void lp_set_flag(lua_State *L, const char *name, bool flag)
{
    lua_pushboolean(L, flag);
    lua_setfield(L, -2, name);
}

/* Pushes the field and gives its type. */
static inline int lp_get(lua_State *L, int table, const char *name)
{
    lua_getfield(L, table, name);
    return lua_type(L, -1);
}

/* NULL unless it is a string, which lasts as long as the table holds it. */
static inline const char *lp_get_text(lua_State *L, int table, const char *name)
{
    const char *text = lp_get(L, table, name) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    lua_pop(L, 1);
    return text;
}

/* Zero unless it is an integer. */
static inline uint64_t lp_get_integer(lua_State *L, int table, const char *name)
{
    int64_t integer;
    lua_getfield(L, table, name);
    bool present = lp_to_integer(L, -1, &integer);
    lua_pop(L, 1);
    return present ? (uint64_t)integer : 0;
}

/* Zero unless it is a number. */
static inline double lp_get_number(lua_State *L, int table, const char *name)
{
    lua_getfield(L, table, name);
    double number = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return number;
}

static inline bool lp_get_flag(lua_State *L, int table, const char *name)
{
    lua_getfield(L, table, name);
    bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

/* The position among `choices`, which end with NULL, of a string field; 0 if it is absent. */
static inline int lp_get_choice(lua_State *L, int table, const char *name,
                                const char *const *choices)
{
    lua_getfield(L, table, name);
    int choice = luaL_checkoption(L, lua_gettop(L), choices[0], choices);
    lua_pop(L, 1);
    return choice;
}

/* Pops a value onto the end of a list. */
static inline void lp_append(lua_State *L, int list)
{
    lp_set_at(L, list, lua_rawlen(L, list) + 1);
}

/* Pushes a new table with the given `__mode`. */
static inline void lp_new_weak_table(lua_State *L, const char *mode)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lp_set_text(L, "__mode", mode);
    lua_setmetatable(L, -2);
}

/* Pushes the table that the registry holds under `name`, which is created on first use. */
static inline void lp_registry_table(lua_State *L, const char *name, const char *mode)
{
    if (lp_get(L, LUA_REGISTRYINDEX, name) == LUA_TTABLE)
        return;
    lua_pop(L, 1);
    lp_new_weak_table(L, mode);
    lua_pushvalue(L, -1);
    lua_setfield(L, LUA_REGISTRYINDEX, name);
}

/* Pushes the metatable called `name`, with `metamethods` in it. */
static inline void lp_define_type(lua_State *L, const char *name, const luaL_Reg *metamethods)
{
    luaL_newmetatable(L, name);
    lp_set_text(L, "__name", name);
    luaL_setfuncs(L, metamethods, 0);
}

/* The same, hidden from Lua, for a type with methods. Their one upvalue is the metatable. */
static inline void lp_define_class(lua_State *L, const char *name, const luaL_Reg *metamethods,
                                   const luaL_Reg *methods)
{
    luaL_newmetatable(L, name);
    lp_set_text(L, "__name", name);
    lp_set_text(L, "__metatable", name);
    lua_pushvalue(L, -1);
    luaL_setfuncs(L, metamethods, 1);
    lua_newtable(L);
    lua_pushvalue(L, -2);
    luaL_setfuncs(L, methods, 1);
    lua_setfield(L, -2, "__index");
}

static inline bool lp_has_metatable(lua_State *L, int index, int metatable)
{
    if (!lua_getmetatable(L, index))
        return false;
    bool same = lua_rawequal(L, -1, metatable);
    lua_pop(L, 1);
    return same;
}

static inline void lp_require(lua_State *L, const char *module)
{
    lua_getglobal(L, "require");
    lua_pushstring(L, module);
    lua_call(L, 1, 1);
}

#endif
