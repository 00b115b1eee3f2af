/* A run from its graph to its end, as its owner sees it. */
#include "scheduler/state.h"

/* For a job that a death had already made a zombie. */
#define DRAIN_GRACE (100 * MILLISECOND)

static void build_top_flow(run *self)
{
    const graph *shape = self->plan.graph;
    flow *top = self->top = flow_new(self, shape->segment_count);
    for (unsigned i = 0; i < shape->segment_count; i++) {
        const segment *chain = &shape->segments[i];
        top->steps[i] =
            (step){shape->stages[chain->first].work, &self->crews[chain->first], chain->count};
    }
    flow_begin(top, shape->unordered);
    if (top->steps->work == WORK_SOURCE) {
        top->undrawn = (batch){TYPE(I64), P3L_ENDLESS};
    } else if (self->plan.input.type) {
        top->undrawn = batch_share(&self->plan.input);
        top->total = top->undrawn.count;
    } else {
        top->open = true;
    }
}

run *run_new(scheduler *owner, const run_plan *plan, uint64_t now)
{
    owner->now = now;
    run *self = NEW(run);
    *self =
        (run){owner, *plan, ++owner->last_id, .changed = true, .next_scan = NEVER, .started = now};
    self->crews = NEW_ARRAY(crew, plan->graph->stage_count);
    for (unsigned i = 0; i < plan->graph->stage_count; i++) {
        const stage *role = &plan->graph->stages[i];
        self->crews[i] = (crew){role,
                                &plan->images[i],
                                self,
                                .degree = role->degree,
                                .task_degree = role->task_degree,
                                .size = role->degree,
                                .divisible = role->divisible};
    }
    build_top_flow(self);
    DL_APPEND(owner->runs, self);
    return self;
}

uint64_t run_id(const run *self)
{
    return self->id;
}

static void failure_free(failure *self)
{
    p3l_error_free(self->error);
    batch_release(&self->item);
    batch_release(&self->source);
    self->error = NULL;
}

static void for_each_replica(const run *self, void (*visit)(replica *))
{
    for (unsigned i = 0; i < self->plan.graph->stage_count; i++)
        for (unsigned j = 0; j < self->crews[i].count; j++)
            visit(self->crews[i].replicas[j]);
}

static void free_replica(replica *self)
{
    if (self->node)
        replica_vacate(self);
    free(self);
}

void run_free(run *self)
{
    flow_truncate(self->top, NULL);
    while (self->jobs) {
        if (self->jobs->piece)
            piece_free(self->jobs->piece);
        job_retire(self->jobs);
    }
    flow *lent, *next;
    DL_FOREACH (self->flows, lent)
        flow_truncate(lent, NULL);
    DL_FOREACH_SAFE (self->flows, lent, next)
        flow_free(lent);
    flow_free(self->top);
    for_each_replica(self, free_replica);
    for (unsigned i = 0; i < self->plan.graph->stage_count; i++)
        free(self->crews[i].replicas);
    free(self->crews);
    failure_free(&self->failure);
    failure_free(&self->pending);
    DL_DELETE(self->scheduler->runs, self);
    free(self);
}

uint64_t run_room(const run *self)
{
    return self->top->open ? flow_room(self->top) : 0;
}

bool run_is_open(const run *self)
{
    return self->top->open;
}

void run_feed(run *self, batch more)
{
    if (!self->top->open) {
        batch_release(&more);
        return;
    }
    more.position = self->drawn;
    piece *fed = flow_append(self->top, more);
    fed->source = batch_share(&more);
    fed->weight = more.count;
    self->drawn += more.count;
    self->changed = true;
    piece_arrive(fed, 0);
}

void run_close(run *self, p3l_error *failure)
{
    if (self->top->open && failure) {
        piece *end = flow_append(self->top, (batch){0});
        piece_fail(end, failure, true);
    } else {
        p3l_error_free(failure);
    }
    if (self->top->open)
        self->top->total = self->drawn;
    self->top->open = false;
    self->changed = true;
}

bool run_has_results(const run *self)
{
    return flow_outlet(self->top)->ready != NULL;
}

