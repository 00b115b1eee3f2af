#include "array.h"

#include "fields.h"
#include "range.h"

#include <inttypes.h>
#include <limits.h>

/* Both types show this as their metatable. As Lua code cannot reach the real ones, metamethods
 * need not check their first argument. */
#define ARRAY_TYPE "p3l.array"
#define SHARED_TYPE "p3l.shared" /* the same, with a finalizer */

static const char *const element_names[] = {"u8", "i32", "i64", "f32", "f64", NULL};

static const char *element_name(p3l_kind element)
{
    return element_names[element - P3L_T_U8];
}

lp_array *lp_to_array(lua_State *L, const lp_host *host, int index)
{
    void *userdata = lua_touserdata(L, index);
    if (!userdata || !lua_getmetatable(L, index))
        return NULL;
    const void *metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    bool is_array = metatable == host->array_metatable || metatable == host->shared_metatable;
    return is_array ? userdata : NULL;
}

static lp_array *check_array(lua_State *L, int index)
{
    lp_array *array = lp_to_array(L, lp_host_of(L), index);
    luaL_argcheck(L, array, index, "packed array expected");
    return array;
}

static void borrow(lua_State *L, lp_array *array)
{
    p3l_ctx *ctx = array->borrower->ctx;
    array->data = ctx ? (void *)p3l_shared_data(ctx, &array->shared) : NULL;
    if (!array->data)
        luaL_error(L, "this shared array no longer exists");
    array->epoch = array->borrower->epoch;
}

static inline void *data_of(lua_State *L, lp_array *array)
{
    if (UNLIKELY(array->borrower && array->epoch != array->borrower->epoch))
        borrow(L, array);
    return array->data;
}

void *lp_array_data(lua_State *L, lp_array *array)
{
    return data_of(L, array);
}

static lp_array *push_uninitialised(lua_State *L, p3l_kind element, uint64_t len)
{
    if (len > P3L_MAX_ITEM_BYTES / lp_element_size(element))
        luaL_error(L, "a packed array is past the limit of 4 GiB");
    lp_array *array = lp_new_userdata(L, sizeof *array + len * lp_element_size(element));
    *array = (lp_array){.data = array + 1, .len = len, .element = element};
    luaL_setmetatable(L, ARRAY_TYPE);
    return array;
}

lp_array *lp_push_array(lua_State *L, p3l_kind element, const void *data, size_t len)
{
    lp_array *array = push_uninitialised(L, element, len);
    if (len)
        memcpy(array->data, data, len * lp_element_size(element));
    return array;
}

void lp_push_shared(lua_State *L, lp_host *host, const p3l_shared *shared)
{
    if (!lp_is_array_kind(shared->kind))
        luaL_error(L, "malformed shared array");
    lp_array *array = lp_new_userdata(L, sizeof *array);
    *array = (lp_array){.len = shared->len,
                        .element = P3L_ELEMENT_OF(shared->kind),
                        .read_only = true,
                        .is_shared = true,
                        .shared = *shared};
    if (host->machine) {
        array->borrower = host;
        array->epoch = host->epoch - 1;
        luaL_setmetatable(L, ARRAY_TYPE);
        return;
    }
    array->data = host->engine ? (void *)p3l_shared_retain(host->engine, shared) : NULL;
    if (!array->data)
        luaL_error(L, "this shared array no longer exists");
    host->live_shared++;
    luaL_setmetatable(L, SHARED_TYPE);
}

static int shared_gc(lua_State *L)
{
    lp_array *array = lua_touserdata(L, 1);
    lp_host *host = lp_host_of(L);
    if (host->engine)
        p3l_shared_release(host->engine, &array->shared);
    host->live_shared--;
    array->len = 0; /* another finalizer may still hold it */
    array->is_shared = false;
    return 0;
}

static inline bool store(lua_State *L, int index, p3l_kind element, void *data, size_t at)
{
    int64_t integer;
    if (element >= P3L_T_F32) {
        double number;
        if (lua_type(L, index) == LUA_TNUMBER)
            number = lua_tonumber(L, index);
        else if (lp_to_boxed_integer(L, index, &integer))
            number = (double)integer;
        else
            return false;
        if (element == P3L_T_F64)
            ((double *)data)[at] = number;
        else
            ((float *)data)[at] = (float)number;
        return true;
    }
    if (!lp_to_integer(L, index, &integer))
        return false;
    if (element == P3L_T_I64)
        ((int64_t *)data)[at] = integer;
    else if (element == P3L_T_I32 && integer >= INT32_MIN && integer <= INT32_MAX)
        ((int32_t *)data)[at] = (int32_t)integer;
    else if (element == P3L_T_U8 && integer >= 0 && integer <= UINT8_MAX)
        ((uint8_t *)data)[at] = (uint8_t)integer;
    else
        return false;
    return true;
}

