/* What a job tells the scheduler, after engine/nodes/activation.c, lending.c and watcher.c. */
#include "sim.h"

#define STUCK_AFTER (10 * MILLISECOND)

message errand_message(const errand *self, message_kind kind)
{
    return (message){kind, .node = self->worker->number, .run = self->job->run,
                     .job = self->job->job};
}

static batch pack_forest(const forest *trees)
{
    if (trees->count == 0)
        return (batch){0};
    batch packed = values_new(trees->count, 0, true);
    packed.rank = trees->trees->rank;
    for (size_t i = 0; i < trees->count; i++) {
        values_at(packed.data)[i] = trees->trees[i].value;
        set_position(&packed, i, 0);
        packed.span += trees->trees[i].size;
    }
    return packed;
}

static batch pack_one(uint64_t value)
{
    batch packed = values_new(1, 0, false);
    *values_at(packed.data) = value;
    return packed;
}

/* The results of items [from, to) of the job. */
static batch pack_results(const errand *self, uint64_t from, uint64_t to)
{
    const level *all = self->bottom;
    const routine *body = all->move.body;
    const uint64_t *results = values_at(all->out.data);
    uint64_t count = 0;
    for (uint64_t i = from; i < to; i++)
        count += yield_count(body, results[i]);
    if (count == 0)
        return (batch){0};
    bool listed = body->skeleton->changes_count ? self->job->flags & F_ORIGINS : all->in.origins;
    batch packed =
        self->job->target.type ? batch_slice(&all->out, from, count) : values_new(count, 0, listed);
    packed.position = all->in.position + from;
    packed.bytes = count * self->client->item_bytes;
    for (uint64_t i = from, next = 0; i < to; i++)
        for (uint64_t j = 0; j < yield_count(body, results[i]); j++, next++) {
            values_at(packed.data)[next] = yielded(body, results[i], j);
            set_position(&packed, next, position_in(&all->in, i));
        }
    return packed;
}

static batch pack_outcome(const errand *self)
{
    if (self->bottom->forest)
        return pack_forest(self->bottom->forest);
    if (self->job->work != WORK_SINK)
        return pack_results(self, self->published, self->bottom->next);
    self->worker->sink_failed = self->error != NULL;
    bool finishes = (self->job->flags & F_FINAL) && !self->error;
    return finishes ? pack_one(self->worker->sink_sum) : (batch){0};
}

void errand_reply(errand *self)
{
    message *job = self->job, next = errand_message(self, self->dropped ? M_DROPPED : M_RESULT);
    if (self->dropped) {
        hub_report(self->worker, &next);
        return;
    }
    batch results = pack_outcome(self), state = {0};
    uint64_t done = self->bottom->forest ? results.span : self->bottom->next;
    if (job->work == WORK_SCAN || self->turn)
        state = pack_one(self->state);
    /* These come back as the input of another job of the same loan. */
    if (self->turn || self->bottom->forest)
        *note(DEBT_AT, self->turn ? state.data : results.data) = self->ticket->debt;
    job->hops[job->hop] = (hop){self->worker->number,
                                job->hops[job->hop].part,
                                .items = done,
                                .ended = sim.now,
                                .busy = sim.now - self->started - self->idle,
                                .used = results.bytes,
                                .bytes = results.bytes};
    bool goes_on = job->hop + 1 < job->hop_count && results.count > 0;
    next = goes_on ? *job : next;
    next.batches = &results;
    next.batch_count = results.type != NULL;
    next.hops = job->hops;
    next.hop_count = job->hop_count;
    next.count = done;
    next.error = self->error || done < self->bottom->in.count ? self->error : job->error;
    if (goes_on) {
        next.node = job->hops[++next.hop].node;
        hub_forward(self->worker, &next);
    } else {
        next.context = state;
        next.turn = self->turn;
        next.flags |= self->stopped && job->work == WORK_SOURCE ? F_EXHAUSTED : 0;
        hub_report(self->worker, &next);
    }
    batch_release(&results);
    batch_release(&state);
}

static void add_loan(errand *self, level *lender, uint64_t from, message *lend, debt *owed)
{
    lent *added = NEW(lent);
    *added = (lent){lender->loans, ++self->worker->last_loan, from, lender->limit - from,
                    owed,          lend->flags & F_WAITING};
    added->reclaimed = lend->flags & F_RECLAIM;
    owed->lender = self->ticket;
    lender->loans = added;
    lender->limit = from;
    lend->loan = added->id;
    lend->index = self->bottom->next;
    hub_report(self->worker, lend);
}

static uint64_t loan_key(const level *lender)
{
    return key_of_child(lender->key, lender->move.body->index);
}

