#include "engine.h"

#include "array.h"
#include "binding.h"
#include "error.h"
#include "fields.h"

static p3l_engine *new_engine(lua_State *L, const lp_host *host, p3l_config config)
{
    if (host->machine && !host->port)
        lp_fail(L, "usage",
                "a kernel cannot run a skeleton or load a plugin: nest the skeletons, or call "
                "p3l.maptask(task, inputs) for parallel work inside a kernel");
    if (host->closed)
        lp_fail(L, "usage", "the Lua state is closing");
    config.provider = &p3l_lua_provider;
    p3l_error *error = NULL;
    p3l_engine *engine = p3l_engine_new(&config, &error);
    if (!engine)
        lp_raise(L, error);
    return engine;
}

p3l_engine *lp_engine_of(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    if (host->engine)
        return host->engine;
    /* The skeletons of a process stay on its host. */
    p3l_config config = {.workers = host->workers, .cluster.launcher = host->port ? "local" : NULL};
    host->engine = new_engine(L, host, config);
    if (host->port)
        p3l_port_lodge(host->port, host->engine);
    return host->engine;
}

static void refuse_in_process(lua_State *L, const char *message)
{
    const lp_host *host = lp_host_of(L);
    if (host->machine && host->port)
        lp_fail(L, "usage", message);
}

static p3l_config read_config(lua_State *L, int settings)
{
    return (p3l_config){
        .workers = (unsigned)lp_get_integer(L, settings, "workers"),
        .stack_bytes = lp_get_integer(L, settings, "stack"),
        .bind = lp_get_flag(L, settings, "bind"),
        .cluster.hosts = lp_get_text(L, settings, "hosts"),
        .cluster.hostfile = lp_get_text(L, settings, "hostfile"),
        .cluster.launcher = lp_get_text(L, settings, "launcher"),
        .cluster.ssh = lp_get_text(L, settings, "ssh"),
        .cluster.remote_p3l = lp_get_text(L, settings, "remote_p3l"),
        .cluster.interface = lp_get_text(L, settings, "interface"),
        .cluster.ports = lp_get_text(L, settings, "ports"),
        .cluster.ticket = lp_get_text(L, settings, "ticket"),
        .cluster.join_timeout = lp_get_number(L, settings, "join_timeout"),
        .cluster.host_timeout = lp_get_number(L, settings, "host_timeout"),
    };
}

/* replace_engine(settings): the new one has no plugins. If it is refused, the old one stays. */
static int core_replace_engine(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    refuse_in_process(L, "a process cannot change the settings of workers and hosts");
    /* Twice, since what a finalized object held is only found by the next cycle. */
    for (int i = 0; i < 2 && (host->live_runs || host->live_shared); i++)
        lua_gc(L, LUA_GCCOLLECT, 0);
    if (host->live_runs || host->live_shared)
        return lp_fail(L, "usage",
                       lua_pushfstring(L,
                                       "the settings of workers and hosts cannot change while %s",
                                       host->live_runs ? "a run is under way, or a reader is open"
                                                       : "a shared array exists"));
    p3l_engine *engine = new_engine(L, host, read_config(L, 1));
    lp_end_engine(host);
    host->engine = engine;
    return 0;
}

static int core_workers(lua_State *L)
{
    lua_pushinteger(L, p3l_default_degree(lp_engine_of(L)));
    return 1;
}

/* Those of this host, whatever the settings. */
static int core_cpus(lua_State *L)
{
    p3l_engine *plain = new_engine(L, lp_host_of(L), (p3l_config){.cluster.launcher = "local"});
    unsigned cpus = p3l_default_degree(plain);
    p3l_engine_free(plain);
    lua_pushinteger(L, cpus);
    return 1;
}

static int core_load(lua_State *L)
{
    p3l_error *error = NULL;
    const char *path = luaL_checkstring(L, 1), *flags = luaL_optstring(L, 2, NULL);
    refuse_in_process(L, "a process cannot load a plugin: load it in the main program, whose "
                         "kernels every process can use");
    return p3l_load(lp_engine_of(L), path, flags, &error) ? 0 : lp_raise(L, error);
}

/* Pushes the memory that holds the result. */
static const char *const *to_strings(lua_State *L, int list)
{
    luaL_checktype(L, list, LUA_TTABLE);
    size_t count = lua_rawlen(L, list);
    const char **strings = (const char **)lp_new_userdata(L, (count + 1) * sizeof *strings);
    for (size_t i = 0; i < count; i++) {
        lp_get_at(L, list, i + 1);
        luaL_argcheck(L, lua_type(L, -1) == LUA_TSTRING, list, "list of strings expected");
        strings[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    strings[count] = NULL;
    return strings;
}

static int core_build(lua_State *L)
{
    p3l_error *error = NULL;
    const char *output = luaL_checkstring(L, 2);
    const char *const *flags = to_strings(L, 3), *const *sources = to_strings(L, 1);
    return p3l_build(lp_engine_of(L), sources, output, flags, &error) ? 0 : lp_raise(L, error);
}

static void list_kernel(void *user, const p3l_kernel_info *kernel)
{
    lua_State *L = user;
    lua_createtable(L, 0, 5);
    lp_set_text(L, "name", kernel->name);
    lp_set_text(L, "plugin", kernel->plugin);
    lp_set_text(L, "form", kernel->form);
    lp_set_text(L, "signature", kernel->signature);
    lp_set_text(L, "params", kernel->params);
    lp_append(L, -2);
}

static int core_kernels(lua_State *L)
{
    p3l_error *error = NULL;
    const char *path = luaL_optstring(L, 1, NULL);
    p3l_engine *engine = lp_engine_of(L);
    lua_newtable(L);
    return p3l_kernels(engine, path, list_kernel, L, &error) ? 1 : lp_raise(L, error);
}

static int core_share(lua_State *L)
{
    lp_host *host = lp_host_of(L);
    const lp_array *array = lp_to_array(L, host, 1);
    if (!array)
        return lp_fail(L, "usage",
                       lua_pushfstring(L, "share takes a packed array, made by p3l.array, not %s",
                                       lp_push_preview(L, 1)));
    lua_settop(L, 1);
    if (array->read_only)
        return 1;
    if (host->machine) {
        lp_push_array(L, array->element, array->data, array->len)->read_only = true;
        return 1;
    }
    /* The collector sees only a small userdata, so tell it what dead ones may be holding. */
    size_t kibibytes = array->len * lp_element_size(array->element) >> 10;
    if (kibibytes && host->live_shared)
        lua_gc(L, LUA_GCSTEP, (int)kibibytes);
    p3l_engine *engine = lp_engine_of(L);
    p3l_items numbers = {p3l_type_of(array->element), array->data, array->len};
    p3l_shared shared;
    p3l_error *error = NULL;
    if (!p3l_share(engine, &numbers, &shared, &error))
        return lp_raise(L, error);
    lp_push_shared(L, host, &shared);
    p3l_shared_release(engine, &shared);
    return 1;
}

void lp_open_engine(lua_State *L)
{
    static const luaL_Reg functions[] = {{"replace_engine", core_replace_engine},
                                         {"workers", core_workers},
                                         {"cpus", core_cpus},
                                         {"load", core_load},
                                         {"build", core_build},
                                         {"kernels", core_kernels},
                                         {"share", core_share},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