/* Pushes and returns why `store` refused a value. */
static const char *misfit(lua_State *L, int index, p3l_kind element)
{
    int64_t integer;
    const char *name = element_name(element);
    if (lp_to_integer(L, index, &integer))
        return lua_pushfstring(L, "%s is out of range for %s", luaL_tolstring(L, index, NULL),
                               name);
    if (lua_type(L, index) == LUA_TNUMBER)
        return lua_pushfstring(L, "%s is not an integer that %s can hold",
                               luaL_tolstring(L, index, NULL), name);
    return lua_pushfstring(L, "number expected for %s, got %s", name, luaL_typename(L, index));
}

void lp_store_element(lua_State *L, int index, p3l_kind element, void *data, size_t at)
{
    if (UNLIKELY(!store(L, index, element, data, at)))
        luaL_error(L, "%s", misfit(L, index, element));
}

static int out_of_bounds(lua_State *L, const lp_array *array)
{
    char len[24];
    snprintf(len, sizeof len, "%zu", array->len);
    return luaL_error(L, "index %s is out of bounds for an array of length %s",
                      luaL_tolstring(L, 2, NULL), len);
}

static int array_index(lua_State *L)
{
    lp_array *array = lua_touserdata(L, 1);
    int64_t position;
    if (LIKELY(lp_to_integer(L, 2, &position))) {
        uint64_t at = (uint64_t)position - 1;
        if (UNLIKELY(at >= array->len))
            return at == array->len ? 0 : out_of_bounds(L, array); /* nil ends `ipairs` */
        lp_push_element(L, array->element, data_of(L, array), (ptrdiff_t)at);
        return 1;
    }
    if (lua_type(L, 2) != LUA_TSTRING)
        return out_of_bounds(L, array);
    lua_rawget(L, lua_upvalueindex(1));
    return 1;
}

static int array_newindex(lua_State *L)
{
    lp_array *array = lua_touserdata(L, 1);
    int64_t position;
    if (UNLIKELY(array->read_only))
        return luaL_error(L, "a shared array is read-only");
    if (UNLIKELY(!lp_to_integer(L, 2, &position) || (uint64_t)position - 1 >= array->len))
        return out_of_bounds(L, array);
    lp_store_element(L, 3, array->element, array->data, (size_t)position - 1);
    return 0;
}

static int array_len(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)((lp_array *)lua_touserdata(L, 1))->len);
    return 1;
}

static int array_eq(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    lp_array *a = lp_to_array(L, host, 1), *b = lp_to_array(L, host, 2);
    bool equal = a && b && a->element == b->element && a->len == b->len &&
                 !memcmp(data_of(L, a), data_of(L, b), a->len * lp_element_size(a->element));
    lua_pushboolean(L, equal);
    return 1;
}

static int array_tostring(lua_State *L)
{
    enum { SHOWN = 8 };
    lp_array *array = lua_touserdata(L, 1);
    char head[64];
    snprintf(head, sizeof head, "%s%s[%zu]{", array->read_only ? "shared " : "",
             element_name(array->element), array->len);
    lua_pushstring(L, head);
    for (size_t i = 0; i < array->len && i < SHOWN; i++) {
        lua_pushstring(L, i ? ", " : "");
        lp_push_element(L, array->element, data_of(L, array), (ptrdiff_t)i);
        luaL_tolstring(L, -1, NULL);
        lua_remove(L, -2);
        lua_concat(L, 3);
    }
    lua_pushstring(L, array->len > SHOWN ? ", ...}" : "}");
    lua_concat(L, 2);
    return 1;
}

static int array_slice(lua_State *L)
{
    lp_array *array = check_array(L, 1);
    int64_t first = 0, last = (int64_t)array->len;
    luaL_argcheck(L, lp_to_integer(L, 2, &first), 2, "integer expected");
    luaL_argcheck(L, lua_isnoneornil(L, 3) || lp_to_integer(L, 3, &last), 3, "integer expected");
    if (first < 1 || last > (int64_t)array->len || last < first - 1) {
        char text[160];
        snprintf(text, sizeof text,
                 "slice %" PRId64 " to %" PRId64 " is out of bounds for an array of length %zu",
                 first, last, array->len);
        return luaL_error(L, "%s", text);
    }
    size_t skipped = (size_t)first - 1, len = (size_t)last - skipped;
    if (array->is_shared) {
        p3l_shared slice = array->shared;
        slice.first += skipped;
        slice.len = len;
        lp_push_shared(L, lp_host_of(L), &slice);
    } else {
        const char *data = (char *)array->data + skipped * lp_element_size(array->element);
        lp_push_array(L, array->element, data, len)->read_only = array->read_only;
    }
    return 1;
}

static int array_bytes(lua_State *L)
{
    lp_array *array = check_array(L, 1);
    lua_pushlstring(L, data_of(L, array), array->len * lp_element_size(array->element));
    return 1;
}

static int array_type(lua_State *L)
{
    lua_pushstring(L, element_name(check_array(L, 1)->element));
    return 1;
}

