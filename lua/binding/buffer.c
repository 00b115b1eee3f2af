#include "buffer.h"

#include "fields.h"

#include <stdlib.h>

void lp_buffer_free(lp_buffer *buffer)
{
    free(buffer->start);
    *buffer = (lp_buffer){0};
}

static int buffer_gc(lua_State *L)
{
    lp_buffer_free(lua_touserdata(L, 1));
    return 0;
}

lp_buffer *lp_buffer_new(lua_State *L)
{
    lp_buffer *buffer = lp_new_userdata(L, sizeof *buffer);
    *buffer = (lp_buffer){0};
    lp_define_type(L, "p3l.buffer", (const luaL_Reg[]){{"__gc", buffer_gc}, {NULL, NULL}});
    lua_setmetatable(L, -2);
    return buffer;
}

void lp_buffer_grow(lua_State *L, lp_buffer *buffer, size_t size)
{
    size_t len = lp_buffer_len(buffer), capacity = 2 * len + size + 256;
    char *start = realloc(buffer->start, capacity);
    if (start)
        *buffer = (lp_buffer){start, start + len, start + capacity};
    else
        luaL_error(L, "not enough memory");
}
