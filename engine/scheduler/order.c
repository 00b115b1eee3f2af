/* Scans, folds, sinks and the outlet take pieces in order, and folds and sinks see the end. */
#include "scheduler/state.h"

enum {
    /* Cheap partial results wait for this many neighbours, to share one job. */
    FEWEST_MERGED = 16,
    MOST_MERGED = 64,
    CHEAP_MERGE_NS = 20 * MICROSECOND
};

static piece *next_in_turn(const flow *self, const step *gate)
{
    return gate->admitted ? gate->admitted->next : self->pieces;
}

void piece_settle(piece *self)
{
    self->state = PIECE_SETTLED;
    self->suspicion = (struct suspicion){0};
    self->cap = 0;
    batch_release(&self->source);
    piece_cancel_orphans(self);
    piece_consume(self);
    piece_recharge(self);
}

static void admit(flow *self, unsigned index)
{
    step *gate = &self->steps[index];
    for (piece *next; (next = next_in_turn(self, gate));) {
        if (next->step < index || (next->step == index && next->state == PIECE_FAILED))
            return;
        gate->admitted = next;
        if (next->step > index)
            continue;
        if (gate->work == WORK_FOLD) {
            next->batch.rank = gate->next_rank;
            next->batch.span = next->batch.count == 1;
            gate->next_rank += next->batch.count;
        }
        if (gate->work == WORK_FOLD && next->batch.span) {
            gate->crews->passed_alone += !self->parent;
            piece_settle(next);
        } else {
            piece_enqueue(next);
        }
    }
}

/* Whether the last subtree of one and the first of the other are siblings. */
static bool can_merge(const batch *left, const batch *right)
{
    uint64_t size = right->rank & -right->rank;
    return size <= floor_power(left->span) && size <= floor_power(right->span);
}

/* Makes one piece, ready to be folded, of `count` settled ones. */
static void merge(piece *first, size_t count, bool final)
{
    batch *partials = NEW_ARRAY(batch, count);
    partials[0] = batch_share(&first->batch);
    for (size_t i = 1; i < count; i++) {
        partials[i] = batch_share(&first->next->batch);
        piece_free(first->next);
    }
    first->state = PIECE_RUNNING;
    piece_set_batch(first, (batch){0});
    first->partials = partials;
    first->partial_count = count;
    first->final = final;
    piece_recharge(first);
    piece_enqueue(first);
}

static bool is_settled(const piece *self)
{
    return self && self->state == PIECE_SETTLED;
}

/* Merges what is worth it in the row of settled pieces at `first`. Returns the piece after it. */
static piece *merge_row(piece *first, bool cheap)
{
    size_t count = 1;
    bool mergeable = false;
    piece *after = first;
    for (; is_settled(after->next); after = after->next, count++)
        mergeable |= can_merge(&after->batch, &after->next->batch);
    after = after->next;
    /* An operator's failure further left would come first, so a failure hurries them all. */
    if (cheap && !(after && after->state == PIECE_FAILED)) {
        if (mergeable && count >= FEWEST_MERGED)
            merge(first, min_u64(count, MOST_MERGED + 2 * 64), false);
        return after;
    }
    for (piece *left = first; is_settled(left); left = left->next)
        if (is_settled(left->next) && can_merge(&left->batch, &left->next->batch))
            merge(left, 2, false);
    return after;
}

/* Returns how many pieces the flow has if they are all settled, else SIZE_MAX. */
static size_t merge_settled(flow *self, unsigned index)
{
    const step *fold = &self->steps[index];
    bool cheap = fold->merge_cost && fold->merge_cost < CHEAP_MERGE_NS;
    for (piece *next = self->pieces; next && next->step == index && next->state != PIECE_ARRIVED;)
        next = is_settled(next) ? merge_row(next, cheap) : next->next;
    size_t count = 0;
    for (const piece *next = self->pieces; next; next = next->next, count++)
        if (!is_settled(next))
            return SIZE_MAX;
    return count;
}

static void add_final(flow *self, unsigned index)
{
    piece *last = flow_append(self, (batch){0});
    last->step = index;
    last->final = true;
    self->steps[index].admitted = last;
    piece_enqueue(last);
}

static void add_result(flow *self, piece *done)
{
    if (!self->result_count || !batch_extend(&self->results[self->result_count - 1], &done->batch))
        *APPEND(self->results, self->result_count) = batch_share(&done->batch);
    piece_free(done);
}

/* A loan's partial results go back as they are: they join a tree that has more leaves. */
static void close_fold(flow *self, unsigned index, size_t settled)
{
    if (self->parent)
        while (self->pieces)
            add_result(self, self->pieces);
    else if (self->pieces)
        merge(self->pieces, settled, true);
    else if (self->steps[index].crews->stage->skeleton->shape.init.kind != P3L_T_NONE)
        add_final(self, index);
    self->steps[index].closed = true;
}

void flow_advance(flow *self)
{
    bool input_ended = !self->open && self->undrawn.count == 0 && !self->cancelled;
    for (unsigned i = 0; i < self->ordered_count; i++) {
        unsigned index = self->ordered_steps[i];
        step *gate = &self->steps[index];
        if (gate->closed)
            continue;
        if (gate->ordered)
            admit(self, index);
        if (gate->work == WORK_FOLD) {
            size_t settled = merge_settled(self, index);
            if (input_ended && settled != SIZE_MAX &&
                (!self->pieces || self->pieces->step == index))
                close_fold(self, index, settled);
            input_ended &= gate->closed;
        } else if (gate->work == WORK_SINK && input_ended && !self->pieces) {
            add_final(self, index);
            gate->closed = true;
        }
    }
    while (self->parent && flow_outlet(self)->ready)
        add_result(self, flow_outlet(self)->ready);
}

piece *flow_failure(const flow *self)
{
    piece *first = self->pieces;
    while (is_settled(first))
        first = first->next;
    return first && first->state == PIECE_FAILED ? first : NULL;
}

bool flow_is_finished(const flow *self)
{
    return !self->open && self->undrawn.count == 0 && !self->pieces;
}
