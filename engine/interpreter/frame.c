#include "interpreter/frame.h"

enum {
    LONGEST_STRIP = 4096,
    STRIP_NS = 100 * MICROSECOND,
    CAREFUL_ABOVE_NS = 8,          /* an item; the careful loop adds about a third of one */
    TRUSTED_NS = 20 * MICROSECOND, /* less than this says little about the items */
    WORTH_LENDING_NS = 250 * MICROSECOND,
    LOAN_DELAY_NS = 100 * MICROSECOND, /* there and back */
    LONG_LOAN_NS = 2 * MILLISECOND,    /* for each node */
    PREFAULT_AHEAD = 2 * MIB,
    FULL_BYTES = 16 * MIB /* of results, at which a job hands the rest back */
};

size_t frame_first_unstarted(const frame *self)
{
    size_t claimed = self->end;
    if (self->ctx.careful)
        claimed =
            min_u64(claimed, self->cursor + __atomic_load_n(&self->ctx.item, __ATOMIC_ACQUIRE) + 1);
    return min_u64(claimed, self->limit);
}

static void learn_cost(part *body, size_t done, uint64_t nanoseconds)
{
    body->nanoseconds = body->nanoseconds / 2 + (double)nanoseconds;
    body->items = body->items / 2 + (double)done;
    /* The newest strip alone sizes the next, so that suddenly slow items shrink it at once. */
    uint64_t fitting = STRIP_NS * done / max_u64(nanoseconds, 1);
    fitting = min_u64(min_u64(fitting, 8 * body->strip), LONGEST_STRIP);
    size_t strip = body->in_strips && fitting ? floor_power(fitting) : 1;
    body->untimed = strip <= body->strip ? min_u64(TRUSTED_NS / (nanoseconds + 1), 16) : 0;
    body->strip = strip;
}

static size_t run_timed(frame *self, strip_runner *run)
{
    part *body = self->body;
    /* Deep in a recursion there is neither a strip to size nor a loan to weigh. */
    if (self->machine->task_depth > 1 && !body->in_strips)
        return run(self);
    if (body->untimed > 0) {
        body->untimed--;
        return run(self);
    }
    uint64_t start = now_ns() - self->machine->idle;
    size_t done = run(self);
    if (done > 0)
        learn_cost(body, done, now_ns() - self->machine->idle - start);
    return done;
}

static bool worth_lending(const frame *self, size_t left)
{
    const part *body = self->body;
    /* Below the top of a recursion, past costs say nothing about the next task. */
    return self->outer && self->divisible && !self->loans && left > 1 &&
           self->machine->task_depth <= 1 && body->nanoseconds > TRUSTED_NS &&
           body->nanoseconds * (double)left > WORTH_LENDING_NS * body->items;
}

/*
 * A long loop is lent whole, so that the scheduler balances it and no death costs much of it. Of a
 * short one the node keeps its share, and more for the time that the others' spends on its way.
 */
static size_t share_to_keep(const frame *self, size_t left)
{
    double each = self->body->nanoseconds / self->body->items, all = each * (double)left;
    double team = (double)max_u64(self->machine->team, 2);
    if (all > (double)LONG_LOAN_NS * team)
        return 0;
    return min_u64((size_t)((all + LOAN_DELAY_NS * (team - 1)) / team / each + 0.5), left - 1);
}

static bool is_full(const frame *self, uint64_t grown_before)
{
    const emitted *passed = &self->machine->emitted;
    return !self->outer && self->work != WORK_FOLD && self->work != WORK_SINK &&
           self->machine->results.grown - grown_before + passed->count * sizeof(origin) >
               FULL_BYTES;
}

/* Returns the item at which to call it again. */
static size_t prefault_results(const frame *self, size_t next)
{
    if (!self->out)
        return SIZE_MAX;
    size_t size = self->out_type->size;
    size_t count = min_u64(self->limit - next, max_u64(PREFAULT_AHEAD / size, 1));
    machine_prefault(self->machine, item_at(self->out_type, self->out, next), count * size);
    return next + count;
}

size_t frame_run(frame *self, strip_runner *run)
{
    machine *owner = self->machine;
    part *body = self->body;
    uint64_t grown = owner->results.grown;
    size_t next = 0, prefaulted = self->limit >= LONGEST_STRIP ? 0 : SIZE_MAX;
    while (next < self->limit && !owner->error && !owner->stopped && !is_full(self, grown)) {
        if (owner->eager && worth_lending(self, self->limit - next)) {
            frame_claim(self, next, 0);
            owner->host->lend(owner, next + share_to_keep(self, self->limit - next), false);
            continue;
        }
        if (next >= prefaulted)
            prefaulted = prefault_results(self, next);
        size_t count = owner->traced || !body->in_strips ? 1 : body->strip;
        frame_claim(self, next, min_u64(count, self->limit - next));
        self->careful = owner->careful || body->nanoseconds >= CAREFUL_ABOVE_NS * body->items;
        next += run_timed(self, run);
        /* A strip that was cut after an earlier stage had failed further on. */
        if (next >= self->limit && owner->error && !owner->dropped && self->limit < self->in.count)
            machine_forgive(owner);
    }
    self->divisible = false;
    return min_u64(next, self->limit);
}

size_t frame_join(frame *self, size_t done, collector *collect)
{
    machine *owner = self->machine;
    self->divisible = false;
    while (self->loans) {
        loan *lent = self->loans;
        self->loans = lent->next;
        size_t reached = lent->from + lent->count;
        bool wanted = !owner->error;
        owner->host->join(owner, lent, wanted ? collect : NULL, &reached);
        if (wanted)
            done = reached;
    }
    return done;
}

size_t strip_apply(frame *self)
{
    items strip = items_slice(&self->in, self->begin, self->end - self->begin);
    void *out = self->out ? item_at(self->out_type, self->out, self->begin) : NULL;
    return self->body->eval(self, self->body, &strip, out, self->keep);
}

bool collect_in_place(frame *self, const parcel *results)
{
    void *place = item_at(self->out_type, self->out, results->lineage.first);
    memcpy(place, results->items.data, results->items.count * self->out_type->size);
    return machine_adopt(self->machine, self->out_type, place, results->items.count, self->keep);
}
