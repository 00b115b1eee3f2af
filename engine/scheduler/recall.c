/*
 * Taking work back. A job is asked to hand back, or lend, what it has not begun: from `spare_at`
 * if one of its stages has an idle node, and from `overdue_at` in any case, which also brings out
 * the results that it has finished. Each time it is asked, the next time comes later.
 */
#include "scheduler/state.h"

#define SCAN_INTERVAL (100 * MICROSECOND)
#define LEND_AFTER (250 * MICROSECOND)
#define SPARE_AFTER (1 * MILLISECOND)
#define OVERDUE_AFTER (10 * MILLISECOND)
#define SOURCE_OVERDUE_AFTER (2 * MILLISECOND)
#define LONGEST_PATIENCE (20 * MILLISECOND)

void run_scan_by(run *self, uint64_t deadline)
{
    self->next_scan = min_u64(self->next_scan, max_u64(deadline, self->last_scan + SCAN_INTERVAL));
}

static bool is_divisible(const job *self)
{
    bool found = false;
    for (unsigned i = 0; i < self->step->hops; i++)
        found |= self->step->crews[i].divisible && !self->step->crews[i].stage->fresh;
    return found;
}

/* Whether it can have items that it has not begun. */
static bool can_shrink(const job *self)
{
    const step *at = self->step;
    if (at->work == WORK_SCAN || at->work == WORK_SINK)
        return false;
    for (unsigned i = 0; !self->flow->parent && i < at->hops; i++)
        if (at->crews[i].stage->static_schedule)
            return false;
    return self->piece->batch.count > 1 || self->was_queued || at->hops > 1;
}

static bool has_idle(const job *self, unsigned hop_index)
{
    return crew_has_idle(&self->step->crews[hop_index], self->flow);
}

static uint64_t deadline_of(const job *self)
{
    if (!self->piece)
        return self->kill_at;
    bool shrinks = can_shrink(self), idle = false;
    for (unsigned i = 0; i < self->step->hops; i++)
        idle |= has_idle(self, i);
    uint64_t deadline = shrinks && self->piece->batch.count > 1 ? self->overdue_at : NEVER;
    return idle && (shrinks || is_divisible(self)) ? min_u64(deadline, self->spare_at) : deadline;
}

void job_set_deadlines(job *self, uint64_t ahead)
{
    const step *at = self->step;
    uint64_t due = ahead + self->expected;
    self->overdue_at = self->sent + 2 * due + OVERDUE_AFTER;
    if (at->work == WORK_SOURCE)
        self->overdue_at = self->sent + self->expected + SOURCE_OVERDUE_AFTER;
    self->patience = is_divisible(self) ? LEND_AFTER : SPARE_AFTER;
    /* A job that waits its turn on one node may as well go to another. */
    bool prompt = at->hops == 1 &&
                  (self->was_queued || (at->crews->divisible && self->piece->batch.count <= 1));
    self->spare_at = self->sent + max_u64(self->patience, prompt ? 0 : due + due / 2 + LEND_AFTER);
    run_scan_by(self->flow->run, deadline_of(self));
}

static void recall(job *self, uint64_t now)
{
    bool overdue = now >= self->overdue_at && can_shrink(self);
    for (unsigned i = 0; i < self->step->hops; i++) {
        bool idle = has_idle(self, i);
        if (idle || overdue)
            run_send(self->flow->run, &(message){M_RECALL, idle ? F_EAGER : 0, self->route[i]->node,
                                                 .job = self->id});
    }
    self->spare_at = now + self->patience;
    self->patience = min_u64(2 * self->patience, LONGEST_PATIENCE);
    if (overdue)
        self->overdue_at = now + (now - self->sent);
}

static void kill_route(job *zombie)
{
    zombie->kill_at = NEVER;
    for (unsigned i = 0; i < zombie->step->hops; i++)
        if (zombie->route[i])
            replica_kill(zombie->route[i]);
}

static uint64_t scan_leavers(const run *self, uint64_t now)
{
    uint64_t next = NEVER;
    for (unsigned i = 0; i < self->plan.graph->stage_count; i++)
        for (unsigned j = 0; j < self->crews[i].count; j++) {
            replica *node = self->crews[i].replicas[j];
            if (node->kill_at && node->kill_at <= now)
                replica_kill(node);
            else if (node->kill_at)
                next = min_u64(next, node->kill_at);
        }
    return next;
}

void run_scan(run *self)
{
    uint64_t now = run_now(self);
    if (now < self->next_scan)
        return;
    self->last_scan = now;
    self->next_scan = NEVER;
    if (self->failure.error)
        run_scan_by(self, scan_leavers(self, now));
    job *next;
    DL_FOREACH (self->jobs, next) {
        uint64_t deadline = deadline_of(next);
        if (deadline <= now) {
            if (next->piece)
                recall(next, now);
            else
                kill_route(next);
            deadline = deadline_of(next);
        }
        run_scan_by(self, deadline);
    }
}

void job_restart_patience(job *self, uint64_t delay)
{
    self->patience = LEND_AFTER;
    self->spare_at = run_now(self->flow->run) + LEND_AFTER + delay;
    run_scan_by(self->flow->run, self->spare_at);
}
