/* Packed arrays, shared or not. */
#ifndef P3L_LUA_ARRAY_H
#define P3L_LUA_ARRAY_H

#include "host.h"

typedef struct lp_array {
    void *data; /* read it through lp_array_data */
    size_t len;
    p3l_kind element;
    bool read_only, is_shared;
    p3l_shared shared;
    /* A machine only borrows shared memory for a run: `data` holds while the epochs agree. */
    lp_host *borrower;
    uint64_t epoch;
} lp_array;

static inline size_t lp_element_size(p3l_kind element)
{
    return element == P3L_T_U8 ? 1 : element == P3L_T_I32 || element == P3L_T_F32 ? 4 : 8;
}

static inline bool lp_is_array_kind(uint64_t kind)
{
    return kind >= P3L_T_U8_ARRAY && kind <= P3L_T_F64_ARRAY;
}

/* NULL if it is not an array. */
lp_array *lp_to_array(lua_State *L, const lp_host *host, int index);
void *lp_array_data(lua_State *L, lp_array *array);
/* Pushes a copy of `data`, which need not be aligned. */
lp_array *lp_push_array(lua_State *L, p3l_kind element, const void *data, size_t len);
void lp_push_shared(lua_State *L, lp_host *host, const p3l_shared *shared);

static inline void lp_push_element(lua_State *L, p3l_kind element, const void *data, ptrdiff_t at)
{
    if (element == P3L_T_F64)
        lua_pushnumber(L, ((const double *)data)[at]);
    else if (element == P3L_T_I64)
        lp_push_integer(L, ((const int64_t *)data)[at]);
    else if (element == P3L_T_I32)
        lua_pushinteger(L, ((const int32_t *)data)[at]);
    else if (element == P3L_T_U8)
        lua_pushinteger(L, ((const uint8_t *)data)[at]);
    else
        lua_pushnumber(L, ((const float *)data)[at]);
}

/* Stores the Lua value at `index`, or raises if the element's type cannot hold it. */
void lp_store_element(lua_State *L, int index, p3l_kind element, void *data, size_t at);

/* Adds `array` to the table on top of the stack. */
void lp_open_arrays(lua_State *L);

#endif
