#include "scheduler/state.h"

/* For tear-down after a failure. After a success it may take as long as it likes. */
#define TEARDOWN_GRACE (1 * SECOND)

enum { UNAVAILABLE = UINT32_MAX };

static bool descends(const flow *self, const flow *ancestor)
{
    while (self && self != ancestor)
        self = self->parent;
    return self != NULL;
}

/* How many jobs would be ahead of one from this flow. */
static unsigned load_for(const replica *self, const flow *work)
{
    if (self->leaving || (self->moving && !self->awaited))
        return UNAVAILABLE;
    if (self->awaited && (self->crew->stage->fresh || !descends(work, self->awaited)))
        return UNAVAILABLE;
    unsigned load = self->awaited ? self->awaited->guests : self->load;
    /* Part of an item must not wait behind other work, whose length nobody knows. */
    return load > 0 && work->parent && self->serving != work ? UNAVAILABLE : load;
}

/* Nodes that were added for tasks take no items of the stream. */
static unsigned places_for(const crew *self, const flow *work)
{
    return work->parent ? self->size : self->degree;
}

static replica *place(crew *self, unsigned number)
{
    while (self->count <= number) {
        replica *added = NEW(replica);
        *added = (replica){.crew = self, .number = self->count};
        *APPEND(self->replicas, self->count) = added;
    }
    return self->replicas[number];
}

/* Among equal loads: a node that is running already, on the host of the hop before, in its lane. */
static unsigned rank_of(const replica *self, const replica *near)
{
    if (!self->node)
        return 3;
    if (!near || !near->node)
        return 0;
    if (NODE_HOST(self->node) != NODE_HOST(near->node))
        return 2;
    return self->number != near->number;
}

replica *crew_pick(crew *self, const flow *work, unsigned depth, const replica *near)
{
    unsigned places = places_for(self, work);
    if (self->stage->static_schedule && !work->parent) {
        replica *next = place(self, self->turn % places);
        return load_for(next, work) < min_u64(depth, UNAVAILABLE) ? next : NULL;
    }
    /* A wide recursion has a loan for every node, and each asks in every round. */
    if (work->parent && work->jobs == 0 && !crew_has_idle(self, work))
        return NULL;
    replica *best = NULL;
    uint64_t least = 4 * (uint64_t)depth;
    for (unsigned i = 0; i < min_u64(self->count, places) && least > 0; i++) {
        replica *next = self->replicas[i];
        uint64_t score = 4 * (uint64_t)load_for(next, work) + rank_of(next, near);
        if (score < least) {
            least = score;
            best = next;
        }
    }
    return least >= 4 && self->count < places ? place(self, self->count) : best;
}

bool crew_has_idle(const crew *self, const flow *work)
{
    if (self->busy < self->size)
        return true;
    /* All have a load, so only one that waits for this flow, or one above it, can be free. */
    for (const flow *lent = work; self->divisible && lent; lent = lent->parent) {
        const replica *lender = lent->lender;
        if (lender && lender->crew == self && lender->awaited == lent && lent->guests == 0 &&
            load_for(lender, work) == 0)
            return true;
    }
    return false;
}

void replica_hire(replica *self, uint64_t near)
{
    run *owner = self->crew->run;
    scheduler *all = owner->scheduler;
    const stage *role = self->crew->stage;
    self->node =
        role->node && self->number == 0 ? role->node : all->io.acquire(all->io.user, role, near);
    self->first_job = all->last_id;
    self->since = self->since ? self->since : all->now;
    HASH_ADD(hh, all->replicas, node, sizeof self->node, self);
    owner->nodes++;
}

void replica_load(replica *self, int change, uint64_t expected)
{
    int busy = (self->load + (unsigned)change > 0) - (self->load > 0);
    self->load += (unsigned)change;
    self->queued += (uint64_t)change * expected;
    self->crew->busy += (unsigned)busy;
    self->crew->run->busy_nodes += (unsigned)busy;
}

void replica_vacate(replica *self)
{
    HASH_DEL(self->crew->run->scheduler->replicas, self);
    self->crew->run->nodes--;
    self->node = self->kill_at = 0;
    self->awaited = NULL;
    self->leaving = self->killed = self->moving = false;
}

void replica_release(replica *self)
{
    const scheduler_io *io = &self->crew->run->scheduler->io;
    if (self->killed)
        return; /* its death is still to be reported */
    io->release(io->user, self->node, !self->crew->stage->fresh);
    replica_vacate(self);
}

void replica_dismiss(replica *self)
{
    run *owner = self->crew->run;
    bool tears_down = self->crew->stage->skeleton->has_setup;
    if (self->node && !self->leaving) {
        self->leaving = true;
        run_send(owner,
                 &(message){M_END, tears_down ? F_ACKNOWLEDGE : 0, self->node, .run = owner->id});
        if (!tears_down)
            replica_release(self);
    }
    if (self->node && owner->failure.error && !self->kill_at) {
        self->kill_at = run_now(owner) + TEARDOWN_GRACE;
        run_scan_by(owner, self->kill_at);
    }
}

void replica_kill(replica *self)
{
    if (!self->killed)
        run_send(self->crew->run, &(message){M_KILL, .node = self->node});
    self->leaving = self->killed = true;
}
