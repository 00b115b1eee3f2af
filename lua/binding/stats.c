#include "stats.h"

#include "fields.h"
#include "skeleton.h"

static void push_replica(lua_State *L, const p3l_replica_stats *replica)
{
    lua_createtable(L, 0, 8);
    lp_set_integer(L, "items", replica->items);
    lp_set_integer(L, "batches", replica->batches);
    lp_set_integer(L, "bytes", replica->bytes);
    lp_set_number(L, "busy", replica->busy);
    lp_set_number(L, "cpu", replica->cpu);
    lp_set_number(L, "starved", replica->starved);
    lp_set_number(L, "blocked", replica->blocked);
    lp_set_integer(L, "retries", replica->retries);
}

static void push_stage(lua_State *L, const p3l_stage_stats *stage, int skeleton)
{
    lua_createtable(L, 0, 8);
    lp_set_text(L, "name", stage->name);
    lp_set_text(L, "role", stage->role);
    if (stage->skeleton) {
        lp_push_part(L, stage->skeleton, skeleton);
        lua_setfield(L, -2, "skeleton");
    }
    lp_set_integer(L, "degree", stage->degree);
    lp_set_integer(L, "started", stage->started);
    lp_set_integer(L, "produced", stage->produced);
    push_replica(L, &stage->total);
    lua_setfield(L, -2, "total");
    lua_createtable(L, (int)stage->started, 0);
    for (unsigned i = 0; i < stage->started; i++) {
        push_replica(L, &stage->replicas[i]);
        lp_set_at(L, -2, i + 1);
    }
    lua_setfield(L, -2, "replicas");
}

void lp_push_stats(lua_State *L, const p3l_stats *stats, int skeleton)
{
    lua_createtable(L, 0, 12);
    lua_pushvalue(L, skeleton);
    lua_setfield(L, -2, "skeleton");
    lp_set_integer(L, "seed", stats->seed);
    lp_set_flag(L, "sequential", stats->sequential);
    lp_set_number(L, "elapsed", stats->elapsed);
    if (stats->expected == P3L_ENDLESS)
        lp_set_number(L, "expected", INFINITY);
    else
        lp_set_integer(L, "expected", stats->expected);
    lp_set_integer(L, "drawn", stats->drawn);
    lp_set_integer(L, "produced", stats->produced);
    lp_set_integer(L, "consumed", stats->consumed);
    lp_set_number(L, "source_wait", stats->source_wait);
    lp_set_number(L, "sink_wait", stats->sink_wait);
    lp_set_integer(L, "stage_count", stats->stage_count);
    lua_createtable(L, (int)stats->stage_count, 0);
    for (unsigned i = 0; i < stats->stage_count; i++) {
        push_stage(L, &stats->stages[i], skeleton);
        lp_set_at(L, -2, i + 1);
    }
    lua_setfield(L, -2, "stages");
}
