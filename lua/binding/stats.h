/* A run's statistics as a plain table. */
#ifndef P3L_LUA_STATS_H
#define P3L_LUA_STATS_H

#include "compat.h"

#include <p3l/p3l.h>

/* `skeleton` is the stack index of the one that ran. */
void lp_push_stats(lua_State *L, const p3l_stats *stats, int skeleton);

#endif
