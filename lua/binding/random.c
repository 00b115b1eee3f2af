#include "machine.h"

static p3l_ctx *current_ctx(lua_State *L)
{
    return lp_current_call(L, lua_touserdata(L, lua_upvalueindex(1)))->ctx;
}

static int64_t check_bound(lua_State *L, int index)
{
    int64_t bound = 0;
    luaL_argcheck(L, lp_to_integer(L, index, &bound), index, "integer expected");
    return bound;
}

/* Takes the arguments of Lua 5.4's. */
static int kernel_random(lua_State *L)
{
    p3l_ctx *ctx = current_ctx(L);
    int count = lua_gettop(L);
    if (count == 0) {
        lua_pushnumber(L, p3l_random(ctx));
        return 1;
    }
    if (count > 2)
        return luaL_error(L, "wrong number of arguments");
    int64_t low = count == 2 ? check_bound(L, 1) : 1, high = check_bound(L, count);
    if (count == 1 && high == 0) {
        lp_push_integer(L, (int64_t)p3l_random_bits(ctx));
        return 1;
    }
    luaL_argcheck(L, low <= high, count, "interval is empty");
    uint64_t span = (uint64_t)high - (uint64_t)low, draw;
    uint64_t mask = UINT64_MAX >> __builtin_clzll(span | 1);
    do
        draw = p3l_random_bits(ctx) & mask;
    while (draw > span);
    lp_push_integer(L, (int64_t)((uint64_t)low + draw));
    return 1;
}

/* Restarts the stream for the rest of this item only, so that results still repeat. */
static int kernel_randomseed(lua_State *L)
{
    p3l_ctx *ctx = current_ctx(L);
    if (lua_gettop(L) == 0)
        return 0;
    ctx->random_item = ctx->item;
    ctx->random = 0;
    for (int i = 1; i <= lua_gettop(L); i++) {
        int64_t bits;
        if (!lp_to_integer(L, i, &bits))
            memcpy(&bits, &(double){luaL_checknumber(L, i)}, sizeof bits);
        ctx->random ^= (uint64_t)bits;
        ctx->random = p3l_random_bits(ctx);
    }
    return 0;
}

void lp_open_random(lua_State *L, lp_machine *machine)
{
    static const luaL_Reg functions[] = {
        {"random", kernel_random}, {"randomseed", kernel_randomseed}, {NULL, NULL}};
    lua_getglobal(L, "math");
    lua_pushlightuserdata(L, machine);
    luaL_setfuncs(L, functions, 1);
    lua_pop(L, 1);
}
