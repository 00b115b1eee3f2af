#include "range.h"

#include "fields.h"

#include <inttypes.h>
#include <limits.h>

#define RANGE_TYPE "p3l.range"

const p3l_range *lp_to_range(lua_State *L, const lp_host *host, int index)
{
    void *userdata = lua_touserdata(L, index);
    if (!userdata || !lua_getmetatable(L, index))
        return NULL;
    bool is_range = lua_topointer(L, -1) == host->range_metatable;
    lua_pop(L, 1);
    return is_range ? userdata : NULL;
}

void lp_push_range(lua_State *L, const p3l_range *range)
{
    *(p3l_range *)lp_new_userdata(L, sizeof *range) = *range;
    luaL_setmetatable(L, RANGE_TYPE);
}

static int64_t check_integer(lua_State *L, int index)
{
    int64_t integer = 0;
    if (!lp_to_integer(L, index, &integer)) {
        const char *got =
            lua_type(L, index) == LUA_TNUMBER ? lua_tostring(L, index) : luaL_typename(L, index);
        luaL_argerror(L, index, lua_pushfstring(L, "integer expected, got %s", got));
    }
    return integer;
}

static int range_new(lua_State *L)
{
    p3l_range range = {check_integer(L, 1), lua_isnoneornil(L, 3) ? 1 : check_integer(L, 3), 0};
    if (range.step == 0)
        return luaL_argerror(L, 3, "the step must not be zero");
    bool rising = range.step > 0;
    if (lua_type(L, 2) == LUA_TNUMBER && isinf(lua_tonumber(L, 2))) {
        range.count = (lua_tonumber(L, 2) > 0) == rising ? P3L_ENDLESS : 0;
    } else {
        int64_t last = check_integer(L, 2);
        if (rising ? last >= range.first : last <= range.first) {
            uint64_t distance = (uint64_t)last - (uint64_t)range.first, step = (uint64_t)range.step;
            uint64_t steps = rising ? distance / step : -distance / -step;
            luaL_argcheck(L, steps < INT64_MAX, 2, "a range holds fewer than 2^63 integers");
            range.count = steps + 1;
        }
    }
    lp_push_range(L, &range);
    return 1;
}

static int range_totable(lua_State *L)
{
    const p3l_range *range = luaL_checkudata(L, 1, RANGE_TYPE);
    luaL_argcheck(L, range->count <= INT_MAX, 1, "too long for a table");
    lua_createtable(L, (int)range->count, 0);
    for (uint64_t i = 0; i < range->count; i++) {
        lp_push_integer(L, lp_range_at(range, i));
        lp_set_at(L, -2, i + 1);
    }
    return 1;
}

static int range_index(lua_State *L)
{
    const p3l_range *range = lua_touserdata(L, 1);
    int64_t position;
    if (lp_to_integer(L, 2, &position) && position >= 1 && (uint64_t)position <= range->count)
        lp_push_integer(L, lp_range_at(range, (uint64_t)position - 1));
    else if (lua_type(L, 2) == LUA_TSTRING && strcmp(lua_tostring(L, 2), "totable") == 0)
        lua_pushcfunction(L, range_totable);
    else
        lua_pushnil(L);
    return 1;
}

static int range_len(lua_State *L)
{
    const p3l_range *range = lua_touserdata(L, 1);
    if (range->count == P3L_ENDLESS)
        return luaL_error(L, "an endless range has no length");
    lp_push_integer(L, (int64_t)range->count);
    return 1;
}

static int range_eq(lua_State *L)
{
    const p3l_range *a = luaL_testudata(L, 1, RANGE_TYPE), *b = luaL_testudata(L, 2, RANGE_TYPE);
    lua_pushboolean(L, a && b && a->count == b->count && (a->count < 1 || a->first == b->first) &&
                           (a->count < 2 || a->step == b->step));
    return 1;
}

static int range_tostring(lua_State *L)
{
    const p3l_range *range = lua_touserdata(L, 1);
    char last[24], step[24] = "", text[96];
    if (range->count == P3L_ENDLESS)
        snprintf(last, sizeof last, "%smath.huge", range->step < 0 ? "-" : "");
    else
        snprintf(last, sizeof last, "%" PRId64, lp_range_at(range, range->count - 1));
    if (range->step != 1)
        snprintf(step, sizeof step, ", %" PRId64, range->step);
    snprintf(text, sizeof text, "range(%" PRId64 ", %s%s)", range->first, last, step);
    lua_pushstring(L, text);
    return 1;
}

void lp_open_ranges(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__index", range_index},
                                           {"__len", range_len},
                                           {"__eq", range_eq},
                                           {"__tostring", range_tostring},
                                           {NULL, NULL}};
    lp_define_type(L, RANGE_TYPE, metamethods);
    lp_set_text(L, "__metatable", RANGE_TYPE);
    lp_host_of(L)->range_metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    lua_pushcfunction(L, range_new);
    lua_setfield(L, -2, "range");
}
