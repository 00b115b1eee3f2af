/* Lua values to p3l_value (encode.c) and back (decode.c). */
#ifndef P3L_LUA_VALUE_H
#define P3L_LUA_VALUE_H

#include "host.h"

#define LP_MAX_DEPTH 1000 /* of tables in an item */

typedef struct lp_encoder {
    lua_State *L;
    lp_host *host;
    lp_buffer *buffer; /* takes the MessagePack */
    int anchor;        /* the index of a list that gets each shared array met, or 0 */
    /* After a refusal: the kind of error. Its message is then on top of the stack. */
    const char *refusal;
} lp_encoder;

bool lp_encode_other(lp_encoder *encoder, int index, const char *name, p3l_value *value);

/*
 * False if the value, which the message calls `name`, cannot travel. `value` points into the Lua
 * value itself or, for a table, into the buffer until its next write.
 */
static inline bool lp_encode(lp_encoder *encoder, int index, const char *name, p3l_value *value)
{
    return LIKELY(lp_to_number(encoder->L, index, value)) ||
           lp_encode_other(encoder, index, name, value);
}

/* Appends any value that can travel in the form that it has inside a table. */
bool lp_pack(lp_encoder *encoder, int index, const char *name);

/*
 * Encodes the elements of a list, and pushes two values that hold the result. It stops at one that
 * cannot travel: `items` then has those before it, and the message is pushed as a third.
 */
bool lp_encode_list(lp_encoder *encoder, int index, const char *name, p3l_items *items);

/* Whether the table's keys are exactly 1 to its length. */
bool lp_is_list(lua_State *L, int index);
/* The number of bytes that a value points to. */
size_t lp_payload_size(const p3l_value *value);
/* Pushes how a path names the key at `index`: `.name` or `[3]`. */
void lp_push_path_step(lua_State *L, int index);
/* Pushes and returns what a value is, such as "a coroutine". */
const char *lp_push_description(lua_State *L, int index);

void lp_push_other(lua_State *L, lp_host *host, const p3l_value *value);

/* Pushes a copy that owes nothing to the engine's memory; nil for P3L_T_NONE. */
static inline void lp_push_value(lua_State *L, lp_host *host, const p3l_value *value)
{
    if (value->kind == P3L_T_I64)
        lp_push_integer(L, value->as.i64);
    else if (value->kind == P3L_T_F64)
        lua_pushnumber(L, value->as.f64);
    else
        lp_push_other(L, host, value);
}

/* Pushes what lp_pack wrote, and moves `cursor` past it. */
void lp_unpack(lua_State *L, lp_host *host, const char **cursor);

#endif
