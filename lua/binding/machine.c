/* The provider: kernels' life cycle, and the one protected call around each slice. */
#include "machine.h"

#include "binding.h"
#include "closure.h"
#include "fields.h"
#include "modules.h"
#include "port.h"
#include "value.h"

#include <stdlib.h>

#define RESET_KEY "p3l.reset"
#define PARAMS_KEY "p3l.params" /* hashes and decoded params in turn, the most recent first */

enum { THREADS = 1, HASH_BYTES = 32, LARGE_PARAMS_BYTES = 4096, CACHED_PARAMS = 8 };

/* A kernel's io.input or io.output must not outlast its run. */
static const char reset_default_files[] = "local file = io.output()\n"
                                          "io.input(io.stdin)\n"
                                          "io.output(io.stdout)\n"
                                          "file:flush()";

static int set_up(lua_State *L)
{
    lp_machine *machine = lua_touserdata(L, 1);
    luaL_openlibs(L);
    machine->host = lp_host_of(L);
    machine->host->machine = machine;
    lp_open_modules(L, lp_maptask);
    lp_open_random(L, machine);
    lp_open_interrupts(L, machine);
    if (luaL_loadstring(L, reset_default_files) != LUA_OK)
        return lua_error(L);
    lua_setfield(L, LUA_REGISTRYINDEX, RESET_KEY);
    lua_newtable(L);
    return 1;
}

static void machine_destroy(void *self)
{
    lp_machine *machine = self;
    if (machine->L)
        lua_close(machine->L);
    pthread_mutex_destroy(&machine->lock);
    free(machine);
}

static void *machine_create(void)
{
    lp_machine *machine = calloc(1, sizeof *machine);
    if (!machine)
        return NULL;
    pthread_mutex_init(&machine->lock, NULL);
    lua_State *L = machine->L = luaL_newstate();
    if (L) {
        lua_pushcfunction(L, set_up);
        lua_pushlightuserdata(L, machine);
        if (lua_pcall(L, 1, 1, 0) == LUA_OK)
            return machine;
    }
    machine_destroy(machine);
    return NULL;
}

lp_call *lp_current_call(lua_State *L, const lp_machine *machine)
{
    if (UNLIKELY(!machine->call))
        luaL_error(L, "no kernel is running");
    return machine->call;
}

static lua_State *thread_at(lua_State *L, size_t depth)
{
    lp_get_at(L, THREADS, depth);
    lua_State *thread = lua_tothread(L, -1);
    lua_pop(L, 1);
    if (UNLIKELY(!thread)) {
        thread = lua_newthread(L);
        lp_set_at(L, THREADS, depth);
    }
    return thread;
}

/* False once the call's item has been failed. */
static bool protect(lp_call *call, lua_CFunction body)
{
    lp_machine *machine = call->kernel->machine;
    lp_call *outer = machine->call;
    lua_State *L = thread_at(machine->L, ++machine->depth);
    machine->call = call;
    machine->host->ctx = call->ctx;
    lp_switch_thread(machine, L);

    lua_pushcfunction(L, lp_trace_error);
    lua_pushcfunction(L, body);
    lua_pushlightuserdata(L, call);
    bool succeeded = lua_pcall(L, 1, 0, 1) == LUA_OK;
    if (succeeded)
        lp_forgive(L, call);
    else
        lp_report_error(L, call);
    lua_settop(L, 0);

    lp_switch_thread(machine, NULL);
    machine->call = outer;
    machine->host->ctx = outer ? outer->ctx : NULL;
    machine->depth--;
    return succeeded;
}

