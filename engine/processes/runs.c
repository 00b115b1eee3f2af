/* What a port that is about to sleep needs of its engine's runs. */
#include "processes/port.h"

#include "runtime/run.h"

void runs_flush(p3l_engine *engine)
{
    bool flushed = false;
    p3l_run *next;
    pthread_mutex_lock(&engine->lock);
    DL_FOREACH (engine->runs, next)
        flushed |= !next->source && inlet_flush(next);
    if (flushed)
        engine_turn(engine);
    pthread_mutex_unlock(&engine->lock);
}

static bool is_quiet(const p3l_run *self)
{
    /* A process of sequential mode speaks for itself, unless it is being ended. */
    uint64_t node = self->graph.stages[0].node;
    if (node)
        return (node & NODE_IN_PROCESS) && !run_failure(self->run)->error;
    bool is_reading = self->source && !self->inlet.closed && inlet_has_room(&self->inlet);
    bool is_writing = self->sink && !self->sink_is_done &&
                      (run_has_results(self->run) || run_is_over(self->run) || self->waiters == 0);
    return !run_is_busy(self->run) && !inlet_has_news(&self->inlet) && !is_reading && !is_writing;
}

bool runs_are_quiet(p3l_engine *engine)
{
    bool quiet = true;
    const p3l_run *next;
    pthread_mutex_lock(&engine->lock);
    DL_FOREACH (engine->runs, next)
        quiet = quiet && is_quiet(next);
    pthread_mutex_unlock(&engine->lock);
    return quiet;
}
