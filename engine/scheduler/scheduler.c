/* Events in, and the round of work that follows them. */
#include "scheduler/state.h"

scheduler *scheduler_new(const scheduler_io *io, unsigned cpus)
{
    scheduler *self = NEW(scheduler);
    self->io = *io;
    scheduler_set_cpus(self, cpus);
    return self;
}

void scheduler_free(scheduler *self)
{
    while (self && self->runs)
        run_free(self->runs);
    free(self);
}

void scheduler_set_cpus(scheduler *self, unsigned cpus)
{
    self->cpus = max_u64(cpus, 1);
}

static void widen(job *asking, crew *team)
{
    team->divisible = true;
    team->size = team->stage->task_degree;
    if (asking->piece)
        job_restart_patience(asking);
}

/* Only a new process can leave a vectorised loop. From now on the stage does without them. */
static void unstick(job *stuck, replica *node)
{
    if (!stuck->piece)
        return;
    node->crew->careful = true;
    stuck->piece->cap = 1;
    replica_kill(node);
}

static void receive_for_job(job *about, replica *from, const message *event)
{
    switch (event->kind) {
    case M_RESULT:
        if (about->piece && ((event->flags & F_RETURNED) || event->hop_count == about->step->hops))
            job_on_result(about, event);
        break;
    case M_PARTIAL:
        if (about->piece)
            job_on_partial(about, event);
        break;
    case M_LEND:
        loan_on_lend(about, from, event);
        break;
    case M_WAIT:
        loan_on_wait(about, event);
        break;
    case M_WIDEN:
        widen(about, from->crew);
        break;
    case M_STUCK:
        unstick(about, from);
        break;
    case M_DROPPED:
        if (!about->piece)
            job_on_dropped(about, from);
        break;
    default:
        break;
    }
}

void scheduler_receive(scheduler *self, const message *event, uint64_t now)
{
    self->now = now;
    replica *from;
    HASH_FIND(hh, self->replicas, &event->node, sizeof event->node, from);
    if (!from)
        return;
    from->crew->run->changed = true;
    job *about;
    HASH_FIND(hh, self->jobs, &event->job, sizeof event->job, about);
    if (event->kind == M_DIED)
        replica_on_death(from, event);
    else if (event->kind == M_ENDED && from->leaving)
        replica_release(from);
    else if (about && about->flow->run == from->crew->run)
        receive_for_job(about, from, event);
}

uint64_t scheduler_pump(scheduler *self, uint64_t now)
{
    self->now = now;
    uint64_t deadline = NEVER;
    run *next;
    DL_FOREACH (self->runs, next) {
        if (next->changed)
            run_step(next);
        if (next->phase == RUN_OVER)
            continue;
        run_scan(next);
        deadline = min_u64(deadline, next->next_scan);
    }
    return deadline;
}
