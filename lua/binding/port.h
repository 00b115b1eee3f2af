/*
 * A Lua state's port, and its one way to wait. While it waits for anything, it moves the items of
 * every source that it has promised to a process or a run.
 */
#ifndef P3L_LUA_PORT_H
#define P3L_LUA_PORT_H

#include "host.h"

/* That of a driver, opened on first use, or of a process. Raises in any other kernel. */
p3l_port *lp_port_of(lua_State *L, const char *caller);
/* The same, or a kernel's. */
p3l_port *lp_any_port(lua_State *L);

/* Before looking at what may not be ready: what lp_idle then takes. */
uint64_t lp_events(lp_host *host, p3l_port *port);
/* Returns when something may have changed, or false once the deadline has passed. */
bool lp_idle(lua_State *L, p3l_port *port, uint64_t since, double deadline);
/* An optional number of seconds from now, as a deadline. */
double lp_check_deadline(lua_State *L, int index);

/* Notes the reader on top of the stack, if it must not outlast a process. */
void lp_enrol(lua_State *L, const lp_host *host);
/* After a process's function: ends its runs, its engine and its port. Calls no Lua code. */
void lp_leave_process(lua_State *L, lp_host *host);

/* Adds the functions on ports, processes and counters to the table on top of the stack. */
void lp_open_ports(lua_State *L);

#endif
