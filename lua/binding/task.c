/* p3l.maptask inside a kernel. */
#include "machine.h"

#include "array.h"
#include "closure.h"
#include "error.h"
#include "range.h"
#include "value.h"

enum { TASK = 1, INPUTS, SLOTS }; /* stack indices */

void lp_drop_task_error(lua_State *L, lp_call *call)
{
    luaL_unref(L, LUA_REGISTRYINDEX, call->task_error);
    call->task_error = LUA_NOREF;
}

/* The task's number among the objects that came with the kernel, or 0. */
static lp_entry find_entry(lua_State *L)
{
    lua_rawgeti(L, SLOTS, LP_SLOT_OBJECTS);
    lp_entry entry = (lp_entry)lua_rawlen(L, -1);
    for (; entry > 0; entry--) {
        lp_get_at(L, -1, entry);
        bool found = lua_rawequal(L, -1, TASK);
        lua_pop(L, 1);
        if (found)
            break;
    }
    lua_pop(L, 1);
    return entry;
}

/*
 * A task that came with the kernel is named by the kernel's own code with another entry, so nothing
 * is serialised, and recursion of any shape meets the same few codes again.
 */
static void push_code(lua_State *L)
{
    lua_rawgeti(L, SLOTS, LP_SLOT_TASKS);
    int known = lua_gettop(L);
    lua_pushvalue(L, TASK);
    lua_rawget(L, known);
    if (LIKELY(!lua_isnil(L, -1)))
        return;
    lp_entry entry = find_entry(L);
    if (!entry) {
        lp_capture(L, TASK, 0);
        return;
    }
    size_t len;
    lua_rawgeti(L, SLOTS, LP_SLOT_CODE);
    const char *code = lua_tolstring(L, -1, &len);
    lp_push_code_for(L, code, len, entry);
    lua_pushvalue(L, TASK);
    lua_pushvalue(L, -2);
    lua_rawset(L, known);
}

static void check_arguments(lua_State *L, const lp_host *host)
{
    lua_settop(L, INPUTS);
    if (!lua_isfunction(L, TASK))
        lp_fail(L, "usage", "inside a kernel, the task of maptask must be a Lua function");
    if (!lua_istable(L, INPUTS) && (lp_to_array(L, host, INPUTS) || lp_to_range(L, host, INPUTS))) {
        lua_getfield(L, INPUTS, "totable");
        lua_insert(L, INPUTS);
        lua_call(L, 1, 1);
    }
    if (!lua_istable(L, INPUTS) || !lp_is_list(L, INPUTS))
        lp_fail(L, "usage",
                lua_pushfstring(L, "the inputs of maptask must be a list, not %s",
                                lp_push_preview(L, INPUTS)));
}

/* The failure stays with ctx, to go up unchanged unless the kernel turns out to catch this. */
static int raise_task_error(lua_State *L, lp_call *call)
{
    const p3l_error *failure = p3l_failure(call->ctx);
    lp_push_error(L, failure ? failure : &(p3l_error){.kind = "interrupt", .message = "cancelled"});
    lua_pushvalue(L, -1);
    call->task_error = luaL_ref(L, LUA_REGISTRYINDEX);
    if (!failure || strcmp(failure->kind, "interrupt") == 0)
        lp_interrupt(call->kernel->machine);
    return lua_error(L);
}

int lp_maptask(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    lp_call *call = lp_current_call(L, host->machine);
    check_arguments(L, host);
    if (call->kernel->slots == LUA_NOREF)
        return lp_fail(L, "usage", "maptask cannot be called while a worker loads a module");
    lp_forgive(L, call);
    lua_rawgeti(L, LUA_REGISTRYINDEX, call->kernel->slots);
    push_code(L);
    size_t code_len;
    const char *code = lua_tolstring(L, -1, &code_len);

    lp_encoder encoder = {L, host, lp_scratch(host), 0, NULL};
    p3l_items inputs;
    if (!lp_encode_list(&encoder, INPUTS, "inputs", &inputs))
        return lp_fail(L, encoder.refusal, lua_tostring(L, -1));
    p3l_value few[8];
    p3l_value *outputs = inputs.count <= sizeof few / sizeof *few
                             ? few
                             : lp_new_userdata(L, inputs.count * sizeof *outputs);
    lp_switch_thread(host->machine, NULL);
    int status = p3l_maptask_foreign(call->ctx, code, code_len, inputs.data, outputs, inputs.count);
    lp_switch_thread(host->machine, L);
    if (status != P3L_OK)
        return raise_task_error(L, call);

    lua_createtable(L, (int)inputs.count, 0);
    for (size_t i = 0; i < inputs.count; i++) {
        lp_push_value(L, host, &outputs[i]);
        lp_set_at(L, -2, i + 1);
    }
    return 1;
}
