#include "skeleton.h"

#include "closure.h"
#include "engine.h"
#include "error.h"
#include "fields.h"
#include "value.h"

#include <stdlib.h>

#define SKELETON_TYPE "p3l.skeleton"
#define HANDLES_KEY "p3l.handles" /* p3l_skeleton -> its userdata, weakly */

/* In the order of p3l_pattern and p3l_border. */
static const char *const patterns[] = {"seq",     "pipe", "farm",    "fuse",      "filter",
                                       "flatmap", "scan", "reduce",  "mapvector", "reducevector",
                                       "loop",    "fddc", "stencil", NULL};
static const char *const borders[] = {"keep", "clamp", "wrap", "zero", NULL};
static const char *const schedules[] = {"dynamic", "static", NULL};

p3l_skeleton *lp_check_skeleton(lua_State *L, int index)
{
    p3l_skeleton *skeleton = *(p3l_skeleton **)luaL_checkudata(L, index, SKELETON_TYPE);
    luaL_argcheck(L, skeleton, index, "the skeleton has been collected");
    return skeleton;
}

/* Takes over one reference. */
static void push_handle(lua_State *L, p3l_skeleton *skeleton, int anchor)
{
    *(p3l_skeleton **)lp_new_anchored(L, sizeof(p3l_skeleton *)) = skeleton;
    luaL_setmetatable(L, SKELETON_TYPE);
    lua_pushvalue(L, anchor);
    lp_set_anchor(L, -2);
}

/* Takes over one reference, or raises `error` if there is no skeleton. */
static int adopt(lua_State *L, p3l_skeleton *skeleton, p3l_error *error, int anchor)
{
    if (!skeleton)
        return lp_raise(L, error);
    lp_registry_table(L, HANDLES_KEY, "v");
    lua_rawgetp(L, -1, skeleton);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        push_handle(L, skeleton, anchor);
        lua_pushvalue(L, -1);
        lua_rawsetp(L, -3, skeleton);
    } else {
        p3l_skeleton_free(skeleton);
    }
    lua_remove(L, -2);
    return 1;
}

static int push_anchor_for(lua_State *L, int index)
{
    lua_createtable(L, 1, 0);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, 1);
    return lua_gettop(L);
}

void lp_push_part(lua_State *L, const p3l_skeleton *part, int whole)
{
    adopt(L, p3l_skeleton_retain((p3l_skeleton *)part), NULL, push_anchor_for(L, whole));
    lua_remove(L, -2);
}

void lp_push_packed_skeleton(lua_State *L, int index)
{
    size_t len;
    char *bytes = p3l_skeleton_pack(lp_check_skeleton(L, index), &len);
    lua_pushlstring(L, bytes, len);
    free(bytes);
}

void lp_unpack_skeleton(lua_State *L)
{
    p3l_error *error = NULL;
    p3l_skeleton *skeleton = p3l_skeleton_unpack(lua_tostring(L, -1), lua_rawlen(L, -1), &error);
    lua_pop(L, 1);
    lua_newtable(L);
    adopt(L, skeleton, error, lua_gettop(L));
    lua_remove(L, -2);
}

static int skeleton_gc(lua_State *L)
{
    p3l_skeleton **handle = luaL_checkudata(L, 1, SKELETON_TYPE);
    if (*handle)
        p3l_skeleton_free(*handle);
    *handle = NULL;
    return 0;
}

static int skeleton_tostring(lua_State *L)
{
    char *expression = p3l_expression(lp_check_skeleton(L, 1));
    lua_pushstring(L, expression);
    free(expression);
    return 1;
}

static int skeleton_eq(lua_State *L)
{
    p3l_skeleton **a = luaL_testudata(L, 1, SKELETON_TYPE);
    p3l_skeleton **b = luaL_testudata(L, 2, SKELETON_TYPE);
    lua_pushboolean(L, a && b && *a == *b);
    return 1;
}

/* Pushes the buffer that the result points into. Nil gives P3L_T_NONE. */
static p3l_value encode_constant(lua_State *L, int index, const char *name, int anchor)
{
    p3l_value value = {0};
    if (lua_isnil(L, index))
        return value;
    lp_encoder encoder = {L, lp_host_of(L), lp_buffer_new(L), anchor, NULL};
    if (!lp_encode(&encoder, index, name, &value))
        lp_fail(L, encoder.refusal, lua_tostring(L, -1));
    return value;
}

static int core_seq(lua_State *L)
{
    enum { KERNEL = 1, PARAMS, ANCHOR };
    lua_settop(L, PARAMS);
    lua_newtable(L);
    p3l_value value = encode_constant(L, PARAMS, "params", ANCHOR);
    const p3l_value *params = value.kind == P3L_T_NONE ? NULL : &value;
    p3l_error *error = NULL;
    p3l_skeleton *skeleton;
    if (lua_isfunction(L, KERNEL)) {
        const char *label = lp_push_label(L, KERNEL);
        lp_capture(L, KERNEL, ANCHOR);
        skeleton = p3l_seq_foreign(label, lua_tostring(L, -1), lua_rawlen(L, -1), params, &error);
    } else {
        const char *name = luaL_checkstring(L, KERNEL);
        const lp_host *host = lp_host_of(L);
        skeleton = host->machine && host->port ? p3l_port_seq(host->port, name, params, &error)
                                               : p3l_seq(lp_engine_of(L), name, params, &error);
    }
    return adopt(L, skeleton, error, ANCHOR);
}

