/*
 * A reader that is not a run's: that of a channel, or one whose items a Lua function gives. Its
 * anchor may have:
 *
 *   step()       gives an item; nil and "timeout" if there is none yet; or nil at the end
 *   on_close()   called once, when it is closed, fails, or its `step` comes to the end
 *   name
 */
#ifndef P3L_LUA_STREAM_H
#define P3L_LUA_STREAM_H

#include "host.h"

#define LP_STREAM_TYPE "p3l.stream"

typedef struct lp_stream {
    p3l_reader *channel; /* NULL if it has a `step`, and once it is closed */
    lp_host *host;
    uint64_t *counter; /* of the items that it has given, or NULL */
    bool ended, stepping;
    int epoll_fd, event_fd; /* -1 until the user asks for a descriptor */
} lp_stream;

/* One with neither a channel nor a step yet. */
lp_stream *lp_push_stream(lua_State *L);
/* Closes it, waiting for nothing and calling no Lua code. */
void lp_abandon_stream(lp_stream *self);

/* Adds `derive`, `poll` and `keep` to the table on top of the stack. */
void lp_open_streams(lua_State *L);

#endif
