/* Nothing here allocates Lua memory until a value is refused, so no finalizer runs meanwhile. */
#include "array.h"
#include "fields.h"
#include "range.h"
#include "value.h"
#include "writer.h"

#include <ctype.h>
#include <msgpuck.h>

enum { HEADER_BYTES = 9, PATH_STEPS_SHOWN = 16, KEY_BYTES_SHOWN = 40 };

/* The tables being written, innermost first. The key being written is on the Lua stack. */
typedef struct nesting {
    const struct nesting *outer;
    const void *table;
    int depth;
    size_t position; /* in a list; 0 in a map */
    int key;
} nesting;

typedef struct packer {
    lp_encoder *encoder;
    lua_State *L;
    lp_buffer *buffer;
    const char *name;
    size_t start;
} packer;

static bool is_identifier(const char *text, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!isalnum((unsigned char)text[i]) && text[i] != '_')
            return false;
    return len > 0 && !isdigit((unsigned char)text[0]);
}

void lp_push_path_step(lua_State *L, int index)
{
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        size_t len;
        const char *key = lua_tolstring(L, index, &len);
        bool plain = is_identifier(key, len), cut = len > KEY_BYTES_SHOWN;
        lua_pushstring(L, plain ? "." : "[\"");
        lua_pushlstring(L, key, cut && !plain ? KEY_BYTES_SHOWN : len);
        lua_pushstring(L, plain ? "" : cut ? "...\"]" : "\"]");
        lua_concat(L, 3);
    } else if (type == LUA_TNUMBER || type == LUA_TBOOLEAN) {
        lua_pushfstring(L, "[%s]", luaL_tolstring(L, index, NULL));
        lua_remove(L, -2);
    } else {
        lua_pushfstring(L, "[<%s key>]", luaL_typename(L, index));
    }
}