batch run_take(run *self)
{
    piece *first = flow_outlet(self->top)->ready;
    batch results = batch_share(&first->batch);
    self->taking = self->changed = true;
    self->taken_weight += first->weight;
    piece_free(first);
    return results;
}

void run_consumed(run *self)
{
    self->consumed += self->taken_weight;
    self->taken_weight = 0;
    self->changed |= self->taking;
    self->taking = false;
}

const failure *run_pending(const run *self)
{
    return self->pending.error && !run_has_results(self) ? &self->pending : NULL;
}

void run_resolve(run *self, batch stand_in)
{
    piece *failed = self->pending.error ? flow_failure(self->top) : NULL;
    if (!failed) {
        batch_release(&stand_in);
        return;
    }
    failure_free(&self->pending);
    p3l_error_free(failed->error);
    failed->error = NULL;
    piece_set_batch(failed, stand_in);
    piece_arrive(failed, failed->step);
    self->changed = true;
}

static void begin_draining(run *self)
{
    self->phase = RUN_DRAINING;
    self->top->cancelled = true;
    flow_truncate(self->top, NULL);
    failure_free(&self->pending);
    job *zombie;
    DL_FOREACH (self->jobs, zombie) {
        zombie->kill_at = min_u64(zombie->kill_at, run_now(self) + DRAIN_GRACE);
        run_scan_by(self, zombie->kill_at);
    }
}

void run_fail(run *self, p3l_error *error)
{
    self->changed = true;
    if (self->failure.error || self->phase == RUN_OVER) {
        p3l_error_free(error);
        return;
    }
    self->failure.error = error;
    if (self->phase == RUN_WORKING)
        begin_draining(self);
    else if (self->phase == RUN_DISMISSING)
        for_each_replica(self, replica_dismiss);
}

void run_abort(run *self, p3l_error *error)
{
    bool loses_results = run_has_results(self);
    while (run_has_results(self))
        piece_free(flow_outlet(self->top)->ready);
    /* Its own failure would have come after results that now never will. */
    if (loses_results) {
        failure_free(&self->failure);
        self->failure.error = p3l_error_copy(error);
        if (self->phase == RUN_WORKING)
            begin_draining(self);
    }
    run_fail(self, error);
}

bool run_is_busy(const run *self)
{
    return self->jobs || (self->phase != RUN_WORKING && self->phase != RUN_OVER);
}

bool run_is_over(const run *self)
{
    return self->phase == RUN_OVER;
}

const failure *run_failure(const run *self)
{
    return &self->failure;
}

static failure failure_of(const piece *failed)
{
    failure found = {p3l_error_copy(failed->error), .source = batch_share(&failed->source)};
    if (!failed->nameless)
        found.item = batch_share(&failed->batch);
    return found;
}

static void check_for_end(run *self)
{
    const piece *failed = flow_failure(self->top);
    if (failed && !failed->fatal && self->plan.keep_going) {
        if (!self->pending.error)
            self->pending = failure_of(failed);
    } else if (failed) {
        self->failure = failure_of(failed);
        begin_draining(self);
    } else if (flow_is_finished(self->top)) {
        begin_draining(self);
    }
}

static void step_loans(run *self)
{
    /* A loan is newer than its parent, which its end may let end too. */
    flow *lent, *next;
    DL_FOREACH_SAFE (self->flows, lent, next) {
        flow_advance(lent);
        loan_try_join(lent);
    }
    DL_FOREACH (self->flows, lent)
        flow_dispatch(lent);
    /* Drawing a single item for a fold can finish one with no job at all. */
    DL_FOREACH_SAFE (self->flows, lent, next)
        loan_try_join(lent);
}

void run_step(run *self)
{
    self->changed = false;
    if (self->phase == RUN_WORKING) {
        flow_advance(self->top);
        check_for_end(self);
    }
    step_loans(self);
    if (self->phase == RUN_WORKING) {
        flow_dispatch(self->top);
        check_for_end(self);
    }
    if (self->phase == RUN_DRAINING && !self->jobs && !self->flows) {
        self->phase = RUN_DISMISSING;
        for_each_replica(self, replica_dismiss);
    }
    if (self->phase == RUN_DISMISSING && self->nodes == 0) {
        self->phase = RUN_OVER;
        self->ended = run_now(self);
    }
    run_account(self);
}
