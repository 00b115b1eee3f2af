/* Error tables: the one translation from p3l_error, and how they print. */
#ifndef P3L_LUA_ERROR_H
#define P3L_LUA_ERROR_H

#include "compat.h"

#include <p3l/p3l.h>

void lp_push_error(lua_State *L, const p3l_error *error);
bool lp_is_error(lua_State *L, int index);

/* Points `error` at the stage, host and signal of an error table. */
void lp_get_origin(lua_State *L, int index, p3l_error *error);

/* These raise an error table that also says where the user's code called the library. */
int lp_raise(lua_State *L, p3l_error *error); /* frees it */
int lp_fail(lua_State *L, const char *kind, const char *message);

/* Pushes and returns a short rendering of a value, for a message. */
const char *lp_push_preview(lua_State *L, int index);

/* Adds `error`, `is_error`, `fail`, `preview` and `set_library` to the table on top. */
void lp_open_errors(lua_State *L);

#endif
