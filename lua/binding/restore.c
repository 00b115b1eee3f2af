/* Code comes only from lp_capture in the same build, so it is trusted, like its bytecode. */
#include "closure.h"

#include "fields.h"
#include "modules.h"
#include "skeleton.h"
#include "value.h"

#include <msgpuck.h>

typedef struct restorer {
    lua_State *L;
    lp_host *host;
    const char *next;
    int objects; /* the stack index of their list */
    lp_entry count;
} restorer;

static int read_byte(restorer *self)
{
    return *self->next++;
}

static const char *push_text(restorer *self)
{
    lp_unpack(self->L, self->host, &self->next);
    return lua_tostring(self->L, -1);
}

static void push_object(restorer *self)
{
    lp_get_at(self->L, self->objects, mp_decode_uint(&self->next));
}

static void push_function(restorer *self)
{
    uint32_t len;
    memcpy(&len, self->next, sizeof len);
    self->next += sizeof len + len;
    if (luaL_loadbufferx(self->L, self->next - len, len, "=kernel", "b") != LUA_OK)
        lua_error(self->L);
}

/* The kernel's own globals, with the machine's behind them for what its modules define. */
static void push_environment(lua_State *L)
{
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushglobaltable(L);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
}

static void push_module(restorer *self, bool member)
{
    lua_State *L = self->L;
    int name = lua_gettop(L) + 1;
    lp_require(L, push_text(self));
    if (member && lp_get(L, name + 1, push_text(self)) == LUA_TNIL)
        luaL_error(L, "the module '%s' has no '%s' when a worker loads it", lua_tostring(L, name),
                   lua_tostring(L, name + 2));
    lua_replace(L, name);
    lua_settop(L, name);
}

static void push_value(restorer *self)
{
    lua_State *L = self->L;
    int tag = read_byte(self);
    switch (tag) {
    case LP_TAG_NIL:
        lua_pushnil(L);
        return;
    case LP_TAG_PLAIN:
        lp_unpack(L, self->host, &self->next);
        return;
    case LP_TAG_SEEN:
        push_object(self);
        return;
    case LP_TAG_PACKED:
        lp_unpack(L, self->host, &self->next);
        break;
    case LP_TAG_SKELETON:
        push_text(self);
        lp_unpack_skeleton(L);
        break;
    case LP_TAG_TABLE:
        lua_createtable(L, (int)mp_decode_uint(&self->next), 0);
        break;
    case LP_TAG_ENVIRONMENT:
        push_environment(L);
        break;
    case LP_TAG_FUNCTION:
        push_function(self);
        break;
    default:
        push_module(self, tag == LP_TAG_MEMBER);
    }
    lua_pushvalue(L, -1);
    lp_set_at(L, self->objects, ++self->count);
}

static void fill_table(restorer *self)
{
    lua_State *L = self->L;
    push_value(self);
    for (push_value(self); !lua_isnil(L, -1); push_value(self)) {
        push_value(self);
        lua_rawset(L, -3);
    }
    push_value(self);
    if (lua_istable(L, -1))
        lua_setmetatable(L, -3);
}

static void fill_function(restorer *self, int step)
{
    lua_State *L = self->L;
    push_object(self);
#if LP_LUAJIT
    if (step == LP_STEP_SETFENV) {
        push_value(self);
        lua_setfenv(L, -2);
        return;
    }
#endif
    int slot = (int)mp_decode_uint(&self->next);
    if (step == LP_STEP_UPVALUE) {
        push_value(self);
        lua_setupvalue(L, -2, slot);
    } else {
        push_object(self);
        lua_upvaluejoin(L, -2, slot, -1, (int)mp_decode_uint(&self->next));
    }
}

void lp_restore(lua_State *L, const char *code, size_t len)
{
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_newtable(L);
    restorer self = {L, lp_host_of(L), code, lua_gettop(L), 0};
    const char *path = push_text(&self), *cpath = push_text(&self);
    lp_mirror_paths(L, path, cpath);
    for (const char *name; *(name = push_text(&self)); lua_pop(L, 1))
        lp_mirror_global(L, name);
    push_value(&self);
    for (int step; (step = read_byte(&self)) != LP_STEP_END; lua_settop(L, self.objects)) {
        if (step == LP_STEP_FIELDS)
            fill_table(&self);
        else
            fill_function(&self, step);
    }
    lua_settop(L, self.objects);
    lp_entry entry;
    memcpy(&entry, code + len - sizeof entry, sizeof entry);
    lp_get_at(L, self.objects, entry);
    lua_insert(L, self.objects);
}

void lp_push_code_for(lua_State *L, const char *code, size_t len, lp_entry entry)
{
    lua_pushlstring(L, code, len - sizeof entry);
    lua_pushlstring(L, (const char *)&entry, sizeof entry);
    lua_concat(L, 2);
}
