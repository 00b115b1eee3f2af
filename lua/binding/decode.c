/* The engine hands over only well-formed MessagePack. */
#include "array.h"
#include "range.h"
#include "value.h"
#include "writer.h"

#include <msgpuck.h>

/* A packed array, range or shared array, whose payload need not be aligned. */
static void push_payload(lua_State *L, lp_host *host, p3l_kind kind, const void *data, size_t size)
{
    if (lp_is_array_kind(kind)) {
        p3l_kind element = P3L_ELEMENT_OF(kind);
        lp_push_array(L, element, data, size / lp_element_size(element));
    } else if (kind == P3L_T_RANGE && size == sizeof(p3l_range)) {
        p3l_range range;
        lp_push_range(L, memcpy(&range, data, size));
    } else if (kind == P3L_T_SHARED && size == sizeof(p3l_shared)) {
        p3l_shared shared;
        lp_push_shared(L, host, memcpy(&shared, data, size));
    } else {
        luaL_error(L, "a value has the unknown kind %d", (int)kind);
    }
}

static void unpack_table(lua_State *L, lp_host *host, const char **cursor, int depth);

static inline void unpack(lua_State *L, lp_host *host, const char **cursor, int depth)
{
    uint32_t len;
    const char *bytes;
    switch (mp_typeof(**cursor)) {
    case MP_UINT:
        lp_push_integer(L, (int64_t)mp_decode_uint(cursor));
        break;
    case MP_INT:
        lp_push_integer(L, mp_decode_int(cursor));
        break;
    case MP_DOUBLE:
        lua_pushnumber(L, mp_decode_double(cursor));
        break;
    case MP_FLOAT:
        lua_pushnumber(L, mp_decode_float(cursor));
        break;
    case MP_BOOL:
        lua_pushboolean(L, mp_decode_bool(cursor));
        break;
    case MP_STR:
        bytes = mp_decode_str(cursor, &len);
        lua_pushlstring(L, bytes, len);
        break;
    case MP_BIN:
        bytes = mp_decode_bin(cursor, &len);
        push_payload(L, host, len ? (p3l_kind)bytes[0] : P3L_T_NONE, bytes + 1, len - 1);
        break;
    case MP_ARRAY:
    case MP_MAP:
        unpack_table(L, host, cursor, depth + 1);
        break;
    default:
        luaL_error(L, "a table holds a MessagePack type that p3l does not use");
    }
}

static void unpack_table(lua_State *L, lp_host *host, const char **cursor, int depth)
{
    /* The engine wraps items in a list when it joins a vector. */
    if (depth > LP_MAX_DEPTH + P3L_MAX_NESTING)
        luaL_error(L, "a table is nested past the depth limit of %d", LP_MAX_DEPTH);
    luaL_checkstack(L, 6, NULL);
    if (mp_typeof(**cursor) == MP_ARRAY) {
        uint32_t len = mp_decode_array(cursor);
        lua_createtable(L, (int)len, 0);
        for (uint32_t i = 0; i < len; i++) {
            unpack(L, host, cursor, depth);
            lp_set_at(L, -2, i + 1);
        }
        return;
    }
    uint32_t count = mp_decode_map(cursor);
    if (UNLIKELY(count == 1 && mp_typeof(**cursor) == MP_NIL)) {
        lp_unpack_writer(L, cursor);
        return;
    }
    lua_createtable(L, 0, (int)count);
    for (; count > 0; count--) {
        unpack(L, host, cursor, depth);
        unpack(L, host, cursor, depth);
        lua_rawset(L, -3);
    }
}

void lp_unpack(lua_State *L, lp_host *host, const char **cursor)
{
    unpack(L, host, cursor, 0);
}

void lp_push_other(lua_State *L, lp_host *host, const p3l_value *value)
{
    if (value->kind == P3L_T_BYTES)
        lua_pushlstring(L, value->len ? value->as.data : "", value->len);
    else if (value->kind == P3L_T_TABLE)
        unpack_table(L, host, &(const char *){value->as.data}, 1);
    else if (value->kind == P3L_T_BOOLEAN)
        lua_pushboolean(L, value->as.boolean);
    else if (value->kind == P3L_T_NONE)
        lua_pushnil(L);
    else
        push_payload(L, host, value->kind, value->as.data, lp_payload_size(value));
}
