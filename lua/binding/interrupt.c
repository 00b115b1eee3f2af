/*
 * Ending a kernel from another thread. A hook that is always on would halve Lua's speed, so it is
 * set only then, as Lua allows a signal handler to do. It raises at every instruction until the
 * kernel's call returns, which no `pcall` can outlast. Only the innermost call is ended: one that
 * waits in maptask may belong to work that goes on, and hears from the engine if it does not.
 */
#include "machine.h"

#include "fields.h"

static void raise_interrupt(lua_State *L, lua_Debug *event)
{
    (void)event;
    if (lp_host_of(L)->interrupted)
        luaL_error(L, "interrupted!");
    lua_sethook(L, NULL, 0, 0);
}

static void hook_if_interrupted(const lp_machine *machine)
{
    if (machine->host->interrupted)
        lua_sethook(machine->running, raise_interrupt, LUA_MASKCOUNT, 1);
}

void lp_interrupt(void *self)
{
    lp_machine *machine = self;
    pthread_mutex_lock(&machine->lock);
    machine->host->interrupted = machine->running != NULL;
    hook_if_interrupted(machine);
    pthread_mutex_unlock(&machine->lock);
}

lua_State *lp_switch_thread(lp_machine *machine, lua_State *thread)
{
    pthread_mutex_lock(&machine->lock);
    lua_State *before = machine->running;
    machine->running = thread;
    if (!thread)
        atomic_store_explicit(&machine->host->interrupted, false, memory_order_relaxed);
    hook_if_interrupted(machine);
    pthread_mutex_unlock(&machine->lock);
    return before;
}

/* Calls upvalue 2, which resumes `coroutine`. */
static int call_into(lua_State *L, lua_State *coroutine)
{
    lp_machine *machine = lua_touserdata(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_insert(L, 1);
    lua_State *before = lp_switch_thread(machine, coroutine);
    int status = lua_pcall(L, lua_gettop(L) - 1, LUA_MULTRET, 0);
    lp_switch_thread(machine, before);
    return status == LUA_OK ? lua_gettop(L) : lua_error(L);
}

static int tracked_resume(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTHREAD);
    return call_into(L, lua_tothread(L, 1));
}

static int tracked_wrapper(lua_State *L)
{
    return call_into(L, lua_tothread(L, lua_upvalueindex(3)));
}

static int tracked_wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    lua_getupvalue(L, -1, 1); /* the coroutine */
    lua_pushcclosure(L, tracked_wrapper, 3);
    return 1;
}

static void replace(lua_State *L, lp_machine *machine, const char *name, lua_CFunction tracked)
{
    lua_pushlightuserdata(L, machine);
    lua_getfield(L, -2, name);
    lua_pushcclosure(L, tracked, 2);
    lua_setfield(L, -2, name);
}

/* On 5.4 a hook belongs to one coroutine, so the machine must know which is running. */
void lp_open_interrupts(lua_State *L, lp_machine *machine)
{
    if (LP_LUAJIT)
        return;
    lua_getglobal(L, "coroutine");
    replace(L, machine, "resume", tracked_resume);
    replace(L, machine, "wrap", tracked_wrap);
    lua_pop(L, 1);
}
