/* A driver's engine: its settings, its plugins and its shared arrays. */
#ifndef P3L_LUA_ENGINE_H
#define P3L_LUA_ENGINE_H

#include "host.h"

/* Created on first use. Raises inside a kernel. */
p3l_engine *lp_engine_of(lua_State *L);

/* Adds the functions on the engine to the table on top of the stack. */
void lp_open_engine(lua_State *L);

#endif
