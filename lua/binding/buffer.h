/* Growing bytes outside Lua's heap. Running out of memory raises a Lua error. */
#ifndef P3L_LUA_BUFFER_H
#define P3L_LUA_BUFFER_H

#include "compat.h"

#include <string.h>

typedef struct lp_buffer {
    char *start, *next, *end;
} lp_buffer;

/* Pushes a userdata that frees the buffer when it is collected. */
lp_buffer *lp_buffer_new(lua_State *L);
void lp_buffer_free(lp_buffer *buffer);
void lp_buffer_grow(lua_State *L, lp_buffer *buffer, size_t size);

static inline size_t lp_buffer_len(const lp_buffer *buffer)
{
    return (size_t)(buffer->next - buffer->start);
}

/* Makes room for `size` more bytes, and returns where they go. The writer advances `next`. */
static inline char *lp_reserve(lua_State *L, lp_buffer *buffer, size_t size)
{
    if (UNLIKELY((size_t)(buffer->end - buffer->next) <= size))
        lp_buffer_grow(L, buffer, size);
    return buffer->next;
}

static inline void lp_write(lua_State *L, lp_buffer *buffer, const void *data, size_t size)
{
    char *to = lp_reserve(L, buffer, size);
    if (size)
        memcpy(to, data, size);
    buffer->next += size;
}

#endif
