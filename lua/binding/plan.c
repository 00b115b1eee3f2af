/* From a plan, which the library has checked, to the engine's source, sink and options. */
#include "run.h"

#include "array.h"
#include "engine.h"
#include "error.h"
#include "fields.h"
#include "port.h"
#include "range.h"
#include "skeleton.h"
#include "spans.h"
#include "value.h"

#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

enum { PLAN = 1, SOURCE, SINK, SKELETON }; /* stack indices */

enum { FROM_FUNCTION, FROM_READER, FROM_LIST, FROM_ARRAY, FROM_RANGE, FROM_LINES, FROM_BLOCKS };
static const char *const origins[] = {"function", "reader", "list",   "array", "range",
                                      "lines",    "blocks", "kernel", NULL};
static const char *const destinations[] = {"pull", "file", "kernel", NULL}; /* as p3l_sink_kind */

/* What these point to is on the Lua stack. */
typedef struct request {
    p3l_engine *engine;
    p3l_skeleton *skeleton;
    int origin;
    p3l_source source;
    p3l_sink sink;
    p3l_options options;
    p3l_error refusal; /* of the list's element after source.items, if it has a message */
} request;

static void read_list(lua_State *L, lp_host *host, request *self)
{
    lp_encoder encoder = {L, host, lp_scratch(host), 0, NULL};
    p3l_items *items = &self->source.items;
    if (lp_encode_list(&encoder, SOURCE, "source", items)) {
        self->source.kind = P3L_FROM_ITEMS;
        return;
    }
    self->refusal = (p3l_error){
        .kind = encoder.refusal, .message = lua_tostring(L, -1), .item = items->count + 1};
}

static void read_source(lua_State *L, request *self)
{
    lp_host *host = lp_host_of(L);
    p3l_source *source = &self->source;
    lp_array *array = lp_to_array(L, host, SOURCE);
    const p3l_range *range = lp_to_range(L, host, SOURCE);
    self->origin = lp_get_choice(L, PLAN, "from", origins);
    if (self->origin == FROM_FUNCTION || self->origin == FROM_READER) {
        source->kind = P3L_FROM_PUSH;
    } else if (self->origin == FROM_LIST) {
        read_list(L, host, self);
    } else if (array) {
        source->kind = P3L_FROM_ITEMS;
        source->items =
            (p3l_items){p3l_type_of(array->element), lp_array_data(L, array), array->len};
    } else if (range) {
        source->kind = P3L_FROM_RANGE;
        source->range = *range;
    } else if (self->origin == FROM_LINES || self->origin == FROM_BLOCKS) {
        source->kind = self->origin == FROM_LINES ? P3L_FROM_LINES : P3L_FROM_BLOCKS;
        source->path = lp_get_text(L, SOURCE, "path");
        source->block_bytes = lp_get_integer(L, SOURCE, "bytes");
        source->whole_lines = lp_get_flag(L, SOURCE, "lines");
    } else {
        source->kind = P3L_FROM_KERNEL;
        source->kernel = lp_check_skeleton(L, SOURCE);
    }
}

static void read_sink(lua_State *L, p3l_sink *sink)
{
    sink->kind = (enum p3l_sink_kind)lp_get_choice(L, PLAN, "to", destinations);
    if (sink->kind == P3L_TO_FILE) {
        sink->path = lp_get_text(L, SINK, "path");
        sink->lines = lp_get_flag(L, SINK, "lines");
    } else if (sink->kind == P3L_TO_KERNEL) {
        sink->kernel = lp_check_skeleton(L, SINK);
    }
}

