#include "scheduler/state.h"

/* What a piece costs however few its items: a page of shared memory, and itself. */
enum { PIECE_OVERHEAD = 4 * KIB };

flow *flow_new(run *owner, unsigned step_count)
{
    flow *self = NEW(flow);
    self->run = owner;
    self->step_count = step_count;
    self->steps = NEW_ARRAY(step, step_count + 1);
    self->total = P3L_ENDLESS;
    return self;
}

void flow_begin(flow *self, bool unordered)
{
    for (unsigned i = 0; i <= self->step_count; i++) {
        step *next = &self->steps[i];
        bool is_end = i == self->step_count || next->work == WORK_SINK;
        next->ordered = is_end ? !unordered : next->work == WORK_SCAN || next->work == WORK_FOLD;
        next->pace_since = run_now(self->run);
        if (next->ordered || is_end)
            *APPEND(self->ordered_steps, self->ordered_count) = i;
    }
}

void flow_free(flow *self)
{
    flow_truncate(self, NULL);
    while (flow_outlet(self)->ready)
        piece_free(flow_outlet(self)->ready);
    for (unsigned i = 0; i < self->step_count; i++)
        batch_release(&self->steps[i].state);
    for (size_t i = 0; i < self->result_count; i++)
        batch_release(&self->results[i]);
    batch_release(&self->context);
    batch_release(&self->target);
    free(self->results);
    free(self->ordered_steps);
    free(self->steps);
    free(self);
}

void piece_recharge(piece *self)
{
    uint64_t bytes = PIECE_OVERHEAD + self->batch.bytes;
    if (self->source.data != self->batch.data)
        bytes += self->source.bytes;
    for (size_t i = 0; i < self->partial_count; i++)
        bytes += self->partials[i].bytes;
    /* Only later items can free a settled piece, so it must not hold them back. */
    if (self->state == PIECE_SETTLED)
        bytes = 0;
    self->flow->bytes += bytes - self->charged;
    self->charged = bytes;
}

piece *flow_append(flow *self, batch items)
{
    piece *added = NEW(piece);
    *added = (piece){.flow = self, .label = self->next_label++, .batch = items};
    DL_APPEND(self->pieces, added);
    self->piece_count++;
    piece_recharge(added);
    return added;
}

static void release_partials(piece *self)
{
    for (size_t i = 0; i < self->partial_count; i++)
        batch_release(&self->partials[i]);
    free(self->partials);
    self->partials = NULL;
    self->partial_count = 0;
}

void piece_set_batch(piece *self, batch items)
{
    release_partials(self);
    batch_release(&self->batch);
    self->batch = items;
    piece_recharge(self);
}

static void unlink_piece(piece *self)
{
    flow *owner = self->flow;
    for (unsigned i = 0; i < owner->ordered_count; i++) {
        step *gate = &owner->steps[owner->ordered_steps[i]];
        if (gate->admitted == self)
            gate->admitted = self == owner->pieces ? NULL : self->prev;
    }
    DL_DELETE(owner->pieces, self);
    self->prev = self->next = NULL;
}

void piece_free(piece *self)
{
    if (self->job)
        job_abandon(self->job, true);
    if (self->state == PIECE_READY)
        piece_dequeue(self);
    if (self->prev)
        unlink_piece(self);
    piece_cancel_orphans(self);
    self->flow->bytes -= self->charged;
    self->flow->piece_count--;
    release_partials(self);
    batch_release(&self->batch);
    batch_release(&self->source);
    p3l_error_free(self->error);
    free(self);
}

void flow_truncate(flow *self, piece *last)
{
    self->open = false;
    batch_release(&self->undrawn);
    while (self->pieces && self->pieces->prev != last)
        piece_free(self->pieces->prev);
}

static void split_orphans(piece *self, piece *rest, uint64_t count)
{
    flow *list = self->orphans;
    self->orphans = NULL;
    while (list) {
        flow *moved = list;
        list = moved->sibling;
        piece *heir = moved->index < count ? self : rest;
        moved->index -= heir == rest ? count : 0;
        LL_PREPEND2(heir->orphans, moved, sibling);
    }
}

