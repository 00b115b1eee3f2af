/*
 * Loans: parts of one item, which its node has handed out and will wait for. If that node dies they
 * go on as orphans, and when the item is run again it reclaims them on reaching the same frame, so
 * only the dead node's own share is done twice.
 */
#include "scheduler/state.h"

void loan_cancel(flow *self)
{
    self->cancelled = true;
    flow_truncate(self, NULL);
}

void piece_cancel_orphans(piece *self)
{
    while (self->orphans) {
        flow *unclaimed = self->orphans;
        self->orphans = unclaimed->sibling;
        unclaimed->orphaned = false;
        loan_cancel(unclaimed);
    }
}

static void enlist(flow *self)
{
    self->parent->loans++;
    DL_PREPEND(self->run->flows, self);
}

/* Makes the job's last joined loan an open one again, or frees it. */
static void revive_joined(job *self, const replica *dead, const piece *heir)
{
    flow *joined = self->joined;
    if (!joined || (dead && joined->lender != dead))
        return;
    self->joined = NULL;
    if (!heir) {
        flow_free(joined);
        return;
    }
    enlist(joined);
    LL_PREPEND2(self->loans, joined, sibling);
}

void job_orphan_loans(job *self, const replica *dead, piece *heir)
{
    revive_joined(self, dead, heir);
    for (flow **link = &self->loans; *link;) {
        flow *lent = *link;
        if (dead && lent->lender != dead) {
            link = &lent->sibling;
            continue;
        }
        *link = lent->sibling;
        lent->lender = NULL;
        lent->lending_job = NULL;
        lent->awaited = false;
        lent->orphaned = heir && !lent->cancelled;
        lent->index -= min_u64(self->delivered, lent->index);
        if (lent->orphaned)
            LL_PREPEND2(heir->orphans, lent, sibling);
        else
            loan_cancel(lent);
    }
}

static crew *crew_for(const replica *lender, const message *lend)
{
    const run *owner = lender->crew->run;
    for (unsigned i = owner->plan.graph->stage_count; (lend->flags & F_FRESH) && i-- > 0;)
        if (owner->crews[i].stage->fresh && owner->crews[i].stage->part == lend->part)
            return &owner->crews[i];
    return lender->crew;
}

static flow *loan_new(const job *lending, const replica *lender, const message *lend)
{
    flow *self = flow_new(lending->flow->run, 1);
    step *only = self->steps;
    *only = (step){(work)lend->work, crew_for(lender, lend), 1, (unsigned)lend->part};
    flow_begin(self, false);
    self->parent = lending->flow;
    enlist(self);
    if (lend->batch_count == 0) {
        loan_cancel(self);
        return self;
    }
    self->undrawn = batch_share(lend->batches);
    self->context = batch_share(&lend->context);
    self->target = batch_share(&lend->target);
    self->from = self->undrawn.position;
    self->total = self->undrawn.count;
    self->parent_key = lend->key;
    self->key = key_of_child(lend->key, lend->part);
    only->next_rank = self->from;
    if (lend->count > 0) {
        /* The lender has timed some elements, so batches need not start from one. */
        only->items = 1;
        only->slowest_hop = only->all_hops = (double)lend->count / 1000;
        only->largest_batch = self->total;
        only->merge_cost = lend->count / 1000 + 1;
    }
    return self;
}

static flow *reclaim(piece *heir, const message *lend)
{
    for (flow **link = &heir->orphans; *link; link = &(*link)->sibling) {
        flow *found = *link;
        if (found->key == lend->key && found->from == lend->count) {
            *link = found->sibling;
            found->orphaned = false;
            return found;
        }
    }
    return NULL;
}

static void begin_waiting(flow *self)
{
    self->awaited = true;
    self->outer = self->lender->awaited;
    self->lender->awaited = self;
    run_scan_by(self->run, 0);
}

/* A node that lends without being asked need not be asked for a while. */
static uint64_t time_to_leave_alone(const flow *self)
{
    return self->is_timed ? 4 * MILLISECOND : 0;
}

void loan_on_lend(job *lending, replica *lender, const message *lend)
{
    flow *self = lending->piece && (lend->flags & F_RECLAIM) ? reclaim(lending->piece, lend) : NULL;
    if (!self)
        self = loan_new(lending, lender, lend);
    self->id = lend->loan;
    self->index = lend->index;
    self->lending_job = lending;
    self->lender = lender;
    LL_PREPEND2(lending->loans, self, sibling);
    lending->has_lent = true;
    self->is_timed = lend->count > 0 && !(lend->flags & F_RECLAIM);
    job_restart_patience(lending, time_to_leave_alone(self));
    if (!lending->piece)
        loan_cancel(self);
    if (lend->flags & F_WAITING)
        begin_waiting(self);
}

void loan_on_wait(job *lending, const message *wait)
{
    for (flow *self = lending->loans; self; self = self->sibling)
        if (self->id == wait->loan && self->lender->node == wait->node && !self->awaited) {
            if (wait->flags & F_UNWANTED)
                loan_cancel(self);
            begin_waiting(self);
        }
}

static void send_join(flow *self, const piece *failed)
{
    message join = {M_JOIN, .node = self->lender->node, .run = self->run->id,
                    .job = self->lending_job->id, .loan = self->id};
    p3l_error cancelled = {"interrupt", "cancelled"};
    if (self->cancelled) {
        join.error = &cancelled;
    } else {
        join.batches = self->results;
        join.batch_count = self->result_count;
    }
    if (failed) {
        join.error = failed->error;
        join.index = failed->batch.position;
        join.flags = failed->fatal && self->steps->work != WORK_FOLD ? F_FATAL : 0;
        /* An operator's failure further left would come first. */
        for (const piece *settled = self->pieces; settled != failed; settled = settled->next)
            *APPEND(self->results, self->result_count) = batch_share(&settled->batch);
        join.batches = self->results;
        join.batch_count = self->steps->work == WORK_FOLD ? self->result_count : 0;
    }
    run_send(self->run, &join);
    self->lender->awaited = self->outer;
    LL_DELETE2(self->lending_job->loans, self, sibling);
    if (self->lending_job->piece)
        job_restart_patience(self->lending_job, time_to_leave_alone(self));
}

/* Results that lie in, or point to, the lender's own memory may be overwritten after the join. */
static bool results_will_last(const flow *self)
{
    for (size_t i = 0; i < self->result_count; i++) {
        const holding *used = self->results[i].holding;
        for (size_t j = 0; used && j < used->count; j++) {
            uint64_t offset = used->blocks[j]->offset;
            if (holding_find(self->undrawn.holding, offset, 1) ||
                holding_find(self->context.holding, offset, 1))
                return false;
        }
    }
    return !self->target.type;
}

bool loan_try_join(flow *self)
{
    const piece *failed = flow_failure(self);
    if (self->jobs > 0 || self->loans > 0 || self->orphaned || (self->lender && !self->awaited) ||
        !(failed || flow_is_finished(self)))
        return false;
    if (self->lender)
        send_join(self, failed);
    self->parent->loans--;
    DL_DELETE(self->run->flows, self);
    flow *unwanted = self;
    if (self->lender && !failed && !self->cancelled && results_will_last(self)) {
        unwanted = self->lending_job->joined;
        self->lending_job->joined = self;
    }
    if (unwanted)
        flow_free(unwanted);
    return true;
}
