/* The differences between Lua 5.4 and LuaJIT. */
#ifndef P3L_LUA_COMPAT_H
#define P3L_LUA_COMPAT_H

#include <p3l/types.h>

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#include <math.h>

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Copying a constant sets the bit-fields in one store. A compound literal sets them piecemeal, and
 * reading that back stalls the processor for longer than a tiny kernel takes. */
static inline bool lp_integer_value(p3l_value *value, int64_t integer)
{
    static const p3l_value blank = {.kind = P3L_T_I64};
    *value = blank;
    value->as.i64 = integer;
    return true;
}

static inline bool lp_float_value(p3l_value *value, double number)
{
    static const p3l_value blank = {.kind = P3L_T_F64};
    *value = blank;
    value->as.f64 = number;
    return true;
}

#if LUA_VERSION_NUM == 504

#define LP_LUAJIT 0
#define LP_VM_NAME "Lua 5.4"
#define LP_SEARCHERS "searchers"

/* An anchor is a table that a userdata keeps alive. */
#define lp_new_userdata(L, size) lua_newuserdatauv(L, size, 0)
#define lp_new_anchored(L, size) lua_newuserdatauv(L, size, 1)
#define lp_set_anchor(L, index) lua_setiuservalue(L, index, 1)
#define lp_get_anchor(L, index) lua_getiuservalue(L, index, 1)
#define lp_dump(L, writer, data) lua_dump(L, writer, data, 0)
#define lp_push_integer(L, integer) lua_pushinteger(L, integer)

/* False if it is not a number. */
static inline bool lp_to_number(lua_State *L, int index, p3l_value *value)
{
    if (lua_isinteger(L, index))
        return lp_integer_value(value, lua_tointeger(L, index));
    return lua_type(L, index) == LUA_TNUMBER && lp_float_value(value, lua_tonumber(L, index));
}

static inline bool lp_to_boxed_integer(lua_State *L, int index, int64_t *integer)
{
    (void)L, (void)index, (void)integer;
    return false;
}

#else

#include <luajit.h>

#define LP_LUAJIT 1
#define LP_VM_NAME LUAJIT_VERSION
#define LP_SEARCHERS "loaders"
#define LP_TCDATA 10
#define LP_EXACT_INTEGERS (INT64_C(1) << 53)

#define lp_new_userdata(L, size) lua_newuserdata(L, size)
#define lp_new_anchored(L, size) lua_newuserdata(L, size)
#define lp_set_anchor(L, index) lua_setfenv(L, index)
#define lp_get_anchor(L, index) lua_getfenv(L, index)
#define lp_dump(L, writer, data) lua_dump(L, writer, data)
#define lua_rawlen(L, index) lua_objlen(L, index)
#define lua_pushglobaltable(L) lua_pushvalue(L, LUA_GLOBALSINDEX)

static inline int lua_absindex(lua_State *L, int index)
{
    return index > 0 || index <= LUA_REGISTRYINDEX ? index : lua_gettop(L) + index + 1;
}

static inline void lua_rawgetp(lua_State *L, int index, const void *key)
{
    index = lua_absindex(L, index);
    lua_pushlightuserdata(L, (void *)key);
    lua_rawget(L, index);
}

static inline void lua_rawsetp(lua_State *L, int index, const void *key)
{
    index = lua_absindex(L, index);
    lua_pushlightuserdata(L, (void *)key);
    lua_insert(L, -2);
    lua_rawset(L, index);
}

static inline const char *luaL_tolstring(lua_State *L, int index, size_t *len)
{
    index = lua_absindex(L, index);
    lua_getglobal(L, "tostring");
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    return luaL_checklstring(L, -1, len);
}

/* Pushes a function of p3l/luajit.lua, which does what only the FFI and jit.util can. */
static inline void lp_push_jit_helper(lua_State *L, const char *name)
{
    luaL_checkstack(L, 6, NULL);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "p3l.luajit");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, name);
    lua_remove(L, -2);
}

static inline void lp_push_integer(lua_State *L, int64_t integer)
{
    if (LIKELY(integer >= -LP_EXACT_INTEGERS && integer <= LP_EXACT_INTEGERS)) {
        lua_pushnumber(L, (lua_Number)integer);
        return;
    }
    lp_push_jit_helper(L, "box");
    lua_pushlstring(L, (const char *)&integer, sizeof integer);
    lua_call(L, 1, 1);
}

/* There is one type of number, so the whole ones count as integers. */
static inline bool lp_to_number(lua_State *L, int index, p3l_value *value)
{
    if (lua_type(L, index) != LUA_TNUMBER)
        return false;
    double number = lua_tonumber(L, index);
    if (fabs(number) <= (double)LP_EXACT_INTEGERS && (double)(int64_t)number == number &&
        (number != 0 || !signbit(number)))
        return lp_integer_value(value, (int64_t)number);
    return lp_float_value(value, number);
}

static inline bool lp_to_boxed_integer(lua_State *L, int index, int64_t *integer)
{
    if (lua_type(L, index) != LP_TCDATA)
        return false;
    index = lua_absindex(L, index);
    lp_push_jit_helper(L, "is_boxed");
    lua_pushvalue(L, index);
    lua_call(L, 1, 1);
    bool boxed = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (boxed)
        *integer = *(const int64_t *)lua_topointer(L, index);
    return boxed;
}

#endif

/* Accepts whole floats, and never strings. */
static inline bool lp_to_integer(lua_State *L, int index, int64_t *integer)
{
#if !LP_LUAJIT
    if (LIKELY(lua_isinteger(L, index))) {
        *integer = lua_tointeger(L, index);
        return true;
    }
#endif
    if (lua_type(L, index) != LUA_TNUMBER)
        return lp_to_boxed_integer(L, index, integer);
    double number = lua_tonumber(L, index);
    if (!(number >= -0x1p63 && number < 0x1p63))
        return false;
    *integer = (int64_t)number;
    return (double)*integer == number;
}

/* Pushes table[position], for positions that LuaJIT's `int` holds too. */
#define lp_get_at(L, table, position) lua_rawgeti(L, table, (lua_Integer)(position))
#define lp_set_at(L, table, position) lua_rawseti(L, table, (lua_Integer)(position))

#endif
