/* The life of a job, from sending a piece to putting its results in that piece's place. */
#include "scheduler/state.h"

/* For a cancelled job to stop in, before its node is killed. */
#define CANCEL_GRACE (100 * MILLISECOND)

static bool needs_origins(const flow *owner, const step *self)
{
    return self + 1 < flow_outlet(owner);
}

static uint64_t flags_of(const job *self, bool last_of_its_step)
{
    const step *at = self->step;
    const run_plan *plan = &self->flow->run->plan;
    uint64_t flags = self->piece->final ? F_FINAL : 0;
    bool is_end = at->work == WORK_SOURCE || at->work == WORK_SINK;
    if (!is_end && (self->piece->suspicion.traced || plan->timeout || plan->retries == 0))
        flags |= F_TRACED;
    if (needs_origins(self->flow, at))
        flags |= F_ORIGINS;
    for (unsigned i = 0; i < at->hops; i++) {
        const crew *next = &at->crews[i];
        flags |= next->careful ? F_CAREFUL : 0;
        flags |= !next->widened && next->task_degree > 1 ? F_NARROW : 0;
    }
    if (last_of_its_step && at->hops == 1 && at->crews->divisible && !at->crews->stage->fresh &&
        crew_has_idle(at->crews, self->flow))
        flags |= F_EAGER;
    return flags;
}

static void send_job(job *self, bool last_of_its_step)
{
    const piece *work = self->piece;
    const flow *owner = self->flow;
    const step *at = self->step;
    const run_plan *plan = &owner->run->plan;
    hop hops[MAX_HOPS];
    for (unsigned i = 0; i < at->hops; i++) {
        double each = at->items > 0 ? at->used[i] / at->items : 0;
        hops[i] = (hop){self->route[i]->node, owner->parent ? at->part : at->crews[i].stage->part,
                        (uint64_t)(each * (double)work->batch.count), at->crews[i].size,
                        at->crews[i].task_degree};
    }
    message command = {
        .kind = M_JOB,
        .flags = flags_of(self, last_of_its_step),
        .node = hops[0].node,
        .run = owner->run->id,
        .job = self->id,
        .loan = self->guest_of ? self->guest_of->id : 0,
        .work = at->work,
        .key = owner->parent_key,
        .turn = work->turn,
        .seed = plan->seed,
        .timeout = at->work == WORK_SOURCE || at->work == WORK_SINK ? 0 : plan->timeout,
        .epoch = plan->epoch,
        .hops = hops,
        .hop_count = at->hops,
        .batches = work->partials ? work->partials : (batch *)&work->batch,
        .batch_count = work->partials ? work->partial_count : work->batch.type != NULL,
        .image = *at->crews->image,
        .context = at->work == WORK_SCAN ? at->state : owner->context,
        .text = plan->directory,
    };
    if (owner->target.type)
        command.target =
            batch_slice(&owner->target, work->batch.position - owner->from, work->batch.count);
    for (const flow *lost = work->orphans; lost; lost = lost->sibling)
        *APPEND(command.orphans, command.orphan_count) =
            (orphan){lost->key, lost->from, lost->total};
    self->traced = command.flags & F_TRACED;
    run_send(owner->run, &command);
    batch_release(&command.target);
    free(command.orphans);
}

void job_send(piece *work, replica *const *route, bool last_of_its_step)
{
    flow *owner = work->flow;
    scheduler *all = owner->run->scheduler;
    step *at = piece_step(work);
    job *self = NEW(job);
    *self = (job){++all->last_id, owner, at, work, route[0]->awaited, .sent = all->now};
    if (at->items > 0)
        self->expected = (uint64_t)(at->all_hops / at->items * (double)work->batch.count);
    self->was_queued = self->guest_of ? self->guest_of->guests > 0 : route[0]->load > 0;
    uint64_t ahead = 0;
    for (unsigned i = 0; i < at->hops; i++) {
        replica *next = self->route[i] = route[i];
        if (!next->node)
            replica_hire(next, i ? route[i - 1]->node : owner->lender ? owner->lender->node : 0);
        ahead = max_u64(ahead, self->guest_of ? 0 : next->queued);
        replica_load(next, 1, self->expected);
        next->serving = owner;
        next->crew->turn += !owner->parent;
    }
    if (self->guest_of)
        self->guest_of->guests++;
    work->job = self;
    at->running++;
    owner->jobs++;
    DL_APPEND(owner->run->jobs, self);
    HASH_ADD(hh, all->jobs, id, sizeof self->id, self);
    job_set_deadlines(self, ahead);
    send_job(self, last_of_its_step);
}

static void leave_hop(job *self, unsigned index)
{
    replica *node = self->route[index];
    self->route[index] = NULL;
    replica_load(node, -1, self->expected);
    if (node->crew->stage->fresh || (node->moving && node->load == 0))
        replica_dismiss(node);
    else if (node->load == 0 || node->awaited)
        run_scan_by(self->flow->run, 0);
}

static void detach(job *self)
{
    self->step->running--;
    self->piece->job = NULL;
    self->piece = NULL;
}

void job_retire(job *self)
{
    run *owner = self->flow->run;
    for (unsigned i = 0; i < self->step->hops; i++)
        if (self->route[i])
            leave_hop(self, i);
    job_orphan_loans(self, NULL, NULL);
    if (self->guest_of)
        self->guest_of->guests--;
    self->flow->jobs--;
    DL_DELETE(owner->jobs, self);
    HASH_DEL(owner->scheduler->jobs, self);
    run_send(owner, &(message){M_RETIRE, .job = self->id});
    free(self);
}

