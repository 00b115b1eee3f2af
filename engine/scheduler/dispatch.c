/* What to send next, and how much of it. */
#include "scheduler/state.h"

/* A job costs some 100 microseconds in all; a result may be held up for as long as its batch takes.
 */
#define BATCH_NS (10 * MILLISECOND)
#define SHORTEST_BATCH_NS (500 * MICROSECOND)
/* Jobs come to the driver no more often than this, up to the longest batch. */
#define JOB_INTERVAL_NS (400 * MICROSECOND)
#define LONGEST_BATCH_NS (250 * MILLISECOND)
/* So that a batch is still in the cache when the next stage reads it, and fits a block of 4 MiB. */
#define BATCH_BYTES (3584 * KIB)
/* Of results that wait for the next step. */
#define BACKLOG_BYTES (8 * MIB)
/* Of a whole flow, most of it then results that wait behind a slow item. */
#define FLOW_BYTES (64 * MIB)
#define FLOW_BYTES_A_CPU (16 * MIB)

enum { GROWTH = 16, GROWTH_AFTER_SLOW = 4 };

void step_set_pace(step *self, pace next, uint64_t now)
{
    self->time_in[self->pace] += now - self->pace_since;
    self->pace = next;
    self->pace_since = now;
}

void step_learn(step *self, const message *result, const batch *input, uint64_t items)
{
    uint64_t slowest = 0, total = 0, out = 0;
    for (size_t i = 0; i < self->hops; i++) {
        const hop *passed = &result->hops[i];
        slowest = max_u64(slowest, passed->busy);
        total += passed->busy;
        out = max_u64(out, passed->bytes);
        self->used[i] = self->used[i] / 2 + (double)passed->used;
    }
    double in = input->count ? (double)input->bytes / (double)input->count * (double)items : 0;
    self->items = self->items / 2 + (double)items;
    self->slowest_hop = self->slowest_hop / 2 + (double)slowest;
    self->all_hops = self->all_hops / 2 + (double)total;
    self->bytes_in = self->bytes_in / 2 + in;
    self->bytes_out = self->bytes_out / 2 + (double)out;
    self->largest_batch = max_u64(self->largest_batch, items);
}

static unsigned nodes_of(const step *self)
{
    unsigned nodes = 0;
    for (unsigned i = 0; i < self->hops; i++)
        nodes += self->crews[i].size;
    return nodes;
}

/* One job at a time on each node, where a second could not be taken back or repeated. */
static unsigned depth_of(const flow *owner, const step *self)
{
    enum { SINK_DEPTH = 8 }; /* it alone takes the batches of a whole farm, however small */
    bool single = owner->run->plan.retries == 0 || owner->run->plan.graph->sequential ||
                  self->crews->stage->fresh || self->work == WORK_SCAN || self->work == WORK_SOURCE;
    return single                                                          ? 1
           : self->work == WORK_SINK && self->bytes_in < BATCH_BYTES / 8.0 ? SINK_DEPTH
                                                                           : 2;
}

/* Enough for every node to have a job, and those of the widest stage the next. */
static unsigned most_jobs(const flow *owner, const step *self)
{
    if (self->work == WORK_SCAN)
        return 1;
    unsigned widest = 0;
    for (unsigned i = 0; i < self->hops; i++)
        widest = max_u64(widest, self->crews[i].size);
    return nodes_of(self) + (depth_of(owner, self) - 1) * widest;
}

static uint64_t items_within(const step *self, double budget, double spent)
{
    double items = spent > 0 ? budget * self->items / spent : (double)UINT32_MAX;
    return items < 1 ? 1 : items < (double)UINT32_MAX ? (uint64_t)items : UINT32_MAX;
}

static uint64_t batch_time(const flow *owner, const step *self)
{
    const run *whole = owner->run;
    /* Nodes that share a CPU take longer, by the clock, over the same work. */
    uint64_t sharing = min_u64(max_u64(whole->busy_nodes / whole->scheduler->cpus, 1), 8);
    uint64_t time =
        max_u64(BATCH_NS * sharing, min_u64(JOB_INTERVAL_NS * nodes_of(self), LONGEST_BATCH_NS));
    /* Each batch of a scan also pays for moving its state. */
    return max_u64(time, 200 * self->state.bytes);
}

