#include "port.h"

#include "closure.h"
#include "engine.h"
#include "error.h"
#include "fields.h"
#include "run.h"
#include "stream.h"
#include "value.h"
#include "writer.h"

#define PUMP_KEY "p3l.pump"       /* moves what the feeds can, and says whether that was anything */
#define READERS_KEY "p3l.readers" /* the set of a process's, weakly */

p3l_port *lp_port_of(lua_State *L, const char *caller)
{
    lp_host *host = lp_host_of(L);
    if (host->port)
        return host->port;
    if (host->machine)
        lp_fail(L, "usage",
                lua_pushfstring(L, "%s works in the main program and in processes, not in a kernel",
                                caller));
    p3l_error *error = NULL;
    if (!(host->port = p3l_port_open(lp_engine_of(L), &error)))
        lp_raise(L, error);
    return host->port;
}

p3l_port *lp_any_port(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    if (host->port || !host->ctx)
        return lp_port_of(L, "a channel");
    p3l_error *error = NULL;
    p3l_port *port = p3l_port_of(host->ctx, &error);
    if (!port)
        lp_raise(L, error);
    return port;
}

uint64_t lp_events(lp_host *host, p3l_port *port)
{
    host->stirred = false;
    return p3l_port_events(port);
}

static bool pump(lua_State *L, lp_host *host)
{
    if (!host->port || !host->has_feeds)
        return false;
    lua_getfield(L, LUA_REGISTRYINDEX, PUMP_KEY);
    host->polling++;
    int status = lua_pcall(L, 0, 1, 0);
    host->polling--;
    if (status != LUA_OK)
        lua_error(L);
    bool moved = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return moved;
}