void job_abandon(job *self, bool unwanted)
{
    run *owner = self->flow->run;
    detach(self);
    for (flow *lent = self->loans; lent; lent = lent->sibling)
        loan_cancel(lent);
    for (unsigned i = 0; i < self->step->hops; i++)
        if (self->route[i]->node)
            run_send(owner, &(message){M_DROP, .node = self->route[i]->node, .job = self->id});
    self->kill_at = unwanted ? run_now(owner) + CANCEL_GRACE : NEVER;
    run_scan_by(owner, self->kill_at);
}

void job_on_dropped(job *self, const replica *node)
{
    bool waiting = false;
    for (unsigned i = 0; i < self->step->hops; i++) {
        if (self->route[i] == node)
            leave_hop(self, i);
        waiting |= self->route[i] != NULL;
    }
    if (!waiting)
        job_retire(self);
}

/* Cuts a running piece down to `count` items, and puts the rest back. */
static piece *hand_back(piece *work, uint64_t count)
{
    if (count >= work->batch.count)
        return NULL;
    piece *rest = piece_split(work, count);
    flow *owner = work->flow;
    if (piece_step(work)->work != WORK_SOURCE) {
        piece_requeue(rest);
        return rest;
    }
    /* A source's items do not exist until it has made them. */
    owner->run->drawn -= rest->weight;
    owner->undrawn.position = rest->batch.position;
    piece_free(rest);
    return NULL;
}

/* The piece's results take the place of its items. */
static void finish(piece *work, const message *result)
{
    step *at = piece_step(work);
    batch results = result->batch_count ? batch_share(result->batches) : (batch){0};
    if (at->work == WORK_SOURCE) {
        batch_release(&work->source);
        work->source = batch_share(&results);
    }
    bool settles = at->work == WORK_FOLD && !work->final && results.count > 0;
    if (!settles)
        results.span = 0;
    piece_set_batch(work, results);
    if (settles)
        piece_settle(work);
    else
        piece_arrive(work, work->step + 1);
}

void job_on_partial(job *self, const message *partial)
{
    piece *work = self->piece;
    piece *rest = hand_back(work, partial->count - min_u64(self->delivered, partial->count));
    if (rest && (partial->flags & F_SLOW))
        rest->cap = 1;
    uint64_t early = partial->batch_count ? partial->batches->count : 0;
    if (early == 0 || early >= work->batch.count)
        return;
    self->piece = piece_split(work, early);
    self->piece->job = self;
    self->delivered += early;
    work->job = NULL;
    finish(work, partial);
}

/* A fold reports the subtrees before its failure, whichever of its inputs they came from. */
static void fail_fold(piece *work, const message *result)
{
    piece *failed = work;
    if (result->batch_count && result->batches->count > 0 && !work->final) {
        failed = piece_split(work, 0);
        finish(work, result);
    }
    piece_set_batch(failed, (batch){0});
    piece_fail(failed, p3l_error_copy(result->error), true);
}

/* A paused loop's state has the item's place and origin, and so its random stream. */
static batch in_place_of(const batch *item, const batch *state)
{
    batch moved = *state;
    moved.position = item->position;
    moved.origins = item->origins;
    moved.holding = holding_new();
    holding_add_all(moved.holding, state->holding);
    if (item->origins)
        holding_add(moved.holding, holding_find(item->holding, item->origins, sizeof(origin)));
    return moved;
}

/* The piece's first item has failed, or is a loop that has paused. */
static void stop_at_first(piece *work, const message *result)
{
    hand_back(work, 1);
    if (result->error) {
        piece_fail(work, p3l_error_copy(result->error), result->flags & F_FATAL);
        return;
    }
    piece_set_batch(work, in_place_of(&work->batch, &result->context));
    piece_cancel_orphans(work);
    work->turn = result->turn;
    work->suspicion = (struct suspicion){0};
    piece_requeue(work);
}

static void take_result(piece *work, uint64_t done, const message *result)
{
    step *at = piece_step(work);
    flow *owner = work->flow;
    if (at->work == WORK_SCAN && result->context.type) {
        batch_release(&at->state);
        at->state = batch_share(&result->context);
    }
    bool stopped = done < work->batch.count && (result->error || result->turn);
    if (at->work == WORK_FOLD && result->error && (stopped || work->batch.count == 0)) {
        fail_fold(work, result);
    } else if (work->batch.count == 0 && result->error) {
        piece_fail(work, p3l_error_copy(result->error), true);
    } else if (stopped && done == 0) {
        stop_at_first(work, result);
    } else if (done == 0 && work->batch.count > 0 && at->work != WORK_SOURCE) {
        piece_requeue(work);
    } else {
        if (stopped)
            stop_at_first(piece_split(work, done), result);
        else
            hand_back(work, done);
        finish(work, result);
    }
    if (result->flags & F_EXHAUSTED)
        batch_release(&owner->undrawn);
}

void job_on_result(job *self, const message *result)
{
    piece *work = self->piece;
    step *at = self->step;
    uint64_t done = result->count - min_u64(self->delivered, result->count);
    if (!(result->flags & F_RETURNED)) {
        if (work->partials)
            at->merge_cost = result->hops->busy / work->partial_count + 1;
        else if (result->count > 0)
            step_learn(at, result, &work->batch, result->count);
        job_account(self, result,
                    self->delivered + (result->batch_count ? result->batches->count : 0));
        for (unsigned i = 0; i < at->hops; i++)
            self->route[i]->failed_starts = 0;
    }
    detach(self);
    job_retire(self);
    if (result->flags & F_RETURNED)
        piece_requeue(work);
    else
        take_result(work, min_u64(done, work->batch.count), result);
}