/* Large params are decoded once, and kept for the next few runs. */
static void push_params(lua_State *L, lp_host *host, const p3l_foreign *foreign)
{
    if (!foreign->hash || lp_payload_size(&foreign->params) < LARGE_PARAMS_BYTES) {
        lp_push_value(L, host, &foreign->params);
        return;
    }
    lp_registry_table(L, PARAMS_KEY, NULL);
    int cache = lua_gettop(L), at = 1;
    lua_pushlstring(L, (const char *)foreign->hash, HASH_BYTES);
    bool found;
    for (;; at += 2) {
        lp_get_at(L, cache, at);
        found = lua_rawequal(L, -1, -2);
        lua_pop(L, 1);
        if (found || at == 2 * CACHED_PARAMS - 1)
            break;
    }
    if (found)
        lp_get_at(L, cache, at + 1);
    else
        lp_push_value(L, host, &foreign->params);
    for (int i = at + 1; i > 2; i--) {
        lp_get_at(L, cache, i - 2);
        lp_set_at(L, cache, i);
    }
    lua_pushvalue(L, -2);
    lp_set_at(L, cache, 1);
    lua_pushvalue(L, -1);
    lp_set_at(L, cache, 2);
    lua_replace(L, cache);
    lua_settop(L, cache);
}

static int restore_kernel(lua_State *L)
{
    lp_call *call = lua_touserdata(L, 1);
    const p3l_foreign *foreign = call->in;
    lua_createtable(L, LP_SLOT_TASKS, 0);
    lp_restore(L, foreign->code, foreign->code_len);
    lp_set_at(L, 2, LP_SLOT_OBJECTS);
    lp_set_at(L, 2, LP_SLOT_FUNCTION);
    push_params(L, call->kernel->machine->host, foreign);
    lp_set_at(L, 2, LP_SLOT_PARAMS);
    lua_pushlstring(L, foreign->code, foreign->code_len);
    lp_set_at(L, 2, LP_SLOT_CODE);
    lua_newtable(L);
    lp_set_at(L, 2, LP_SLOT_TASKS);
    call->kernel->slots = luaL_ref(L, LUA_REGISTRYINDEX);
    return 0;
}

static int kernel_open(void *machine, p3l_ctx *ctx, const p3l_foreign *foreign)
{
    lp_kernel *kernel = machine ? malloc(sizeof *kernel) : NULL;
    if (!kernel)
        return p3l_fail(ctx, "not enough memory for Lua");
    *kernel = (lp_kernel){machine, foreign->role, LUA_NOREF};
    lp_call call = {.kernel = kernel, .ctx = ctx, .in = foreign, .task_error = LUA_NOREF};
    if (!protect(&call, restore_kernel)) {
        free(kernel);
        return P3L_ERROR;
    }
    ctx->state = kernel;
    kernel->machine->open_kernels++;
    return P3L_OK;
}

static void kernel_close(void *self, void *state)
{
    lp_machine *machine = self;
    lp_kernel *kernel = state;
    luaL_unref(machine->L, LUA_REGISTRYINDEX, kernel->slots);
    machine->host->epoch++;
    free(kernel);
    if (--machine->open_kernels == 0) {
        lua_getfield(machine->L, LUA_REGISTRYINDEX, RESET_KEY);
        lua_pcall(machine->L, 0, 0, 0); /* fails if the kernel closed its file */
        lua_settop(machine->L, THREADS);
    }
}

static size_t kernel_run(p3l_ctx *ctx, const void *in, void *out, size_t count)
{
    lp_call call = {ctx->state, ctx, in, out, count, 0, LUA_NOREF, false};
    ctx->status = protect(&call, lp_run_slice) ? P3L_OK : P3L_ERROR;
    lp_machine *machine = call.kernel->machine;
    if (UNLIKELY(machine->host->port) && machine->depth == 0)
        lp_leave_process(machine->L, machine->host);
    return call.done;
}

const p3l_provider p3l_lua_provider = {
    .name = LP_VM_NAME,
    .create = machine_create,
    .destroy = machine_destroy,
    .open = kernel_open,
    .close = kernel_close,
    .run = kernel_run,
    .interrupt = lp_interrupt,
};
