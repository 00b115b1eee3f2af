#include "closure.h"

#include "array.h"
#include "error.h"
#include "fields.h"
#include "range.h"
#include "skeleton.h"
#include "value.h"
#include "writer.h"

#include <msgpuck.h>

enum { PATH_STEPS_SHOWN = 16, NUMBER_BYTES = 9 };

/* The ints are stack indices. */
typedef struct capturer {
    lua_State *L;
    lp_encoder encoder;
    int root, globals;
    int numbers;   /* object -> its number */
    int modules;   /* value in package.loaded -> its name */
    int queue;     /* objects to fill, in order */
    int holders;   /* queued object -> the table in which it was found, or false */
    int keys;      /* queued object -> its key there, or else the words that name its variable */
    int variables; /* upvalue id -> the function's number * 256 + slot where it was first seen */
    int exported;  /* environment -> the set of names looked up; "library.name" -> true */
    lp_entry count;
    bool is_process;
} capturer;

/* Where a value was found: under a key of a table, or, with no holder, in the variable `key`. */
typedef struct place {
    int holder, key;
} place;

static void write_byte(capturer *self, int byte)
{
    lp_write(self->L, self->encoder.buffer, &(char){(char)byte}, 1);
}

static void write_number(capturer *self, uint64_t number)
{
    lp_buffer *buffer = self->encoder.buffer;
    buffer->next = mp_encode_uint(lp_reserve(self->L, buffer, NUMBER_BYTES), number);
}

static int push_entry(lua_State *L, int table, int key)
{
    lua_pushvalue(L, key);
    lua_rawget(L, table);
    return lua_type(L, -1);
}

/* Pops the value. */
static void set_entry(lua_State *L, int table, int key)
{
    lua_pushvalue(L, key);
    lua_insert(L, -2);
    lua_rawset(L, table);
}

static void push_path(capturer *self, place at, int steps)
{
    lua_State *L = self->L;
    luaL_checkstack(L, 8, NULL);
    if (!at.holder) {
        lua_pushvalue(L, at.key);
        return;
    }
    push_entry(L, self->keys, at.holder);
    int key = lua_gettop(L);
    bool nested = push_entry(L, self->holders, at.holder) == LUA_TTABLE;
    /* Of a long path, show the variable and the end. */
    bool cut = nested && steps == PATH_STEPS_SHOWN;
    while (cut && lua_istable(L, key + 1)) {
        push_entry(L, self->keys, key + 1);
        lua_replace(L, key);
        lua_rawget(L, self->holders);
    }
    push_path(self, (place){nested && !cut ? key + 1 : 0, key}, steps + 1);
    lua_pushstring(L, cut ? "..." : "");
    if (at.key)
        lp_push_path_step(L, at.key);
    else
        lua_pushliteral(L, ".<metatable>");
    lua_concat(L, 3);
    lua_replace(L, key);
    lua_settop(L, key);
}

static void refuse(capturer *self, place at, const char *what)
{
    lua_State *L = self->L;
    push_path(self, at, 0);
    const char *path = lua_tostring(L, -1), *label = lp_push_label(L, self->root);
    lp_fail(L, "type",
            lua_pushfstring(L, "the %s %s cannot be copied to a worker: %s is %s",
                            self->is_process ? "process" : "kernel", label, path, what));
}

static void write_plain(capturer *self, int index)
{
    if (!lp_pack(&self->encoder, index, "a value that the kernel uses"))
        lp_fail(self->L, self->encoder.refusal, lua_tostring(self->L, -1));
}

/* Zero if it has not appeared yet. */
static lp_entry number_of(capturer *self, int index)
{
    push_entry(self->L, self->numbers, index);
    lp_entry number = (lp_entry)lua_tointeger(self->L, -1);
    lua_pop(self->L, 1);
    return number;
}

static void write_new(capturer *self, int index, enum lp_tag tag)
{
    lua_pushinteger(self->L, ++self->count);
    set_entry(self->L, self->numbers, index);
    write_byte(self, tag);
}

static bool write_seen(capturer *self, int index)
{
    lp_entry number = number_of(self, index);
    if (number) {
        write_byte(self, LP_TAG_SEEN);
        write_number(self, number);
    }
    return number;
}

static void enqueue_once(capturer *self, int index, place at)
{
    lua_State *L = self->L;
    bool queued = push_entry(L, self->holders, index) != LUA_TNIL;
    lua_pop(L, 1);
    if (queued)
        return;
    if (at.holder)
        lua_pushvalue(L, at.holder);
    else
        lua_pushboolean(L, false);
    set_entry(L, self->holders, index);
    if (at.key)
        lua_pushvalue(L, at.key);
    else
        lua_pushliteral(L, "<metatable>");
    set_entry(L, self->keys, index);
    lua_pushvalue(L, index);
    lp_append(L, self->queue);
}

