/* How `require` works in a machine: Lua files come from the driver, as its run first saw them. */
#ifndef P3L_LUA_MODULES_H
#define P3L_LUA_MODULES_H

#include "compat.h"

/* Installs the searcher, and `p3l` with `maptask` as its function of that name. */
void lp_open_modules(lua_State *L, lua_CFunction maptask);

/* Adopts the driver's search paths. */
void lp_mirror_paths(lua_State *L, const char *path, const char *cpath);
/* Makes `p3l`, or one of its names, a global as it is in the driver: modules may count on that. */
void lp_mirror_global(lua_State *L, const char *name);

#endif
