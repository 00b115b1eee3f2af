/* The command line: its subcommands, its options and its help. */
#ifndef P3L_COMMAND_OPTIONS_H
#define P3L_COMMAND_OPTIONS_H

#include <lua.h>

enum { EXIT_USAGE = 2 };

/*
 * Pushes the subcommand's name, a table of its options by name, and the list of its operands.
 * Exits after --help, --version or wrong usage.
 */
void options_parse(lua_State *L, int argc, char **argv);

#endif