void errand_lend(errand *self, level *lender, uint64_t from, uint64_t flags)
{
    batch input = values_new(lender->limit - from, from, false);
    memcpy(values_at(input.data), values_at(lender->in.data) + from, input.count * 8);
    message lend = errand_message(self, M_LEND);
    lend.flags = flags;
    lend.work = lender->move.work;
    lend.part = lender->move.body->index;
    lend.key = lender->key;
    lend.count = (flags & F_WAITING) && one_in(2) ? 1000 * lender->move.body->cost : 0;
    lend.batches = &input;
    lend.batch_count = 1;
    if (!lender->forest && lender->key % 2)
        lend.target = batch_view(&lender->out, from, input.count);
    debt *owed = keepsake(sizeof *owed);
    *note(DEBT_AT, input.data) = *note(DEBT_FOR, mix(loan_key(lender), from)) = owed;
    add_loan(self, lender, from, &lend, owed);
    batch_release(&input);
    feats[flags & F_FRESH ? FEAT_fresh_loan : FEAT_loan]++;
}

void errand_reclaim(errand *self, level *lender)
{
    for (size_t i = 0; i < self->job->orphan_count; i++) {
        orphan *lost = &self->job->orphans[i];
        if (lost->key != loan_key(lender) || lost->count == 0 ||
            lost->from + lost->count != lender->limit)
            continue;
        message lend = errand_message(self, M_LEND);
        lend.flags = F_RECLAIM;
        lend.key = lost->key;
        lend.count = lost->from;
        add_loan(self, lender, lost->from, &lend, *note(DEBT_FOR, mix(lost->key, lost->from)));
        lost->count = 0;
        i = SIZE_MAX; /* an earlier loan may end where this one begins */
        feats[FEAT_reclaim]++;
    }
}

void errand_wait(errand *self)
{
    const lent *first = self->top->loans;
    self->top->divisible = false;
    self->awaited = first->id;
    self->waiting_since = sim.now;
    self->worker->phase = PHASE_IDLE;
    message wait = errand_message(self, M_WAIT);
    wait.loan = first->id;
    wait.flags = self->error ? F_UNWANTED : 0;
    if (!first->awaited)
        hub_report(self->worker, &wait);
}

static void collect(errand *self, const lent *ended, const message *join)
{
    level *lender = self->top;
    uint64_t reached = ended->from;
    for (size_t i = 0; i < join->batch_count && !self->error; i++) {
        const batch *next = &join->batches[i];
        REQUIRE((lender->forest ? next->rank : next->position) == reached,
                "the results of a loan are out of place");
        if (!lender->forest)
            memmove(values_at(lender->out.data) + reached, values_at(next->data), next->count * 8);
        else if (!forest_plant_partials(lender->forest, next))
            errand_fail(self, error_of_call("kernel", lender->forest->failed));
        reached += lender->forest ? next->span : next->count;
    }
    if (!self->error && join->error)
        errand_fail(self, p3l_error_copy(join->error));
    REQUIRE(self->error || reached == ended->from + ended->count, "a loan came back incomplete");
}

void errand_join(errand *self, const message *join)
{
    lent *ended = self->top->loans;
    /* An orphan writes to the memory of its dead lender. */
    REQUIRE(ended->reclaimed || ended->debt->users == 0,
            "a loan was joined while a node may write its results");
    self->top->loans = ended->next;
    self->awaited = 0;
    self->idle += sim.now - self->waiting_since;
    if (!self->error)
        collect(self, ended, join);
    free(ended);
}

static uint64_t first_unstarted(const level *self)
{
    return min_u64(max_u64(self->next + self->active, self->strip_end), self->limit);
}

/* Returns whether any items went back. */
static bool hand_back(errand *self, bool held_up)
{
    level *all = self->bottom;
    if (!all->divisible)
        return false;
    uint64_t keep = max_u64(first_unstarted(all), 1);
    bool shrinks = keep < all->limit;
    all->limit = min_u64(keep, all->limit);
    uint64_t finished = min_u64(all->next, all->limit - 1);
    batch prefix = {0};
    if (self->job->hop + 1 == self->job->hop_count && !all->forest &&
        !all->move.body->skeleton->changes_count && finished > self->published) {
        prefix = pack_results(self, self->published, finished);
        self->published = finished;
    }
    message partial = errand_message(self, M_PARTIAL);
    partial.flags = held_up ? F_SLOW : 0;
    partial.count = all->limit;
    partial.batches = &prefix;
    partial.batch_count = prefix.type != NULL;
    if (shrinks || prefix.type)
        hub_report(self->worker, &partial);
    feats[FEAT_hand_back] += shrinks;
    feats[FEAT_early_results] += prefix.type != NULL;
    batch_release(&prefix);
    return shrinks;
}

static bool lend_outermost(errand *self)
{
    level *chosen = NULL;
    for (level *next = self->top; next->outer; next = next->outer)
        if (next->divisible && first_unstarted(next) < next->limit)
            chosen = next;
    if (chosen)
        errand_lend(self, chosen, first_unstarted(chosen), 0);
    return chosen != NULL;
}

void errand_recall(errand *self, bool wanted)
{
    const level *inner = self->top;
    self->eager |= wanted;
    if (self->worker->phase == PHASE_SETUP || hand_back(self, self->in_call) || !wanted ||
        lend_outermost(self))
        return;
    if (self->in_call && self->call_ends > sim.now + STUCK_AFTER && inner->divisible &&
        first_unstarted(inner) > inner->next + 1) {
        message stuck = errand_message(self, M_STUCK);
        hub_report(self->worker, &stuck);
        feats[FEAT_stuck_loop]++;
    }
}
