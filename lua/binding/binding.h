/* What a program needs to link the binding in: the module `p3l.core`, and Lua kernels for nodes. */
#ifndef P3L_LUA_BINDING_H
#define P3L_LUA_BINDING_H

#include <p3l/provider.h>

#include <lua.h>

extern const p3l_provider p3l_lua_provider;

__attribute__((visibility("default"))) int luaopen_p3l_core(lua_State *L);

#endif