/* The size that suits the step, whatever is left to do. */
static uint64_t steady_size(const flow *owner, const step *self)
{
    if (self->crews->stage->fresh || owner->run->plan.retries == 0)
        return self->work == WORK_SINK || self->work == WORK_SOURCE ? 1024 : 1;
    for (unsigned i = 0; !owner->parent && i < self->hops; i++)
        if (self->crews[i].stage->batch)
            return min_u64(self->crews[i].stage->batch, 64 * MIB);
    uint64_t size = items_within(self, (double)batch_time(owner, self), self->slowest_hop);
    size = min_u64(size, max_u64(GROWTH * self->largest_batch, 1));
    /* One item alone is never sent to be folded, so nothing would be learnt. */
    size = max_u64(size, self->work == WORK_FOLD ? 2 : 1);
    /* A loan's items are in memory already, and its results have their place. */
    if (!owner->parent || (!owner->target.type && self->work != WORK_FOLD)) {
        double bytes = self->bytes_in > self->bytes_out ? self->bytes_in : self->bytes_out;
        size = min_u64(size, items_within(self, (double)(BATCH_BYTES + self->state.bytes), bytes));
    }
    return size;
}

/* Earlier steps may change the number of items, so theirs say nothing of how many are to come. */
static bool expects_more(const flow *owner, const step *self)
{
    bool more = owner->open || (self != owner->steps && owner->undrawn.count > 0);
    for (const step *earlier = owner->steps; !more && earlier < self; earlier++)
        more = earlier->ready || earlier->running > 0;
    return more;
}

static uint64_t next_size(const flow *owner, const step *self, const piece *first)
{
    const run_plan *plan = &owner->run->plan;
    uint64_t size = steady_size(owner, self), nodes = nodes_of(self);
    nodes -= owner->is_timed && !owner->awaited && nodes > 1; /* the lender has its own share */
    const stage *leading = self->crews->stage;
    bool fixed = !owner->parent && (leading->batch || leading->static_schedule);
    if (first && first->cap && !fixed)
        size = min_u64(size, first->cap);
    if (plan->window && !owner->parent)
        size = min_u64(size, max_u64(plan->window / most_jobs(owner, self), 1));
    if (nodes <= 1 || fixed || expects_more(owner, self))
        return size;
    /* Towards the end batches shrink, so that the nodes finish together. */
    uint64_t left = min_u64(owner->undrawn.count, UINT64_MAX / 2) + self->ready_items;
    uint64_t total = self == owner->steps ? owner->total : P3L_ENDLESS;
    uint64_t shortest = min_u64(items_within(self, SHORTEST_BATCH_NS, self->slowest_hop),
                                total / nodes + (total % nodes != 0));
    uint64_t share = max_u64(left / (2 * nodes), max_u64(shortest, 1));
    /* No job for a mere remnant. */
    return min_u64(size, left < share + share / 2 && nodes * share < total ? left : share);
}

static bool is_backed_up(const step *self)
{
    return self->ready_bytes > BACKLOG_BYTES && self->ready_count >= max_u64(2 * nodes_of(self), 2);
}

static bool is_over_budget(const flow *self)
{
    uint64_t working = min_u64(self->run->nodes, self->run->scheduler->cpus);
    return self->bytes > max_u64(FLOW_BYTES, min_u64(FLOW_BYTES_A_CPU * working, GIB)) &&
           self->piece_count > 2 * self->run->nodes + 2;
}

static bool consumer_is_busy(const flow *self)
{
    return !self->parent && (flow_outlet(self)->ready || self->run->taking);
}

static bool may_overdraw(const flow *self)
{
    return self->jobs == 0 && !consumer_is_busy(self) &&
           !(self->parent == NULL && self->run->pending.error);
}

static bool is_held(const flow *owner, const step *self, const piece *first)
{
    if (owner->parent)
        return false; /* its lender will hold all of its results anyway */
    if (owner->run->plan.graph->sequential)
        return consumer_is_busy(owner) || flow_failure(owner);
    if (self->work != WORK_FOLD && is_backed_up(self + 1))
        return true;
    bool adds_bytes = !first || self->bytes_out > 1.5 * self->bytes_in;
    return adds_bytes && first != owner->pieces && is_over_budget(owner);
}

