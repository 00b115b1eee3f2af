/* How a Lua function is called on a slice, for each place that it can have in a skeleton. */
#include "machine.h"

#include "array.h"
#include "error.h"
#include "value.h"

enum { CALL = 1, FUNCTION, PARAMS, FIRST_FREE }; /* stack indices */

typedef struct slice {
    lua_State *L;
    lp_host *host;
    lp_call *call;
    p3l_ctx *ctx;
    bool has_params;
} slice;

static slice slice_of(lua_State *L)
{
    lp_call *call = lua_touserdata(L, CALL);
    return (slice){L, call->kernel->machine->host, call, call->ctx, !lua_isnil(L, PARAMS)};
}

/* Leaves the slice after its item has been failed. */
static void give_up(const slice *self)
{
    self->call->ctx_has_failed = true;
    lua_error(self->L);
}

/* The careful loop of abi.h: false if the slice must be left before item `at`. */
static inline bool begin_item(p3l_ctx *ctx, size_t at)
{
    __atomic_store_n(&ctx->item, at, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return LIKELY(!__atomic_load_n(ctx->attention, __ATOMIC_RELAXED));
}

/* Passes params only if there are some, since a C function may mind a trailing nil. */
static inline void call_with_params(const slice *self, int arguments, int results)
{
    if (self->has_params)
        lua_pushvalue(self->L, PARAMS);
    lua_call(self->L, arguments + self->has_params, results);
    lp_forgive(self->L, self->call);
}

/* A message after the nil, as in `return nil, "why"`, lies at the next index. */
static void refuse_nil(lua_State *L, int index, const char *what)
{
    bool explained = index < lua_gettop(L) && lua_type(L, index + 1) == LUA_TSTRING;
    lp_fail(L, "kernel",
            lua_pushfstring(L, "the kernel returned nil%s%s%s", what, explained ? ": " : "",
                            explained ? lua_tostring(L, index + 1) : ""));
}

/* Moves what the value points to into the engine's memory. */
static void settle(const slice *self, p3l_value value, p3l_value *out)
{
    if (value.kind >= P3L_T_BYTES) {
        size_t size = lp_payload_size(&value);
        void *memory = p3l_alloc(self->ctx, size);
        if (memory)
            value.as.data = memcpy(memory, value.as.data, size);
        else
            give_up(self);
    }
    *out = value;
}

static void store_other(const slice *self, int index, p3l_value *out)
{
    lua_State *L = self->L;
    if (lua_isnil(L, index))
        refuse_nil(L, index, "");
    lp_encoder encoder = {L, self->host, lp_scratch(self->host), 0, NULL};
    p3l_value value;
    if (!lp_encode_other(&encoder, index, "result", &value))
        lp_fail(L, encoder.refusal, lua_tostring(L, -1));
    settle(self, value, out);
}

static inline void store(const slice *self, int index, p3l_value *out)
{
    if (UNLIKELY(!lp_to_number(self->L, index, out)))
        store_other(self, index, out);
}

static inline void run_map(const slice *self, p3l_role role)
{
    lua_State *L = self->L;
    lp_call *call = self->call;
    const p3l_value *in = call->in;
    for (size_t i = 0; i < call->count && begin_item(self->ctx, i); call->done = ++i) {
        lua_pushvalue(L, FUNCTION);
        lp_push_value(L, self->host, &in[i]);
        if (role == P3L_AS_SPLIT && p3l_degree(self->ctx))
            lua_pushinteger(L, (lua_Integer)p3l_degree(self->ctx));
        else if (role == P3L_AS_SPLIT)
            lua_pushnil(L);
        call_with_params(self, role == P3L_AS_SPLIT ? 2 : 1, 2);
        if (role == P3L_AS_PREDICATE)
            ((bool *)call->out)[i] = lua_toboolean(L, FIRST_FREE);
        else
            store(self, FIRST_FREE, (p3l_value *)call->out + i);
        lua_settop(L, PARAMS);
    }
}

/* Finished subtrees wait on the Lua stack, so only the root is ever encoded. */
static void run_operator(const slice *self)
{
    lua_State *L = self->L;
    lp_call *call = self->call;
    const p3l_value *in = call->in;
    luaL_checkstack(L, 64 + LUA_MINSTACK, NULL);
    for (size_t i = 0; i < call->count; i++) {
        __atomic_store_n(&self->ctx->item, i, __ATOMIC_RELEASE);
        lp_push_value(L, self->host, &in[i]);
        for (size_t carry = i; carry % 2; carry /= 2) {
            lua_pushvalue(L, FUNCTION);
            lua_insert(L, -3);
            call_with_params(self, 2, 1);
            if (UNLIKELY(lua_isnil(L, -1)))
                refuse_nil(L, lua_gettop(L), "");
        }
    }
    store(self, FIRST_FREE, call->out);
    call->done = call->count;
}

/* The state lives in the upvalue, where it outlasts an error. */
static int scan_items(lua_State *L)
{
    enum { NEXT_STATE = FIRST_FREE, RESULT };
    slice self = slice_of(L);
    lp_call *call = self.call;
    for (size_t i = call->done; i < call->count; call->done = ++i) {
        __atomic_store_n(&self.ctx->item, i, __ATOMIC_RELEASE);
        lua_pushvalue(L, FUNCTION);
        lua_pushvalue(L, lua_upvalueindex(1));
        lp_push_value(L, self.host, (const p3l_value *)call->in + i);
        call_with_params(&self, 2, 2);
        if (UNLIKELY(lua_isnil(L, NEXT_STATE)))
            refuse_nil(L, NEXT_STATE, " as the state of a scan");
        if (UNLIKELY(lua_isnil(L, RESULT)))
            refuse_nil(L, RESULT, " as its result: a scan's kernel returns state, result");
        store(&self, RESULT, (p3l_value *)call->out + i);
        lua_copy(L, NEXT_STATE, lua_upvalueindex(1));
        lua_settop(L, PARAMS);
    }
    return 0;
}

/*
 * Scans up to `end`, and stores the state back even after a failure, which is then reported.
 * Returns why the state cannot travel, having reported nothing, or else NULL.
 */
static const char *scan_until(const slice *self, size_t end, bool *failed)
{
    enum { HANDLER = FIRST_FREE, LOOP };
    lua_State *L = self->L;
    lua_settop(L, PARAMS);
    lua_pushcfunction(L, lp_trace_error);
    lp_push_value(L, self->host, self->ctx->carry);
    lua_pushcclosure(L, scan_items, 1);
    lua_pushvalue(L, LOOP);
    for (int argument = CALL; argument <= PARAMS; argument++)
        lua_pushvalue(L, argument);
    size_t first = self->call->done;
    self->call->count = end;
    *failed = lua_pcall(L, PARAMS, 1, HANDLER) != LUA_OK;

    lua_getupvalue(L, LOOP, 1);
    lp_encoder encoder = {L, self->host, lp_scratch(self->host), 0, NULL};
    p3l_value state;
    if (lp_encode(&encoder, -1, "state", &state)) {
        settle(self, state, self->ctx->carry);
    } else if (self->call->done > first) {
        self->call->done = first;
        return lua_tostring(L, -1);
    }
    lua_settop(L, LOOP + 1);
    if (*failed)
        lp_report_error(L, self->call);
    return NULL;
}

static void run_scan(const slice *self)
{
    lp_call *call = self->call;
    size_t count = call->count;
    bool failed;
    const char *refusal = scan_until(self, count, &failed);
    /* Go over the slice again, to blame the same item wherever slices are cut. */
    if (refusal && count > 1) {
        self->ctx->random_item = SIZE_MAX;
        do
            refusal = scan_until(self, call->done + 1, &failed);
        while (!refusal && !failed && call->done < count);
    }
    if (refusal)
        lp_fail(self->L, "type", refusal);
    if (failed)
        give_up(self);
}

/* near(di, ...), in the stencil that is running. */
static int read_neighbour(lua_State *L)
{
    const lp_call *call = lp_current_call(L, lua_touserdata(L, lua_upvalueindex(1)));
    if (UNLIKELY(call->kernel->role != P3L_AS_STENCIL || !call->out))
        return luaL_error(L, "near works only inside its stencil");
    const p3l_cell *cell = call->in;
    int count = lua_gettop(L);
    if (UNLIKELY(count != cell->axes && count != 0))
        return luaL_error(L, "near takes one offset for each of the grid's %d axes, not %d",
                          cell->axes, count);
    ptrdiff_t at = (ptrdiff_t)call->done;
    for (int i = 0; i < count; i++) {
        int64_t offset;
        if (UNLIKELY(!lp_to_integer(L, i + 1, &offset) || offset > cell->radius ||
                     offset < -cell->radius))
            return luaL_error(L,
                              "the offset %s is not an integer within the stencil's radius of %d",
                              luaL_tolstring(L, i + 1, NULL), cell->radius);
        int axis = 3 - count + i;
        at += axis == 2 ? offset : offset * cell->stride[axis];
    }
    lp_push_element(L, cell->kind, cell->centre, at);
    return 1;
}

static void run_stencil(const slice *self)
{
    enum { NEAR = FIRST_FREE, RESULT };
    lua_State *L = self->L;
    lp_call *call = self->call;
    const p3l_cell *first = call->in;
    lua_pushlightuserdata(L, call->kernel->machine);
    lua_pushcclosure(L, read_neighbour, 1);
    for (size_t i = 0; i < call->count && begin_item(self->ctx, i); call->done = ++i) {
        lua_pushvalue(L, FUNCTION);
        lua_pushvalue(L, NEAR);
        lua_pushvalue(L, PARAMS);
        for (int axis = 3 - first->axes; axis < 3; axis++)
            lua_pushinteger(L, (lua_Integer)(first->at[axis] + (axis == 2 ? i : 0) + 1));
        lua_call(L, 2 + first->axes, 1);
        lp_forgive(L, call);
        if (UNLIKELY(lua_isnil(L, RESULT)))
            refuse_nil(L, RESULT, "");
        lp_store_element(L, RESULT, first->kind, call->out, i);
        lua_settop(L, NEAR);
    }
}

int lp_run_slice(lua_State *L)
{
    const lp_kernel *kernel = ((lp_call *)lua_touserdata(L, CALL))->kernel;
    lua_rawgeti(L, LUA_REGISTRYINDEX, kernel->slots);
    lua_rawgeti(L, FUNCTION, LP_SLOT_PARAMS);
    lua_rawgeti(L, FUNCTION, LP_SLOT_FUNCTION);
    lua_replace(L, FUNCTION);
    slice self = slice_of(L);
    if (kernel->role == P3L_AS_KERNEL)
        run_map(&self, P3L_AS_KERNEL); /* a constant, so that this copy has no branch on it */
    else if (kernel->role == P3L_AS_OPERATOR)
        run_operator(&self);
    else if (kernel->role == P3L_AS_SCAN)
        run_scan(&self);
    else if (kernel->role == P3L_AS_STENCIL)
        run_stencil(&self);
    else
        run_map(&self, kernel->role);
    return 0;
}
