/* Readers: the Lua face of a run. */
#ifndef P3L_LUA_READER_H
#define P3L_LUA_READER_H

#include "compat.h"

/* Adds `start`, `explain`, `drain` and `stats` to the table on top of the stack. */
void lp_open_readers(lua_State *L);

#endif
