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

static void grow(crew *team, unsigned degree)
{
    const stage *role = team->stage;
    if (role->in_process || role->static_schedule || role->work == WORK_SOURCE ||
        role->work == WORK_SINK)
        return;
    uint64_t scaled = (uint64_t)role->degree * degree / team->run->plan.graph->default_degree;
    if (role->by_default)
        team->degree = max_u64(team->degree, min_u64(scaled, P3L_MAX_NODES));
    team->task_degree = max_u64(team->degree, role->fresh ? 0 : max_u64(team->task_degree, degree));
    team->size = team->widened ? team->task_degree : team->degree;
}

void scheduler_set_default_degree(scheduler *self, unsigned degree)
{
    run *next;
    DL_FOREACH (self->runs, next) {
        for (unsigned i = 0; !next->plan.graph->sequential && i < next->plan.graph->stage_count;
             i++)
            grow(&next->crews[i], min_u64(degree, P3L_MAX_NODES));
        next->changed = true;
        run_scan_by(next, 0);
    }
}

bool scheduler_vacate(scheduler *self, uint64_t node)
{
    replica *found;
    HASH_FIND(hh, self->replicas, &node, sizeof node, found);
    const stage *role = found ? found->crew->stage : NULL;
    if (!found || found->leaving || found->moving || role->in_process || role->fresh ||
        role->node || role->work == WORK_SOURCE || role->work == WORK_SINK)
        return false;
    found->moving = found->crew->run->changed = true;
    if (found->load == 0)
        replica_dismiss(found);
    return true;
}

static void widen(job *asking, crew *team)
{
    team->divisible = team->widened = true;
    team->size = team->task_degree;
    if (asking->piece)
        job_restart_patience(asking, 0);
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