static int array_totable(lua_State *L)
{
    lp_array *array = check_array(L, 1);
    luaL_argcheck(L, array->len <= INT_MAX, 1, "too long for a table");
    const void *data = data_of(L, array);
    lua_createtable(L, (int)array->len, 0);
    for (size_t i = 0; i < array->len; i++) {
        lp_push_element(L, array->element, data, (ptrdiff_t)i);
        lp_set_at(L, -2, i + 1);
    }
    return 1;
}

static int array_ptr(lua_State *L)
{
    lp_array *array = check_array(L, 1);
#if LP_LUAJIT
    void *data = data_of(L, array);
    lp_push_jit_helper(L, "pointer");
    lua_pushvalue(L, 1);
    lua_pushlightuserdata(L, data);
    lua_pushboolean(L, array->read_only);
    lua_call(L, 3, 1);
    return 1;
#else
    (void)array;
    return luaL_error(L, "ptr needs LuaJIT's FFI; index the array instead");
#endif
}

static void push_converted(lua_State *L, p3l_kind element, int vector)
{
    lp_host *host = lp_host_of(L);
    lp_array *from = lp_to_array(L, host, vector);
    const p3l_range *range = lp_to_range(L, host, vector);
    luaL_argcheck(L, from || range || lua_istable(L, vector), vector,
                  "a length, list, string, packed array or range expected");
    if (from && from->element == element) {
        lp_push_array(L, element, data_of(L, from), from->len);
        return;
    }
    uint64_t len = from ? from->len : range ? range->count : lua_rawlen(L, vector);
    lp_array *array = push_uninitialised(L, element, len);
    for (size_t i = 0; i < len; i++) {
        if (from)
            lp_push_element(L, from->element, data_of(L, from), (ptrdiff_t)i);
        else if (range)
            lp_push_integer(L, lp_range_at(range, i));
        else
            lp_get_at(L, vector, i + 1);
        if (!store(L, -1, element, array->data, i))
            luaL_error(L, "element %d: %s", (int)(i + 1), misfit(L, -1, element));
        lua_pop(L, 1);
    }
}

static p3l_kind check_element(lua_State *L, int index)
{
    const char *name = luaL_checkstring(L, index);
    for (int i = 0; element_names[i]; i++)
        if (strcmp(name, element_names[i]) == 0)
            return (p3l_kind)(P3L_T_U8 + i);
    luaL_error(L, "unknown array type '%s': use u8, i32, i64, f32 or f64", name);
    return P3L_T_U8;
}

static int array_new(lua_State *L)
{
    p3l_kind element = check_element(L, 1);
    size_t size = lp_element_size(element), len;
    int64_t count = 0;
    if (lua_type(L, 2) == LUA_TNUMBER) {
        luaL_argcheck(L, lp_to_integer(L, 2, &count) && count >= 0, 2,
                      "the length must be a whole number, not negative");
        void *data = push_uninitialised(L, element, (uint64_t)count)->data;
        memset(data, 0, (size_t)count * size);
    } else if (lua_type(L, 2) == LUA_TSTRING) {
        const char *bytes = lua_tolstring(L, 2, &len);
        if (len % size)
            return luaL_error(L, "the string's length is not a multiple of %d, the size of %s",
                              (int)size, element_name(element));
        lp_push_array(L, element, bytes, len / size);
    } else {
        push_converted(L, element, 2);
    }
    return 1;
}

static const void *define_array_type(lua_State *L, const char *name, lua_CFunction finalizer)
{
    static const luaL_Reg methods[] = {{"slice", array_slice}, {"bytes", array_bytes},
                                       {"type", array_type},   {"totable", array_totable},
                                       {"ptr", array_ptr},     {NULL, NULL}};
    static const luaL_Reg metamethods[] = {{"__newindex", array_newindex},
                                           {"__len", array_len},
                                           {"__tostring", array_tostring},
                                           {NULL, NULL}};
    lp_define_type(L, name, metamethods);
    lp_set_text(L, "__metatable", ARRAY_TYPE);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_pushcclosure(L, array_index, 1);
    lua_setfield(L, -2, "__index");
    lua_pushvalue(L, -2); /* LuaJIT compares only values that have the very same `__eq` */
    lua_setfield(L, -2, "__eq");
    if (finalizer) {
        lua_pushcfunction(L, finalizer);
        lua_setfield(L, -2, "__gc");
    }
    const void *metatable = lua_topointer(L, -1);
    lua_pop(L, 1);
    return metatable;
}

void lp_open_arrays(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    lua_pushcfunction(L, array_eq);
    host->array_metatable = define_array_type(L, ARRAY_TYPE, NULL);
    host->shared_metatable = define_array_type(L, SHARED_TYPE, shared_gc);
    lua_pop(L, 1);
    lua_pushcfunction(L, array_new);
    lua_setfield(L, -2, "array");
}