bool lp_idle(lua_State *L, p3l_port *port, uint64_t since, double deadline)
{
    lp_host *host = lp_host_of(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    bool stirred = host->stirred;
    stirred = pump(L, host) || stirred || host->stirred;
    host->stirred = stirred;
    p3l_error *error = NULL;
    p3l_wake wake;
    do {
        lp_check_interrupt(L, host);
        double left = isinf(deadline) ? -1 : fmax(deadline - p3l_clock(), 0);
        wake = p3l_port_wait(port, since, stirred ? 0 : left, &error);
    } while (wake == P3L_STILL_WAITING);
    if (wake == P3L_BROKEN)
        lp_raise(L, error);
    return isinf(deadline) || p3l_clock() < deadline;
}

double lp_check_deadline(lua_State *L, int index)
{
    double seconds = luaL_optnumber(L, index, INFINITY);
    luaL_argcheck(L, seconds >= 0, index, "the time must not be negative");
    return seconds == 0 || isinf(seconds) ? seconds : p3l_clock() + seconds;
}

void lp_enrol(lua_State *L, const lp_host *host)
{
    if (!host->machine)
        return;
    lp_registry_table(L, READERS_KEY, "k");
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void lp_leave_process(lua_State *L, lp_host *host)
{
    lua_getfield(L, LUA_REGISTRYINDEX, READERS_KEY);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        if (luaL_testudata(L, -2, LP_READER_TYPE))
            lp_release(lua_touserdata(L, -2));
        else
            lp_abandon_stream(lua_touserdata(L, -2));
    lua_pop(L, 1);
    lp_end_engine(host);
}

/* enter(workers): the input and the output of the process that this kernel is. */
static int core_enter(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    luaL_argcheck(L, host->ctx && !host->port, 1, "this is not a process that is starting");
    host->workers = (unsigned)luaL_optinteger(L, 1, 0);
    lp_stream *input = lp_push_stream(L);
    p3l_writer *output;
    p3l_error *error = NULL;
    if (!(host->port = p3l_port_enter(host->ctx, &input->channel, &output, &error)))
        return lp_raise(L, error);
    lp_push_writer(L, p3l_writer_address(output));
    p3l_writer_free(output);
    return 2;
}

/* capture(f): its code, its label, and the shared arrays that the code names. */
static int core_capture(lua_State *L)
{
    enum { FUNCTION = 1, ANCHOR };
    lua_settop(L, FUNCTION);
    lua_newtable(L);
    lp_capture_process(L, FUNCTION, ANCHOR);
    lp_push_label(L, FUNCTION);
    lua_pushvalue(L, ANCHOR);
    return 3;
}

static int core_restore(lua_State *L)
{
    size_t len;
    const char *code = luaL_checklstring(L, 1, &len);
    lp_restore(L, code, len);
    lua_pop(L, 1);
    return 1;
}

/*
 * spawn{code=, label=, argument=, on=, sequential=, seed=, input=, output=, splice=}: the reader of
 * its output, and the writer of its input unless the reader `splice` could be joined to that.
 */
static int core_spawn(lua_State *L)
{
    enum { PLAN = 1, CODE, ARGUMENT, SPLICE, OUTPUT };
    p3l_port *port = lp_port_of(L, "a process");
    lp_collect_dropped_readers(L, lp_host_of(L));
    lua_settop(L, PLAN);
    lua_getfield(L, PLAN, "code");
    lua_getfield(L, PLAN, "argument");
    lua_getfield(L, PLAN, "splice");
    lp_stream *output = lp_push_stream(L);
    const lp_stream *source = luaL_testudata(L, SPLICE, LP_STREAM_TYPE);
    p3l_reader *spliced = source && !source->counter ? source->channel : NULL;
    p3l_process process = {.on = (unsigned)lp_get_integer(L, PLAN, "on"),
                           .sequential = lp_get_flag(L, PLAN, "sequential"),
                           .seeded = lp_get_flag(L, PLAN, "seed"),
                           .seed = lp_get_integer(L, PLAN, "seed"),
                           .input_capacity = spliced ? p3l_reader_address(spliced)->capacity
                                                     : lp_get_integer(L, PLAN, "input"),
                           .output_capacity = lp_get_integer(L, PLAN, "output")};
    const char *label = lp_get_text(L, PLAN, "label");
    lp_encoder encoder = {L, output->host, lp_scratch(output->host), 0, NULL};
    if (!lp_encode(&encoder, ARGUMENT, "the process", &process.argument))
        return lp_fail(L, encoder.refusal, lua_tostring(L, -1));

    (void)fflush(stdout); /* what the program has written comes before what the process writes */
    p3l_error *error = NULL;
    p3l_address input;
    process.kernel =
        p3l_seq_foreign(label, lua_tostring(L, CODE), lua_rawlen(L, CODE), NULL, &error);
    output->channel = process.kernel ? p3l_spawn(port, &process, &input, &error) : NULL;
    p3l_skeleton_free(process.kernel);
    if (!output->channel) {
        lp_abandon_stream(output);
        return lp_raise(L, error);
    }
    if (spliced && p3l_splice(spliced, &input))
        return 1;
    lp_push_writer(L, &input);
    return 2;
}

/* channel(capacity, name, sequential) */
static int core_channel(lua_State *L)
{
    p3l_port *port = lp_port_of(L, "p3l.channel");
    uint64_t capacity = (uint64_t)luaL_optnumber(L, 1, 0);
    const char *name = luaL_checkstring(L, 2);
    if (lua_toboolean(L, 3))
        p3l_port_take_turns(port);
    lp_stream *reader = lp_push_stream(L);
    reader->channel = p3l_channel(port, capacity, name);
    lp_bind_writer(L, lp_push_writer(L, p3l_reader_address(reader->channel)));
    return 2;
}

/* place(): this processing element, and how many there are. */
static int core_place(lua_State *L)
{
    const lp_host *host = lp_host_of(L);
    unsigned node = 1, nodes = host->machine ? 0 : p3l_default_degree(lp_engine_of(L));
    p3l_error *error = NULL;
    if (host->machine && !p3l_place(lp_any_port(L), &node, &nodes, &error))
        return lp_raise(L, error);
    lua_pushinteger(L, node);
    lua_pushinteger(L, nodes);
    return 2;
}

/* count(reader or writer, name): counts its items under that name. */
static int core_count(lua_State *L)
{
    p3l_error *error = NULL;
    uint64_t *counter = p3l_counter(lp_port_of(L, "p3l.observe"), luaL_checkstring(L, 2), &error);
    if (!counter)
        return lp_raise(L, error);
    lp_stream *reader = luaL_testudata(L, 1, LP_STREAM_TYPE);
    if (reader)
        reader->counter = counter;
    else
        lp_check_writer(L, 1)->counter = counter;
    return 0;
}

static void add_count(void *user, const char *name, uint64_t count)
{
    lua_State *L = user;
    lp_set_integer(L, name, lp_get_integer(L, -1, name) + count);
}

static int core_counters(lua_State *L)
{
    const lp_host *host = lp_host_of(L);
    p3l_error *error = NULL;
    lua_newtable(L);
    if ((host->port || host->machine) && !p3l_counters(lp_any_port(L), add_count, L, &error))
        return lp_raise(L, error);
    return 1;
}

static int core_set_pump(lua_State *L)
{
    lua_settop(L, 1);
    lp_host_of(L)->has_feeds = lua_isfunction(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, PUMP_KEY);
    return 0;
}

static int core_pump(lua_State *L)
{
    pump(L, lp_host_of(L));
    return 0;
}

static int core_is_interrupt(lua_State *L)
{
    lua_pushboolean(L, lp_is_interrupt(L, 1));
    return 1;
}

void lp_open_ports(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"enter", core_enter}, {"capture", core_capture},           {"restore", core_restore},
        {"spawn", core_spawn}, {"channel", core_channel},           {"place", core_place},
        {"count", core_count}, {"counters", core_counters},         {"set_pump", core_set_pump},
        {"pump", core_pump},   {"is_interrupt", core_is_interrupt}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    lp_open_streams(L);
    lp_open_writers(L);
}
