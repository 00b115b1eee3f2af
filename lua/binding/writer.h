/*
 * Writers. One travels as a table that Lua cannot have: a map whose one key is nil, and whose value
 * is the bytes of the address.
 */
#ifndef P3L_LUA_WRITER_H
#define P3L_LUA_WRITER_H

#include "host.h"

#define LP_WRITER_TYPE "p3l.writer"

typedef struct lp_writer {
    p3l_writer *end; /* NULL until it is used */
    p3l_address address;
    char packed[4 + sizeof(p3l_address)];
    lp_host *host;
    uint64_t epoch;    /* the host's, when `end` was opened */
    uint64_t *counter; /* of the items sent, or NULL */
} lp_writer;

lp_writer *lp_push_writer(lua_State *L, const p3l_address *address);
/* Pushes the writer whose nil key is at `cursor`, and moves that past its map. */
void lp_unpack_writer(lua_State *L, const char **cursor);
lp_writer *lp_check_writer(lua_State *L, int index);
void lp_bind_writer(lua_State *L, lp_writer *self);

/* Adds `has_room` and `abort` to the table on top of the stack. */
void lp_open_writers(lua_State *L);

#endif