static bool write_module(capturer *self, int index)
{
    bool is_module = push_entry(self->L, self->modules, index) != LUA_TNIL;
    if (is_module && !write_seen(self, index)) {
        write_new(self, index, LP_TAG_MODULE);
        write_plain(self, -1);
    }
    lua_pop(self->L, 1);
    return is_module;
}

static void write_environment(capturer *self, int index)
{
    if (!write_module(self, index) && !write_seen(self, index))
        write_new(self, index, LP_TAG_ENVIRONMENT);
}

static void write_function(capturer *self, int index)
{
    lua_State *L = self->L;
    lp_buffer *buffer = self->encoder.buffer;
    write_new(self, index, LP_TAG_FUNCTION);
    uint32_t len = 0;
    lp_write(L, buffer, &len, sizeof len);
    size_t start = lp_buffer_len(buffer);
    lp_write_bytecode(L, index, buffer);
    len = (uint32_t)(lp_buffer_len(buffer) - start);
    memcpy(buffer->start + start - sizeof len, &len, sizeof len);
}

/* A function, coroutine or userdata that has not appeared yet. */
static void write_opaque(capturer *self, int index, place at)
{
    lua_State *L = self->L;
    const p3l_range *range = lp_to_range(L, self->encoder.host, index);
    if (range && range->count == P3L_ENDLESS) {
        refuse(self, at, "an endless range");
    } else if (range || lp_to_array(L, self->encoder.host, index) ||
               luaL_testudata(L, index, LP_WRITER_TYPE)) {
        write_new(self, index, LP_TAG_PACKED);
        write_plain(self, index);
    } else if (lp_find_member(L, index)) {
        write_new(self, index, LP_TAG_MEMBER);
        write_plain(self, -2);
        write_plain(self, -1);
        lua_pop(L, 2);
    } else if (lua_iscfunction(L, index)) {
        refuse(self, at, "a C function that belongs to no module");
    } else if (lua_isfunction(L, index)) {
        write_function(self, index);
        enqueue_once(self, index, at);
    } else if (luaL_testudata(L, index, "p3l.skeleton") && self->is_process) {
        write_new(self, index, LP_TAG_SKELETON);
        lp_push_packed_skeleton(L, index);
        write_plain(self, -1);
        lua_pop(L, 1);
    } else if (luaL_testudata(L, index, "p3l.skeleton")) {
        refuse(self, at, "a skeleton; for parallel work inside a kernel, use p3l.maptask");
    } else {
        refuse(self, at, lp_push_description(L, index));
    }
}

static void write_value(capturer *self, int index, place at)
{
    lua_State *L = self->L;
    int type = lua_type(L, index);
    int64_t integer;
    if (type == LUA_TNIL) {
        write_byte(self, LP_TAG_NIL);
    } else if (type == LUA_TBOOLEAN || type == LUA_TNUMBER || type == LUA_TSTRING ||
               lp_to_boxed_integer(L, index, &integer)) {
        write_byte(self, LP_TAG_PLAIN);
        write_plain(self, index);
    } else if (lua_rawequal(L, index, self->globals)) {
        write_environment(self, index);
    } else if (write_module(self, index)) {
        return;
    } else if (type == LUA_TTABLE) {
        if (!write_seen(self, index)) {
            write_new(self, index, LP_TAG_TABLE);
            write_number(self, lua_rawlen(L, index));
        }
        enqueue_once(self, index, at);
    } else if (!write_seen(self, index)) {
        write_opaque(self, index, at);
    }
}

static void fill_table(capturer *self, int table)
{
    lua_State *L = self->L;
    int key = lua_gettop(L) + 1;
    write_byte(self, LP_STEP_FIELDS);
    write_seen(self, table);
    for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
        write_value(self, key, (place){table, key});
        write_value(self, key + 1, (place){table, key});
    }
    write_byte(self, LP_TAG_NIL);
    if (!lua_getmetatable(L, table))
        lua_pushnil(L);
    write_value(self, key, (place){table, 0});
}

/* Ends a step that adds to a table and leaves its metatable alone. */
static void end_fields(capturer *self)
{
    write_byte(self, LP_TAG_NIL);
    write_byte(self, LP_TAG_NIL);
}

static int index_table(lua_State *L)
{
    lua_gettable(L, 1);
    return 1;
}

