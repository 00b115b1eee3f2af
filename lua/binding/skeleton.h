/* Skeletons as userdata. Each keeps alive its parts and the shared arrays that it mentions. */
#ifndef P3L_LUA_SKELETON_H
#define P3L_LUA_SKELETON_H

#include "host.h"

p3l_skeleton *lp_check_skeleton(lua_State *L, int index);
/* Pushes the one userdata for a skeleton that is part of the one at index `whole`. */
void lp_push_part(lua_State *L, const p3l_skeleton *part, int whole);

/* For a process: pushes a skeleton as a string, and replaces such a string with the skeleton. */
void lp_push_packed_skeleton(lua_State *L, int index);
void lp_unpack_skeleton(lua_State *L);

/* Adds the functions on skeletons, and their metatable `Skeleton`, to the table on top. */
void lp_open_skeletons(lua_State *L);

#endif