piece *piece_split(piece *self, uint64_t count)
{
    flow *owner = self->flow;
    piece *rest = NEW(piece);
    *rest = (piece){.flow = owner,
                    .step = self->step,
                    .state = self->state == PIECE_READY ? PIECE_RUNNING : self->state,
                    .label = self->label,
                    .batch = self->batch,
                    .source = self->source,
                    .cap = self->cap,
                    .suspicion = self->suspicion};
    /* Until a step changes their number, each item stands for its own source item. */
    bool aligned = !self->batch.origins && self->weight == self->batch.count &&
                   self->source.count == self->weight;
    rest->weight = aligned ? self->weight - count : self->weight;
    self->weight -= rest->weight;
    self->source = aligned ? batch_take(&rest->source, count) : batch_share(&rest->source);
    self->batch = batch_take(&rest->batch, count);
    split_orphans(self, rest, count);
    DL_APPEND_ELEM(owner->pieces, self, rest);
    owner->piece_count++;
    for (unsigned i = 0; i < owner->ordered_count; i++)
        if (owner->steps[owner->ordered_steps[i]].admitted == self)
            owner->steps[owner->ordered_steps[i]].admitted = rest;
    piece_recharge(self);
    piece_recharge(rest);
    return rest;
}

static void count_as_ready(piece *self, int sign)
{
    step *at = piece_step(self);
    at->ready_count += (uint64_t)sign;
    at->ready_items += (uint64_t)sign * self->batch.count;
    at->ready_bytes += (uint64_t)sign * self->charged;
    self->state = sign > 0 ? PIECE_READY : PIECE_RUNNING;
}

void piece_enqueue(piece *self)
{
    step *at = piece_step(self);
    piece *before = at->ready ? at->ready->queue_prev : NULL;
    if (at->hops > 0) {
        while (before && before->label > self->label)
            before = before == at->ready ? NULL : before->queue_prev;
    } else {
        unlink_piece(self);
        self->flow->run->produced += self->weight;
    }
    DL_APPEND_ELEM2(at->ready, before, self, queue_prev, queue_next);
    count_as_ready(self, 1);
}

void piece_requeue(piece *self)
{
    step *at = piece_step(self);
    piece *after = at->ready;
    while (after && after->label < self->label)
        after = after->queue_next;
    DL_PREPEND_ELEM2(at->ready, after, self, queue_prev, queue_next);
    count_as_ready(self, 1);
}

void piece_dequeue(piece *self)
{
    DL_DELETE2(piece_step(self)->ready, self, queue_prev, queue_next);
    count_as_ready(self, -1);
}

void piece_consume(piece *self)
{
    self->flow->run->produced += self->weight;
    self->flow->run->consumed += self->weight;
    self->weight = 0;
}

void piece_arrive(piece *self, unsigned step_index)
{
    piece_cancel_orphans(self);
    self->step = step_index;
    self->state = PIECE_ARRIVED;
    self->suspicion = (struct suspicion){0};
    self->cap = self->turn = 0;
    self->final = false;
    if (self->batch.count == 0) {
        piece_consume(self);
        piece_free(self);
    } else if (!piece_step(self)->ordered) {
        piece_enqueue(self);
    }
}

void piece_fail(piece *self, p3l_error *error, bool fatal)
{
    flow *owner = self->flow;
    work failed = piece_step(self)->work;
    piece_cancel_orphans(self);
    self->state = PIECE_FAILED;
    self->error = error;
    self->fatal = fatal || failed == WORK_FOLD || failed == WORK_SOURCE || failed == WORK_SINK;
    self->nameless = failed == WORK_FOLD || failed == WORK_SOURCE;
    if (failed == WORK_SOURCE)
        batch_release(&self->source);
    /* It waits where a stand-in would join the stream again. */
    while (failed != WORK_FOLD && self->step < owner->step_count) {
        self->step++;
        if (piece_step(self)->work == WORK_FOLD || piece_step(self)->work == WORK_SINK)
            break;
    }
    if (self->fatal || owner->parent || !owner->run->plan.keep_going)
        flow_truncate(owner, self);
}
