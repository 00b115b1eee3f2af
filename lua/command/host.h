/* The module "p3l.host": what the command's Lua side needs from C. Each file adds its functions to
 * the table on top of the stack. */
#ifndef P3L_COMMAND_HOST_H
#define P3L_COMMAND_HOST_H

#include <lauxlib.h>
#include <lua.h>

/* call, stop_signal, resume. From now on SIGINT, SIGTERM and a closed stdout stop `L`. */
void host_add_interrupts(lua_State *L);
/* open_editor, read_line, remember */
void host_add_editor(lua_State *L);
/* json */
void host_add_json(lua_State *L);

#endif