static uint64_t window_room(const flow *self)
{
    const run *whole = self->run;
    if (self->parent || !whole->plan.window)
        return UINT64_MAX;
    return whole->plan.window - min_u64(whole->drawn - whole->consumed, whole->plan.window);
}

uint64_t flow_room(const flow *self)
{
    const step *first = self->steps;
    if (is_backed_up(first) || (is_over_budget(self) && (first->ready || !may_overdraw(self))))
        return 0;
    uint64_t wanted = 2 * steady_size(self, first) * most_jobs(self, first);
    return min_u64(wanted - min_u64(first->ready_items, wanted), window_room(self));
}

static bool choose_route(const flow *owner, step *self, replica **route)
{
    /* Along a route, a node's load includes jobs that have not reached it or have left it. */
    unsigned depth = self->hops > 1 ? UINT32_MAX : depth_of(owner, self);
    for (unsigned i = 0; i < self->hops; i++)
        if (!(route[i] = crew_pick(&self->crews[i], owner, depth, i ? route[i - 1] : NULL)))
            return false;
    return true;
}

static void draw(flow *self, uint64_t count)
{
    piece *drawn = flow_append(self, batch_take(&self->undrawn, count));
    if (!self->parent) {
        drawn->source = batch_share(&drawn->batch);
        drawn->weight = count;
        self->run->drawn += count;
    }
    piece_arrive(drawn, 0);
    flow_advance(self);
}

static void take_batch(flow *owner, step *self)
{
    piece *first = self->ready;
    uint64_t size = next_size(owner, self, first);
    piece_dequeue(first);
    if (first->batch.count > size) {
        piece *rest = piece_split(first, size);
        rest->cap = rest->cap < UINT32_MAX ? rest->cap * GROWTH_AFTER_SLOW : 0;
        piece_requeue(rest);
    }
}

/* Returns PACES if it got anywhere, and otherwise why not. */
static pace dispatch_one(flow *owner, step *self, bool overdraw)
{
    bool draws = !self->ready && self == owner->steps && owner->undrawn.count > 0;
    if (!self->ready && !draws && !owner->open && owner->undrawn.count == 0)
        return PACE_DRAINED;
    if (!self->ready && !draws)
        return self->running < nodes_of(self) ? PACE_STARVED : PACE_FULL;
    if (self->running >= most_jobs(owner, self) ||
        (owner->run->plan.graph->sequential && owner->jobs > 0))
        return PACE_FULL;
    if ((!overdraw && is_held(owner, self, self->ready)) || (draws && window_room(owner) == 0))
        return PACE_HELD;
    replica *route[MAX_HOPS];
    if (!choose_route(owner, self, route))
        return PACE_FULL;
    if (draws) {
        uint64_t size = min_u64(next_size(owner, self, NULL), window_room(owner));
        draw(owner, min_u64(size, owner->undrawn.count));
        if (!self->ready)
            return PACES; /* a single item needs no folding */
    }
    piece *work = self->ready;
    if (draws)
        piece_dequeue(work);
    else
        take_batch(owner, self);
    job_send(work, route, !self->ready && (self != owner->steps || owner->undrawn.count == 0));
    return PACES;
}

static step *earliest_step(const flow *self)
{
    step *earliest = self->steps;
    for (step *next = earliest + 1; next < flow_outlet(self); next++)
        if (next->ready && (!earliest->ready || next->ready->label <= earliest->ready->label))
            earliest = next;
    return earliest;
}

void flow_dispatch(flow *self)
{
    /* Later steps first: they free memory, and bring results sooner. */
    for (step *next = flow_outlet(self); next-- > self->steps;) {
        pace stopped;
        while ((stopped = dispatch_one(self, next, false)) == PACES)
            continue;
        step_set_pace(next, stopped, run_now(self->run));
    }
    while (may_overdraw(self) && dispatch_one(self, earliest_step(self), true) == PACES)
        continue;
}
