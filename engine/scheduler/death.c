/*
 * A node has died: every job on a route through it is sent again. The job that it was running comes
 * under suspicion, and is traced from then on, so that a second death names one call of one item.
 */
#include "scheduler/state.h"

enum {
    FEWEST_STARTS = 3,
    /* An item whose deaths never fall in the same call is given up after this many. */
    MOST_DEATHS = 64
};

static p3l_error *describe(const replica *dead, const message *death, bool names_kernel)
{
    p3l_error *error = p3l_error_copy(death->error);
    const stage *role = dead->crew->stage;
    const p3l_skeleton *where = skeleton_part(role->root, names_kernel ? death->part : role->part);
    error_set_text(&error->stage, where->name);
    return error;
}

/* Leaves the piece only the item at `index`, and puts back those around it, free of suspicion. */
static piece *isolate(piece *work, uint64_t index)
{
    piece *before = NULL;
    if (index > 0) {
        before = work;
        work = piece_split(before, index);
    }
    piece *after = work->batch.count > 1 ? piece_split(work, 1) : NULL;
    if (after) {
        after->suspicion = (struct suspicion){0};
        piece_requeue(after);
    }
    if (before)
        before->suspicion = (struct suspicion){0};
    return work;
}

static bool is_out_of_tries(struct suspicion *record, bool located, const message *death,
                            unsigned retries)
{
    if (located && record->located && record->key != death->key)
        record->deaths = 0;
    record->traced = true;
    record->located = located;
    record->key = death->key;
    record->deaths++;
    record->deaths_in_all++;
    return (death->flags & F_TIMED_OUT) || retries == 0 ||
           (located && (record->deaths > retries || record->deaths_in_all > MOST_DEATHS + retries));
}

static void blame(piece *work, const job *lost, const replica *dead, const message *death)
{
    bool located = lost->traced && death->job == lost->id;
    piece *guilty = work;
    if (located && lost->step->work != WORK_FOLD && work->batch.count > 1)
        guilty = isolate(work, min_u64(death->index - lost->delivered, work->batch.count - 1));
    if (is_out_of_tries(&guilty->suspicion, located, death, work->flow->run->plan.retries))
        piece_fail(guilty, describe(dead, death, located), false);
    else
        piece_requeue(guilty);
    if (guilty != work)
        piece_requeue(work);
}

static bool is_suspect(const job *lost, const message *death, bool was_killed)
{
    bool was_running = death->job == lost->id && death->phase == PHASE_RUNNING;
    if (lost->flow->run->plan.retries > 0)
        return was_running && !was_killed && !(death->flags & F_BLAMELESS);
    /* It may not be sent again if it can have begun. */
    return (death->job == lost->id && death->phase != PHASE_SETUP) || lost->has_lent ||
           (death->flags & F_UNTRACED);
}

static bool is_on_route(const job *self, const replica *node)
{
    bool found = false;
    for (unsigned i = 0; i < self->step->hops; i++)
        found |= self->route[i] == node;
    return found;
}

static void lose(job *lost, replica *dead, const message *death, bool was_killed)
{
    piece *work = lost->piece;
    job_orphan_loans(lost, dead, work);
    if (work) {
        dead->stats.retries++;
        job_abandon(lost, false);
        bool is_end = lost->step->work == WORK_SOURCE || lost->step->work == WORK_SINK;
        /* A node of the pool may have been dead before it was given the role. */
        if (is_end && (death->job >= dead->first_job || dead->stats.batches > 0 ||
                       (death->flags & F_UNTRACED)))
            piece_fail(work, describe(dead, death, false), true);
        else if (!is_end && is_suspect(lost, death, was_killed))
            blame(work, lost, dead, death);
        else
            piece_requeue(work);
    }
    job_on_dropped(lost, dead);
}

/* Newest first, so that pieces go back into their queues in their order. */
static job *last_job_on(const run *owner, const replica *node)
{
    for (job *next = owner->jobs ? owner->jobs->prev : NULL; next; next = next->prev) {
        if (is_on_route(next, node))
            return next;
        if (next == owner->jobs)
            break;
    }
    return NULL;
}

static bool keeps_failing_to_start(replica *self, const message *death, bool was_killed)
{
    if (death->flags & F_HOPELESS)
        return true;
    if (was_killed || (death->flags & F_BLAMELESS) ||
        (death->phase != PHASE_STARTING && death->phase != PHASE_SETUP))
        return false;
    return ++self->failed_starts >= max_u64(self->crew->run->plan.retries + 1, FEWEST_STARTS);
}

void replica_on_death(replica *self, const message *death)
{
    run *owner = self->crew->run;
    work role = self->crew->stage->work;
    bool was_killed = self->killed, was_idle = self->load == 0;
    bool in_teardown = self->leaving && !was_killed;
    replica_vacate(self);
    if (keeps_failing_to_start(self, death, was_killed) || in_teardown)
        run_fail(owner, describe(self, death, death->phase == PHASE_SETUP));
    for (job *lost; (lost = last_job_on(owner, self));)
        lose(lost, self, death, was_killed);
    /* What a source or a sink knew has gone with it. */
    if (was_idle && role == WORK_SINK && owner->phase == RUN_WORKING)
        run_fail(owner, describe(self, death, false));
    if (was_idle && role == WORK_SOURCE && owner->top->undrawn.count > 0)
        piece_fail(flow_append(owner->top, (batch){0}), describe(self, death, false), true);
}
