/*
 * A Lua function with all that it refers to, as bytes (capture.c) and back (restore.c).
 *
 * The code is package.path, package.cpath, the names of p3l that are globals and then "", the
 * function, steps up to LP_STEP_END, and last four bytes that number the object to call. Objects
 * are numbered from 1 as they first appear. They appear empty and later steps fill them, so neither
 * side recurses. Tags and steps are one byte; numbers and strings are MessagePack.
 */
#ifndef P3L_LUA_CLOSURE_H
#define P3L_LUA_CLOSURE_H

#include "host.h"

enum lp_tag {
    LP_TAG_NIL,
    LP_TAG_PLAIN,       /* a boolean, number or string */
    LP_TAG_SEEN,        /* an object's number */
    LP_TAG_PACKED,      /* new object: an array, range or writer */
    LP_TAG_SKELETON,    /* new object: its packed form */
    LP_TAG_TABLE,       /* new object: the length of its list */
    LP_TAG_ENVIRONMENT, /* new object: a table of globals */
    LP_TAG_FUNCTION,    /* new object: four bytes of length, and bytecode */
    LP_TAG_MODULE,      /* new object: its name */
    LP_TAG_MEMBER       /* new object: a module's name and a key */
};

enum lp_step {
    LP_STEP_END,
    LP_STEP_FIELDS,  /* table, keys and values up to a nil key, metatable */
    LP_STEP_UPVALUE, /* function, slot, value */
    LP_STEP_JOIN,    /* function, slot, and the function and slot whose variable it shares */
    LP_STEP_SETFENV  /* function, environment */
};

typedef uint32_t lp_entry;

/* Pushes the stage's name for a function: "file:line", or the name of a C function. */
const char *lp_push_label(lua_State *L, int function);
/* Pushes the code as a string, or raises. Shared arrays go in the list at `anchor`, unless 0. */
void lp_capture(lua_State *L, int function, int anchor);
/* The same for the body of a process, which may refer to skeletons. */
void lp_capture_process(lua_State *L, int function, int anchor);

/* Pushes a new copy of the function, and above it the list of all the objects made. */
void lp_restore(lua_State *L, const char *code, size_t len);
/* Pushes code that has the same objects, and calls the one numbered `entry`. */
void lp_push_code_for(lua_State *L, const char *code, size_t len, lp_entry entry);

/* If the value belongs to a loaded module, pushes the module's name and the key, and is true. */
bool lp_find_member(lua_State *L, int index);

/* Whether a library of Lua's has this member before any script runs. */
bool lp_is_standard(const char *library, const char *name);

/*
 * Pushes the list of globals that a function, or one defined inside it, reads. If it takes hold of
 * the table of globals, that is every string it mentions, and the result is true.
 */
bool lp_push_globals_read(lua_State *L, int function, int environment_slot);

/* Appends a Lua function's bytecode. */
void lp_write_bytecode(lua_State *L, int function, lp_buffer *buffer);

#endif