const char *lp_push_description(lua_State *L, int index)
{
    static const char *const known[][2] = {{LUA_FILEHANDLE, "a file"},
                                           {"p3l.skeleton", "a skeleton"},
                                           {"p3l.reader", "a reader"},
                                           {"p3l.stream", "a reader"}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (luaL_testudata(L, index, known[i][0]))
            return lua_pushfstring(L, "%s", known[i][1]);
    if (lua_isnoneornil(L, index))
        return lua_pushfstring(L, "nil");
    if (lua_isthread(L, index))
        return lua_pushfstring(L, "a coroutine");
    return lua_pushfstring(L, "a %s", luaL_typename(L, index));
}

static void push_path(lua_State *L, const char *name, const nesting *at)
{
    if (!at) {
        lua_pushstring(L, name);
        return;
    }
    push_path(L, name, at->outer);
    if (at->depth > PATH_STEPS_SHOWN)
        lua_pushstring(L, at->depth == PATH_STEPS_SHOWN + 1 ? "..." : "");
    else if (at->position)
        lua_pushfstring(L, "[%d]", (int)at->position);
    else
        lp_push_path_step(L, at->key);
    lua_concat(L, 2);
}

static bool refuse(packer *self, const nesting *at, const char *kind, const char *reason)
{
    luaL_checkstack(self->L, 8, NULL);
    push_path(self->L, self->name, at);
    lua_pushfstring(self->L, " cannot travel: it %s", reason);
    lua_concat(self->L, 2);
    self->encoder->refusal = kind;
    return false;
}

static bool refuse_size(packer *self)
{
    return refuse(self, NULL, "limit", "is past the limit of 4 GiB for an item");
}

size_t lp_payload_size(const p3l_value *value)
{
    if (lp_is_array_kind(value->kind))
        return value->len * lp_element_size(P3L_ELEMENT_OF(value->kind));
    if (value->kind == P3L_T_RANGE)
        return sizeof(p3l_range);
    if (value->kind == P3L_T_SHARED)
        return sizeof(p3l_shared);
    return value->kind == P3L_T_BYTES || value->kind == P3L_T_TABLE ? value->len : 0;
}

static bool encode_userdata(packer *self, int index, const nesting *at, p3l_value *value)
{
    lua_State *L = self->L;
    const lp_array *array = lp_to_array(L, self->encoder->host, index);
    if (array && !array->is_shared) {
        *value = (p3l_value){{.data = array->data}, P3L_ARRAY_OF(array->element), array->len};
        return true;
    }
    if (array) {
        *value = (p3l_value){{.data = &array->shared}, P3L_T_SHARED, 1};
        if (self->encoder->anchor) {
            lua_pushvalue(L, index);
            lp_append(L, self->encoder->anchor);
        }
        return true;
    }
    const p3l_range *range = lp_to_range(L, self->encoder->host, index);
    if (range) {
        *value = (p3l_value){{.data = range}, P3L_T_RANGE, 1};
        return range->count != P3L_ENDLESS || refuse(self, at, "type", "is an endless range");
    }
    const lp_writer *writer = luaL_testudata(L, index, LP_WRITER_TYPE);
    if (writer) {
        *value = (p3l_value){{.data = writer->packed}, P3L_T_TABLE, sizeof writer->packed};
        return true;
    }
    *value = (p3l_value){.kind = P3L_T_I64};
    return lp_to_boxed_integer(L, index, &value->as.i64) ||
           refuse(self, at, "type", lua_pushfstring(L, "is %s", lp_push_description(L, index)));
}

/* Anything but a table. */
static inline bool encode_leaf(packer *self, int index, int type, const nesting *at,
                               p3l_value *value)
{
    if (type == LUA_TNUMBER) {
        lp_to_number(self->L, index, value);
    } else if (type == LUA_TSTRING) {
        size_t len;
        const char *text = lua_tolstring(self->L, index, &len);
        if (len > P3L_MAX_ITEM_BYTES)
            return refuse_size(self);
        *value = (p3l_value){{.data = text}, P3L_T_BYTES, len};
    } else if (type == LUA_TBOOLEAN) {
        *value = (p3l_value){.as.boolean = lua_toboolean(self->L, index), .kind = P3L_T_BOOLEAN};
    } else {
        return encode_userdata(self, index, at, value);
    }
    return true;
}

static inline bool fits(const packer *self, size_t more)
{
    return lp_buffer_len(self->buffer) - self->start + more + HEADER_BYTES < P3L_MAX_ITEM_BYTES;
}

static inline bool pack_leaf(packer *self, const p3l_value *value)
{
    size_t size = value->kind < P3L_T_BYTES    ? 0
                  : value->kind == P3L_T_BYTES ? value->len
                                               : lp_payload_size(value);
    if (size && !fits(self, size))
        return refuse_size(self);
    char *to = lp_reserve(self->L, self->buffer, HEADER_BYTES + size);
    if (value->kind == P3L_T_I64) {
        int64_t integer = value->as.i64;
        to = integer < 0 ? mp_encode_int(to, integer) : mp_encode_uint(to, (uint64_t)integer);
    } else if (value->kind == P3L_T_F64) {
        to = mp_encode_double(to, value->as.f64);
    } else if (value->kind == P3L_T_BYTES) {
        to = mp_encode_str(to, value->as.data, (uint32_t)size);
    } else if (value->kind == P3L_T_BOOLEAN) {
        to = mp_encode_bool(to, value->as.boolean);
    } else if (value->kind == P3L_T_TABLE) {
        to = mempcpy(to, value->as.data, size);
    } else {
        to = mp_encode_binl(to, (uint32_t)size + 1);
        *to++ = (char)value->kind;
        to = mempcpy(to, value->as.data, size);
    }
    self->buffer->next = to;
    return true;
}

static bool pack_table(packer *self, int index, const nesting *outer);

static inline bool pack(packer *self, int index, const nesting *at)
{
    int type = lua_type(self->L, index);
    if (type == LUA_TTABLE)
        return pack_table(self, index, at);
    p3l_value value = {0};
    return encode_leaf(self, index, type, at, &value) && pack_leaf(self, &value);
}

bool lp_is_list(lua_State *L, int index)
{
    size_t len = lua_rawlen(L, index), count = 0;
    int64_t key;
    for (lua_pushnil(L); lua_next(L, index); count++) {
        lua_pop(L, 1);
        if (!lp_to_integer(L, -1, &key) || (uint64_t)key - 1 >= len) {
            lua_pop(L, 1);
            return false;
        }
    }
    return count == len;
}

static bool pack_list(packer *self, int index, size_t len, nesting *at)
{
    lua_State *L = self->L;
    self->buffer->next = mp_encode_array(lp_reserve(L, self->buffer, HEADER_BYTES), (uint32_t)len);
    for (at->position = 1; at->position <= len; at->position++) {
        lp_get_at(L, index, at->position);
        if (!pack(self, at->key, at))
            return false;
        lua_pop(L, 1);
    }
    return true;
}

/* Most maps are small, so this leaves one byte for the header and moves the rest if it must. */
static bool pack_map(packer *self, int index, const nesting *at)
{
    lua_State *L = self->L;
    lp_buffer *buffer = self->buffer;
    size_t header = lp_buffer_len(buffer);
    uint32_t count = 0;
    buffer->next = lp_reserve(L, buffer, 1) + 1;
    for (lua_pushnil(L); lua_next(L, index); count++) {
        if (!pack(self, at->key, at) || !pack(self, at->key + 1, at))
            return false;
        lua_pop(L, 1);
    }
    size_t extra = mp_sizeof_map(count) - 1;
    if (extra) {
        lp_reserve(L, buffer, extra);
        char *pairs = buffer->start + header + 1;
        memmove(pairs + extra, pairs, (size_t)(buffer->next - pairs));
        buffer->next += extra;
    }
    if (count)
        mp_encode_map(buffer->start + header, count);
    else
        mp_encode_array(buffer->start + header, 0);
    return true;
}

static bool pack_table(packer *self, int index, const nesting *outer)
{
    lua_State *L = self->L;
    nesting at = {outer, lua_topointer(L, index), outer ? outer->depth + 1 : 1, 0,
                  lua_gettop(L) + 1};
    luaL_checkstack(L, 8, NULL);
    if (lua_getmetatable(L, index))
        return refuse(self, outer, "type", "has a metatable");
    for (const nesting *around = outer; around; around = around->outer)
        if (around->table == at.table)
            return refuse(self, outer, "type", "closes a cycle");
    if (at.depth > LP_MAX_DEPTH)
        return refuse(self, outer, "limit",
                      lua_pushfstring(L, "is nested past the depth limit of %d", LP_MAX_DEPTH));
    size_t len = lua_rawlen(L, index);
    bool packed = len > 0 && lp_is_list(L, index) ? pack_list(self, index, len, &at)
                                                  : pack_map(self, index, &at);
    return packed && (fits(self, 0) || refuse_size(self));
}

static packer packer_for(lp_encoder *encoder, const char *name)
{
    return (packer){encoder, encoder->L, encoder->buffer, name, lp_buffer_len(encoder->buffer)};
}

/* Drops what a refusal left on the stack between `top` and its message. */
static bool keep_message(lua_State *L, int top)
{
    lua_insert(L, top + 1);
    lua_settop(L, top + 1);
    return false;
}

static bool encode(packer *self, int index, const nesting *at, p3l_value *value)
{
    int type = lua_type(self->L, index);
    if (type != LUA_TTABLE && !encode_leaf(self, index, type, at, value))
        return false;
    /* A writer goes in the buffer too, where settle_tables expects every table to be. */
    if (type != LUA_TTABLE && value->kind != P3L_T_TABLE)
        return true;
    self->start = lp_buffer_len(self->buffer);
    if (!(type == LUA_TTABLE ? pack_table(self, index, at) : pack_leaf(self, value)))
        return false;
    size_t len = lp_buffer_len(self->buffer) - self->start;
    *value = (p3l_value){{.data = self->buffer->start + self->start}, P3L_T_TABLE, len};
    return true;
}

bool lp_encode_other(lp_encoder *encoder, int index, const char *name, p3l_value *value)
{
    packer self = packer_for(encoder, name);
    int top = lua_gettop(self.L);
    return encode(&self, index < 0 ? top + 1 + index : index, NULL, value) ||
           keep_message(self.L, top);
}

bool lp_pack(lp_encoder *encoder, int index, const char *name)
{
    packer self = packer_for(encoder, name);
    int top = lua_gettop(self.L);
    return pack(&self, lua_absindex(self.L, index), NULL) || keep_message(self.L, top);
}

/* Moves the tables out of the buffer, where they lie in order, into a userdata. */
static void settle_tables(lua_State *L, lp_buffer *buffer, p3l_value *values, size_t count)
{
    /* Allocating can run a finalizer that uses the scratch buffer, so take its memory first. */
    lp_buffer tables = *buffer;
    *buffer = (lp_buffer){0};
    char *next = lp_new_userdata(L, lp_buffer_len(&tables));
    memcpy(next, tables.start, lp_buffer_len(&tables));
    lp_buffer_free(buffer);
    *buffer = tables;
    for (size_t i = 0; i < count; i++) {
        if (values[i].kind == P3L_T_TABLE) {
            values[i].as.data = next;
            next += values[i].len;
        }
    }
}

bool lp_encode_list(lp_encoder *encoder, int index, const char *name, p3l_items *items)
{
    lua_State *L = encoder->L;
    size_t len = lua_rawlen(L, index), count = 0;
    p3l_value *values = lp_new_userdata(L, len * sizeof *values);
    int top = lua_gettop(L);
    encoder->buffer->next = encoder->buffer->start;
    packer self = packer_for(encoder, name);
    for (; count < len; count++) {
        lp_get_at(L, index, count + 1);
        if (!encode(&self, top + 1, &(nesting){.position = count + 1}, &values[count]))
            break;
        lua_pop(L, 1);
    }
    if (count < len)
        keep_message(L, top);
    if (lp_buffer_len(encoder->buffer) > 0)
        settle_tables(L, encoder->buffer, values, count);
    else
        lua_pushnil(L);
    lua_insert(L, top);
    *items = (p3l_items){p3l_type_of(P3L_T_VALUE), values, count};
    return count == len;
}
