/*
 * Stopping a script. A signal raises one "interrupt" error, so that handlers and sinks can clean
 * up. A script that goes on regardless gets the error at every instruction, which no pcall
 * outlasts. One that never returns to the interpreter (a C call, a compiled loop, a coroutine) is
 * ended by _exit: workers watch their driver, and leave nothing behind.
 */
#include "binding/error.h"
#include "command/host.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/time.h>
#include <unistd.h>

enum { TICK_MICROSECONDS = 250000, TICKS_OF_GRACE = 2, TICKS_BEFORE_EXIT = 6 };

static lua_State *script;
static volatile sig_atomic_t stop_signal; /* the first to arrive, or 0 */
static volatile sig_atomic_t ticks;       /* since then */
static volatile sig_atomic_t armed;       /* inside host.call */
static volatile sig_atomic_t resumable; /* a prompt waits: Ctrl-C alone must not end the process */

static void raise_interrupt(lua_State *L, lua_Debug *where)
{
    (void)where;
    bool wanted = armed && stop_signal; /* a coroutine may have inherited a stale hook */
    if (!wanted || ticks < TICKS_OF_GRACE)
        lua_sethook(L, NULL, 0, 0);
    if (!wanted)
        return;
    bool closed = stop_signal == SIGPIPE;
    lp_push_error(L, &(p3l_error){.kind = closed ? "pipe" : "interrupt",
                                  .message = closed ? "stdout is closed" : "interrupted"});
    lua_error(L);
}

static void hook_script(void)
{
    /* Lua allows this one call in a signal handler. */
    if (armed && stop_signal)
        lua_sethook(script, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

/* Without SA_RESTART, so that a blocked read returns to Lua. */
static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler}, NULL);
}

static void set_ticking(bool on)
{
    struct timeval period = {.tv_usec = on ? TICK_MICROSECONDS : 0};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static void on_tick(int number)
{
    static const char advice[] = "p3l: not responding; press Ctrl-C again to quit\n";
    (void)number;
    if (++ticks == TICKS_BEFORE_EXIT) {
        bool asked = resumable && write(STDERR_FILENO, advice, sizeof advice - 1) > 0;
        if (!asked)
            _exit(128 + stop_signal);
    }
    if (ticks >= TICKS_OF_GRACE)
        hook_script();
}

static bool stdout_is_closed(void)
{
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) > 0;
}

static void on_stop(int number)
{
    int saved = errno;
    if (ticks >= TICKS_BEFORE_EXIT)
        _exit(128 + number);
    /* Any other closed pipe is the script's own affair: its write fails. */
    bool stops = number != SIGPIPE || stdout_is_closed();
    if (stops && (!stop_signal || (resumable && number != SIGINT))) {
        stop_signal = number;
        resumable = resumable && number == SIGINT;
        handle(SIGALRM, on_tick);
        set_ticking(true);
        hook_script();
    }
    errno = saved;
}

/* call(f, handler, ...): xpcall, during which signals raise errors. */
static int call(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_pushvalue(L, 1);
    lua_insert(L, 3);
    armed = true;
    hook_script();
    bool ok = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 2) == 0;
    armed = false;
    lua_pushboolean(L, ok);
    lua_replace(L, 2);
    return lua_gettop(L) - 1;
}

/* stop_signal(): the number of the signal that asked the script to stop, or nil. */
static int get_stop_signal(lua_State *L)
{
    if (stop_signal)
        lua_pushinteger(L, stop_signal);
    else
        lua_pushnil(L);
    return 1;
}

/* resume(): forgets Ctrl-C, for a prompt. Returns false if another signal is ending the process. */
static int resume(lua_State *L)
{
    bool goes_on = !stop_signal || stop_signal == SIGINT;
    if (stop_signal == SIGINT) {
        set_ticking(false);
        ticks = 0;
        stop_signal = 0;
    }
    resumable = goes_on;
    lua_pushboolean(L, goes_on);
    return 1;
}

void host_add_interrupts(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"call", call}, {"stop_signal", get_stop_signal}, {"resume", resume}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    script = L;
    handle(SIGINT, on_stop);
    handle(SIGTERM, on_stop);
    handle(SIGPIPE, on_stop);
}
