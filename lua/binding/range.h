/* Ranges of integers, as sources and as values. */
#ifndef P3L_LUA_RANGE_H
#define P3L_LUA_RANGE_H

#include "host.h"

/* NULL if it is not a range. */
const p3l_range *lp_to_range(lua_State *L, const lp_host *host, int index);
void lp_push_range(lua_State *L, const p3l_range *range);

static inline int64_t lp_range_at(const p3l_range *range, uint64_t at)
{
    return (int64_t)((uint64_t)range->first + at * (uint64_t)range->step);
}

/* Adds `range` to the table on top of the stack. */
void lp_open_ranges(lua_State *L);

#endif