/* compose(shape), once the library has checked it and made every part a skeleton. */
static int core_compose(lua_State *L)
{
    enum { SHAPE = 1, ANCHOR, PARTS, INIT, GRID };
    lua_settop(L, SHAPE);
    lua_newtable(L);
    lua_getfield(L, SHAPE, "parts");
    lua_getfield(L, SHAPE, "init");
    lua_getfield(L, SHAPE, "shape");
    p3l_shape shape = {
        .pattern = (p3l_pattern)lp_get_choice(L, SHAPE, "pattern", patterns),
        .count = lua_rawlen(L, PARTS),
        .workers = lp_get_integer(L, SHAPE, "workers"),
        .batch = lp_get_integer(L, SHAPE, "batch"),
        .unordered = lp_get(L, SHAPE, "ordered") == LUA_TBOOLEAN && !lua_toboolean(L, -1),
        .static_schedule = lp_get_choice(L, SHAPE, "schedule", schedules) == 1,
        .fresh = lp_get_flag(L, SHAPE, "fresh"),
        .degree = lp_get_integer(L, SHAPE, "degree"),
        .radius = lp_get_integer(L, SHAPE, "radius"),
        .border = (p3l_border)lp_get_choice(L, SHAPE, "border", borders),
    };
    for (int axis = 0; axis < 3 && lua_istable(L, GRID); axis++) {
        lua_rawgeti(L, GRID, axis + 1);
        shape.grid[axis] = (uint64_t)lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    p3l_skeleton **parts = (p3l_skeleton **)lp_new_userdata(L, shape.count * sizeof *parts);
    for (size_t i = 0; i < shape.count; i++) {
        lp_get_at(L, PARTS, i + 1);
        parts[i] = lp_check_skeleton(L, -1);
        lp_append(L, ANCHOR);
    }
    shape.parts = parts;
    shape.init = encode_constant(L, INIT, "init", ANCHOR);
    p3l_error *error = NULL;
    p3l_skeleton *skeleton = p3l_compose(&shape, &error);
    return adopt(L, skeleton, error, ANCHOR);
}

static void set_unless_zero(lua_State *L, const char *name, uint64_t integer)
{
    if (integer)
        lp_set_integer(L, name, integer);
}

static int core_shape(lua_State *L)
{
    const p3l_skeleton *skeleton = lp_check_skeleton(L, 1);
    const p3l_shape *shape = p3l_shape_of(skeleton);
    lua_newtable(L);
    lp_set_text(L, "pattern", patterns[shape->pattern]);
    lua_createtable(L, (int)shape->count, 0);
    for (size_t i = 0; i < shape->count; i++) {
        lp_push_part(L, shape->parts[i], 1);
        lp_set_at(L, -2, i + 1);
    }
    lua_setfield(L, -2, "parts");
    set_unless_zero(L, "workers", shape->workers);
    set_unless_zero(L, "batch", shape->batch);
    set_unless_zero(L, "degree", shape->degree);
    lp_push_value(L, lp_host_of(L), &shape->init);
    lua_setfield(L, -2, "init");
    if (shape->pattern == P3L_S_SEQ) {
        lp_set_text(L, "name", p3l_skeleton_name(skeleton));
        lp_set_text(L, "form", p3l_skeleton_form(skeleton));
        lua_pushvalue(L, 1);
        lua_setfield(L, -2, "skeleton");
    } else if (shape->pattern == P3L_S_FARM) {
        lp_set_flag(L, "ordered", !shape->unordered);
        lp_set_text(L, "schedule", schedules[shape->static_schedule]);
        lp_set_flag(L, "fresh", shape->fresh);
    } else if (shape->pattern == P3L_S_STENCIL) {
        lp_set_integer(L, "radius", shape->radius);
        lp_set_text(L, "border", borders[shape->border]);
        lua_newtable(L);
        for (int axis = 0; axis < 3 && shape->grid[axis]; axis++) {
            lp_push_integer(L, (int64_t)shape->grid[axis]);
            lua_rawseti(L, -2, axis + 1);
        }
        lua_setfield(L, -2, "shape");
    }
    return 1;
}

/* An equal skeleton that is another userdata, and so can carry a note of its own. */
static int core_alias(lua_State *L)
{
    p3l_skeleton *skeleton = lp_check_skeleton(L, 1);
    push_handle(L, p3l_skeleton_retain(skeleton), push_anchor_for(L, 1));
    return 1;
}

static int core_is_skeleton(lua_State *L)
{
    lua_pushboolean(L, luaL_testudata(L, 1, SKELETON_TYPE) != NULL);
    return 1;
}

static int core_is_one_to_one(lua_State *L)
{
    lua_pushboolean(L, p3l_is_one_to_one(lp_check_skeleton(L, 1)));
    return 1;
}

void lp_open_skeletons(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", skeleton_gc},
                                           {"__tostring", skeleton_tostring},
                                           {"__eq", skeleton_eq},
                                           {NULL, NULL}};
    static const luaL_Reg functions[] = {{"seq", core_seq},
                                         {"compose", core_compose},
                                         {"shape", core_shape},
                                         {"alias", core_alias},
                                         {"is_skeleton", core_is_skeleton},
                                         {"is_one_to_one", core_is_one_to_one},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    lp_define_type(L, SKELETON_TYPE, metamethods);
    lua_setfield(L, -2, "Skeleton");
}