/* Environments can inherit, and strict ones raise for a name that they lack. */
static void push_global(lua_State *L, int environment, int name)
{
    lua_pushcfunction(L, index_table);
    lua_pushvalue(L, environment);
    lua_pushvalue(L, name);
    if (lua_pcall(L, 2, 1, 0) != LUA_OK) {
        lua_pop(L, 1);
        lua_pushnil(L);
    }
}

static void export_globals(capturer *self, int environment, int names)
{
    lua_State *L = self->L;
    int top = lua_gettop(L), done = top + 2, name = top + 3;
    if (push_entry(L, self->modules, environment) != LUA_TNIL) {
        lua_settop(L, top);
        return;
    }
    if (push_entry(L, self->exported, environment) == LUA_TNIL) {
        lua_newtable(L);
        lua_copy(L, -1, done);
        set_entry(L, self->exported, environment);
    }
    write_byte(self, LP_STEP_FIELDS);
    write_environment(self, environment);
    for (size_t i = 1, count = lua_rawlen(L, names); i <= count; i++, lua_settop(L, done)) {
        lp_get_at(L, names, i);
        if (push_entry(L, done, name) != LUA_TNIL)
            continue;
        lua_pushboolean(L, true);
        set_entry(L, done, name);
        push_global(L, environment, name);
        if (lua_isnil(L, -1))
            continue;
        lua_pushfstring(L, "the global %s", lua_tostring(L, name));
        write_value(self, name, (place){0, name});
        write_value(self, name + 2, (place){0, name + 3});
    }
    end_fields(self);
    lua_settop(L, top);
}

static void export_globals_read(capturer *self, int function, int environment, int slot)
{
    bool takes_hold = lp_push_globals_read(self->L, function, slot);
    export_globals(self, environment, lua_gettop(self->L));
    if (takes_hold)
        export_globals(self, self->globals, lua_gettop(self->L));
}

static void fill_upvalue(capturer *self, int function, int slot, const char *name)
{
    lua_State *L = self->L;
    int value = lua_gettop(L);
    lp_entry number = number_of(self, function);
    bool is_environment = !LP_LUAJIT && lua_istable(L, value) &&
                          (strcmp(name, "_ENV") == 0 || lua_rawequal(L, value, self->globals));
    const void *variable = lua_upvalueid(L, function, slot);
    lua_rawgetp(L, self->variables, variable);
    uint64_t first_seen = (uint64_t)lua_tonumber(L, -1);
    write_byte(self, first_seen ? LP_STEP_JOIN : LP_STEP_UPVALUE);
    write_number(self, number);
    write_number(self, (uint64_t)slot);
    if (first_seen) {
        write_number(self, first_seen / 256);
        write_number(self, first_seen % 256);
    } else {
        lua_pushnumber(L, (lua_Number)number * 256 + slot);
        lua_rawsetp(L, self->variables, variable);
        lua_pushfstring(L, "the upvalue %s", name);
        if (is_environment)
            write_environment(self, value);
        else
            write_value(self, value, (place){0, lua_gettop(L)});
    }
    if (is_environment)
        export_globals_read(self, function, value, slot);
}

static void fill_function(capturer *self, int function)
{
    lua_State *L = self->L;
    int top = lua_gettop(L);
    const char *name;
    for (int slot = 1; (name = lua_getupvalue(L, function, slot)); slot++, lua_settop(L, top))
        fill_upvalue(self, function, slot, name);
#if LP_LUAJIT
    lua_getfenv(L, function);
    write_byte(self, LP_STEP_SETFENV);
    write_number(self, number_of(self, function));
    write_environment(self, top + 1);
    export_globals_read(self, function, top + 1, 0);
#endif
}

static bool is_written_in_lua(lua_State *L, int index)
{
    lua_Debug info;
    if (!lua_isfunction(L, index) || lua_iscfunction(L, index))
        return false;
    lua_pushvalue(L, index);
    lua_getinfo(L, ">S", &info);
    return info.linedefined >= 0; /* unlike LuaJIT's own */
}

/* A method call names no library, so any mention of the name in the code so far counts. */
static bool is_mentioned(const capturer *self, int name)
{
    const lp_buffer *code = self->encoder.buffer;
    return lua_type(self->L, name) == LUA_TSTRING &&
           memmem(code->start, lp_buffer_len(code), lua_tostring(self->L, name),
                  lua_rawlen(self->L, name));
}

