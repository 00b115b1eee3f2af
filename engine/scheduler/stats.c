/* Where the time went. Nodes report theirs with each result, so nothing is timed here per item. */
#include "scheduler/state.h"

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / SECOND;
}

void job_account(const job *self, const message *result, uint64_t produced)
{
    const run *owner = self->flow->run;
    /* Other hosts have other clocks: there, a hop is taken to end when the next one begins. */
    uint64_t end = run_now(owner) - owner->started;
    for (unsigned i = self->step->hops; i-- > 0;) {
        const hop *passed = &result->hops[i];
        replica *node = self->route[i];
        uint64_t items = self->flow->parent || self->piece->partials ? 0 : passed->items;
        if (NODE_HOST(node->node) == 0 && passed->ended > owner->started)
            end = min_u64(passed->ended - owner->started, end);
        uint64_t start = end - min_u64(passed->busy, end);
        node->stats.items += items;
        node->stats.batches++;
        node->stats.bytes += passed->bytes;
        node->stats.busy += seconds(passed->busy);
        node->stats.cpu += seconds(passed->cpu);
        if (!self->flow->parent && (self->step->work != WORK_FOLD || self->piece->final))
            node->crew->produced += i + 1 == self->step->hops ? produced : items;
        if (owner->plan.on_span)
            owner->plan.on_span(owner->plan.user,
                                &(p3l_span){(unsigned)(node->crew - owner->crews), node->number,
                                            seconds(start), seconds(end),
                                            self->piece->partials ? 0 : passed->items,
                                            owner->produced, owner->consumed});
        end = start;
    }
}

void run_account(run *self)
{
    uint64_t now = run_now(self);
    if (self->sink_waited_since) {
        self->sink_wait += now - self->sink_waited_since;
        self->ended = now;
    }
    const step *last = flow_outlet(self->top) - 1;
    bool behind = self->taking || run_has_results(self);
    if (last->work == WORK_SINK) {
        behind = last->ready != NULL;
        last--;
    }
    self->sink_waited_since = behind && (last->pace == PACE_HELD || last->running == 0) ? now : 0;
}

static double utilisation(const crew *self)
{
    double busy = 0;
    for (unsigned i = 0; i < self->count; i++)
        busy += self->replicas[i]->stats.busy;
    return busy / self->size;
}

/* The time for which the stage could have done more, had those after it kept up. */
static double time_blocked(const step *at, const crew *self)
{
    if (!at)
        return 0;
    bool before_busiest = false;
    for (const crew *later = self + 1; later < at->crews + at->hops; later++)
        before_busiest |= utilisation(later) > utilisation(self);
    return seconds(at->time_in[PACE_HELD] + (before_busiest ? at->time_in[PACE_FULL] : 0));
}

static void add_up(p3l_replica_stats *total, const p3l_replica_stats *one)
{
    total->items += one->items;
    total->batches += one->batches;
    total->bytes += one->bytes;
    total->busy += one->busy;
    total->cpu += one->cpu;
    total->starved += one->starved;
    total->blocked += one->blocked;
    total->retries += one->retries;
}

static p3l_stage_stats stage_stats(const crew *self, const step *at, uint64_t end)
{
    const stage *role = self->stage;
    const p3l_skeleton *skeleton = role->skeleton;
    p3l_replica_stats *replicas = NEW_ARRAY(p3l_replica_stats, self->count);
    p3l_stage_stats stats = {skeleton->name,
                             role->work == WORK_SOURCE ? "source"
                             : role->work == WORK_SINK ? "sink"
                                                       : pattern_of(skeleton->shape.pattern)->name,
                             skeleton,
                             self->size,
                             .replicas = replicas,
                             .produced = self->produced};
    stats.total.items = self->passed_alone;
    double blocked = time_blocked(at, self);
    for (unsigned i = 0; i < self->count; i++) {
        const replica *node = self->replicas[i];
        p3l_replica_stats *one = &replicas[i];
        *one = node->stats;
        double idle = node->since ? seconds(end - node->since) - one->busy : 0;
        idle = idle > 0 ? idle : 0;
        one->blocked = blocked < idle ? blocked : idle;
        one->starved = idle - one->blocked;
        add_up(&stats.total, one);
        stats.started = node->since ? i + 1 : stats.started;
    }
    return stats;
}

void run_stats(run *self, uint64_t now, p3l_stats *stats)
{
    const graph *shape = self->plan.graph;
    flow *top = self->top;
    uint64_t end = self->phase == RUN_OVER && !self->sink_waited_since ? self->ended : now;
    p3l_stage_stats *stages = NEW_ARRAY(p3l_stage_stats, shape->stage_count);
    unsigned next = 0;
    for (step *at = top->steps; at < flow_outlet(top); at++) {
        step_set_pace(at, at->pace, max_u64(end, at->pace_since));
        for (unsigned i = 0; i < at->hops; i++, next++)
            stages[next] = stage_stats(&self->crews[next], at, end);
    }
    for (; next < shape->stage_count; next++)
        stages[next] = stage_stats(&self->crews[next], NULL, end);

    const step *first = top->steps + (top->steps->work == WORK_SOURCE);
    uint64_t sink_wait =
        self->sink_wait + (self->sink_waited_since ? now - self->sink_waited_since : 0);
    *stats = (p3l_stats){self->plan.seed,
                         shape->sequential,
                         seconds(end - self->started),
                         top->total,
                         self->drawn,
                         self->produced,
                         self->consumed,
                         seconds(first->time_in[PACE_STARVED]),
                         seconds(sink_wait),
                         shape->stage_count,
                         stages};
}
