/*
 * Nodes that are alive but get nowhere: past a kernel's timeout, stopped by a signal, or never
 * starting. Time counts only as far as the hub was there to see it, so a whole program that is
 * suspended and resumed loses no worker.
 */
#include "nodes/hub_state.h"

#define SLOWEST_ROUND (250 * MILLISECOND)
#define FASTEST_ROUND (5 * MILLISECOND)
#define STOPPED_LIMIT (2 * SECOND)
#define STARTING_LIMIT (60 * SECOND)

static uint64_t round_for(uint64_t timeout)
{
    return timeout ? min_u64(max_u64(timeout / 8, FASTEST_ROUND), SLOWEST_ROUND) : SLOWEST_ROUND;
}

void hub_watch(hub *self, uint64_t timeout)
{
    if (self->next_tick == NEVER)
        self->last_tick = now_ns();
    self->next_tick = min_u64(self->next_tick, self->last_tick + round_for(timeout));
}

static void check_timeout(member *self, const node_slot *slot, uint64_t elapsed)
{
    uint64_t calls = slot->trace.calls, timeout = slot->timeout;
    bool same_call = calls == self->last_calls && slot->trace.phase == PHASE_RUNNING;
    self->in_call = same_call ? self->in_call + elapsed : 0;
    self->last_calls = calls;
    if (!timeout || self->in_call < timeout)
        return;
    /* It may move on to another item before the signal lands. */
    self->timed_out.phase = PHASE_RUNNING;
    self->timed_out.job = slot->trace.job;
    self->timed_out.part = slot->trace.part;
    self->timed_out.index = slot->trace.index;
    if (slot->trace.calls == calls)
        member_kill(self, F_TIMED_OUT,
                    error_new("timeout", "the kernel took longer than its timeout of %g s",
                              (double)timeout / SECOND));
}

static void inspect(member *self, uint64_t elapsed, uint64_t stopped_limit)
{
    const node_slot *slot = slot_at(self->hub, self->slot);
    if (process_is_stopped(&self->process)) {
        self->stopped += elapsed;
        if (self->stopped > stopped_limit)
            member_kill(self, F_BLAMELESS, error_new("crash", "the worker was stopped"));
        return;
    }
    self->stopped = 0;
    self->starting += slot->trace.phase == PHASE_STARTING ? elapsed : 0;
    if (self->starting > STARTING_LIMIT)
        member_kill(self, F_HOPELESS,
                    error_new("launch", "the worker %s did not start within %d s",
                              self->hub->config.node_program, (int)(STARTING_LIMIT / SECOND)));
    check_timeout(self, slot, elapsed);
}

static uint64_t patrol(hub *self, uint64_t now)
{
    if (now < self->next_tick)
        return self->next_tick;
    uint64_t timeout = 0;
    for (const held_job *job = self->jobs; job; job = job->hh.next)
        if (job->timeout && (!timeout || job->timeout < timeout))
            timeout = job->timeout;
    uint64_t elapsed = min_u64(now - self->last_tick, 2 * round_for(timeout));
    for (member *next = self->members; next; next = next->hh.next)
        if (next->spawned && !next->death_flags)
            inspect(next, elapsed, timeout ? min_u64(timeout, STOPPED_LIMIT) : STOPPED_LIMIT);
    bool quiet = inline_nodes_reap(self, 0) && !self->jobs && !self->ending;
    self->last_tick = now;
    self->next_tick = quiet ? NEVER : now + round_for(timeout);
    return self->next_tick;
}

uint64_t hub_tick(hub *self, uint64_t now)
{
    return min_u64(patrol(self, now), exchange_deadline(self->exchange));
}