static void read_options(lua_State *L, p3l_options *options)
{
    options->sequential = lp_get_flag(L, PLAN, "sequential");
    options->seeded = lp_get_flag(L, PLAN, "seed");
    options->seed = lp_get_integer(L, PLAN, "seed");
    options->window = lp_get_integer(L, PLAN, "window");
    options->keep_going = lp_get_flag(L, PLAN, "on_error");
    options->retries = (int)lp_get_integer(L, PLAN, "retries");
    if (options->retries == 0 && lp_get_flag(L, PLAN, "retries"))
        options->retries = P3L_NO_RETRIES;
    double timeout = lp_get_number(L, PLAN, "timeout");
    options->timeout = isinf(timeout) ? 0 : timeout;
}

static request read_plan(lua_State *L)
{
    luaL_checktype(L, PLAN, LUA_TTABLE);
    lua_settop(L, PLAN);
    lua_getfield(L, PLAN, "source");
    lua_getfield(L, PLAN, "sink");
    lua_getfield(L, PLAN, "skeleton");
    request self = {.engine = lp_engine_of(L), .skeleton = lp_check_skeleton(L, SKELETON)};
    read_source(L, &self);
    read_sink(L, &self.sink);
    read_options(L, &self.options);
    return self;
}

int lp_explain(lua_State *L)
{
    request self = read_plan(L);
    p3l_error *error = NULL;
    char *text =
        p3l_explain(self.engine, self.skeleton, &self.source, &self.sink, &self.options, &error);
    if (!text)
        return lp_raise(L, error);
    lua_pushstring(L, text);
    free(text);
    return 1;
}

void lp_collect_dropped_readers(lua_State *L, lp_host *host)
{
    enum { FEW_RUNS = 8 };
    if (host->live_runs >= FEW_RUNS + 2 * host->runs_after_collection)
        lua_gc(L, LUA_GCCOLLECT, 0);
    else if (host->live_runs >= host->runs_after_collection)
        return;
    host->runs_after_collection = host->live_runs;
}

/* The engine reads the descriptor, and would miss what io.read has taken from it in advance. */
static void take_over_stdin(lua_State *L)
{
    if (__fbufsize(stdin) <= 1 || isatty(STDIN_FILENO))
        return;
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) < 0 || fflush(stdin) != 0)
        lp_fail(L, "usage",
                "stdin cannot be the source, since Lua has already read ahead in it: use "
                "io.lines() as the source, or call io.stdin:setvbuf('no') before the first read");
}

int lp_start(lua_State *L)
{
    lp_collect_dropped_readers(L, lp_host_of(L));
    request self = read_plan(L);
    if (self.source.path && strcmp(self.source.path, "-") == 0)
        take_over_stdin(L);
    lp_run *run = lp_new_anchored(L, sizeof *run);
    *run = (lp_run){.host = lp_host_of(L), .epoll_fd = -1, .event_fd = -1};
    luaL_setmetatable(L, LP_READER_TYPE);
    lua_pushvalue(L, PLAN);
    lp_set_anchor(L, -2);
    lp_enrol(L, run->host);
    run->is_polled = lp_get_flag(L, PLAN, "polled");
    run->taps_draws = lp_get_flag(L, PLAN, "on_draw");
    run->taps_results = lp_get_flag(L, PLAN, "on_result");
    if (self.origin == FROM_READER)
        run->upstream = luaL_checkudata(L, SOURCE, LP_READER_TYPE);
    if (lp_get_flag(L, PLAN, "spans") && (run->spans = lp_spans_new())) {
        self.options.on_span = lp_spans_record;
        self.options.user = run->spans;
    }

    (void)fflush(stdout); /* what the program has written comes before what the run writes */
    p3l_error *error = NULL;
    run->handle =
        p3l_start(self.engine, self.skeleton, &self.source, &self.sink, &self.options, &error);
    if (!run->handle)
        return lp_raise(L, error);
    run->host->live_runs++;
    run->feeding = self.origin == FROM_FUNCTION || self.origin == FROM_READER;
    if (self.refusal.message) {
        if (self.source.items.count)
            p3l_push(run->handle, &self.source.items, -1);
        p3l_finish(run->handle, &self.refusal);
    }
    return 1;
}