/* Functions that the script has added to Lua's libraries, as `function string.trim` does. */
static void export_additions(capturer *self, int loaded, const char *library_name)
{
    lua_State *L = self->L;
    int library = lua_gettop(L) + 1, name = library + 1, function = library + 2;
    if (lp_get(L, loaded, library_name) == LUA_TTABLE) {
        for (lua_pushnil(L); lua_next(L, library); lua_settop(L, name)) {
            if (!is_written_in_lua(L, function) || !is_mentioned(self, name))
                continue;
            lua_pushfstring(L, "%s.%s", library_name, lua_tostring(L, name));
            int full_name = lua_gettop(L);
            if (push_entry(L, self->exported, full_name) != LUA_TNIL)
                continue;
            lua_pushboolean(L, true);
            set_entry(L, self->exported, full_name);
            if (lp_is_standard(library_name, lua_tostring(L, name)))
                continue;
            write_byte(self, LP_STEP_FIELDS);
            write_module(self, library);
            write_value(self, name, (place){0, full_name});
            write_value(self, function, (place){0, full_name});
            end_fields(self);
        }
    }
    lua_settop(L, library - 1);
}

static void fill_queued(capturer *self, int loaded)
{
    static const char *const libraries[] = {"string", "table", "math", "os", "io"};
    lua_State *L = self->L;
    int object = lua_gettop(L) + 1;
    for (size_t i = 1; i <= lua_rawlen(L, self->queue); i++) {
        lp_get_at(L, self->queue, i);
        if (lua_istable(L, object))
            fill_table(self, object);
        else
            fill_function(self, object);
        lua_settop(L, object - 1);
        if (i == lua_rawlen(L, self->queue))
            for (size_t j = 0; j < sizeof libraries / sizeof *libraries; j++)
                export_additions(self, loaded, libraries[j]);
    }
}

static void index_modules(capturer *self, int loaded)
{
    lua_State *L = self->L;
    for (lua_pushnil(L); lua_next(L, loaded); lua_pop(L, 1)) {
        if (lua_type(L, -2) != LUA_TSTRING || lua_rawequal(L, -1, self->globals))
            continue;
        lua_pushvalue(L, -2);
        set_entry(L, self->modules, lua_gettop(L) - 1);
    }
}

static void write_if_global(capturer *self, int name, int value)
{
    push_entry(self->L, self->globals, name);
    if (lua_rawequal(self->L, -1, value) && lua_type(self->L, name) == LUA_TSTRING)
        write_plain(self, name);
}

static void write_header(capturer *self, int loaded)
{
    static const char *const paths[] = {"path", "cpath"};
    lua_State *L = self->L;
    bool has_package = lp_get(L, loaded, "package") == LUA_TTABLE;
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        const char *path = has_package ? lp_get_text(L, -1, paths[i]) : NULL;
        lua_pushstring(L, path ? path : "");
        write_plain(self, -1);
        lua_pop(L, 1);
    }
    if (lp_get(L, loaded, "p3l") == LUA_TTABLE) {
        int module = lua_gettop(L), name = module + 1;
        for (lua_pushnil(L); lua_next(L, module); lua_settop(L, name))
            write_if_global(self, name, name + 1);
        lua_pushliteral(L, "p3l");
        write_if_global(self, name, module);
    }
    lua_pushliteral(L, "");
    write_plain(self, -1);
}

static int new_table(lua_State *L)
{
    lua_newtable(L);
    return lua_gettop(L);
}

static void capture(lua_State *L, int function, int anchor, bool is_process)
{
    luaL_checkstack(L, 64, NULL);
    int top = lua_gettop(L);
    capturer self = {.L = L, .root = function, .is_process = is_process};
    self.encoder = (lp_encoder){L, lp_host_of(L), lp_buffer_new(L), anchor, NULL};
    self.numbers = new_table(L);
    self.modules = new_table(L);
    self.queue = new_table(L);
    self.holders = new_table(L);
    self.keys = new_table(L);
    self.variables = new_table(L);
    self.exported = new_table(L);
    lua_pushglobaltable(L);
    self.globals = lua_gettop(L);
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    index_modules(&self, self.globals + 1);
    write_header(&self, self.globals + 1);

    lua_pushliteral(L, "it");
    write_value(&self, function, (place){0, lua_gettop(L)});
    fill_queued(&self, self.globals + 1);
    write_byte(&self, LP_STEP_END);

    lp_buffer *buffer = self.encoder.buffer;
    lp_write(L, buffer, &(lp_entry){1}, sizeof(lp_entry));
    lua_pushlstring(L, buffer->start, lp_buffer_len(buffer));
    lp_buffer_free(buffer);
    lua_replace(L, top + 1);
    lua_settop(L, top + 1);
}

void lp_capture(lua_State *L, int function, int anchor)
{
    capture(L, function, anchor, false);
}

void lp_capture_process(lua_State *L, int function, int anchor)
{
    capture(L, function, anchor, true);
}
