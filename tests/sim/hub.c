/* Between the scheduler and the nodes: the pool, messages both ways, and deaths. */
#include "sim.h"

static size_t live_tickets;
static worker **idle;
static size_t idle_count;

ticket *ticket_of(uint64_t job)
{
    return *note(TICKETS, job);
}

worker *worker_of(uint64_t number)
{
    return *note(WORKERS, number);
}

static void show(const char *direction, const message *letter)
{
    static const char *const kinds[] = {"",       "job",   "recall",  "drop",    "join", "end",
                                        "retire", "kill",  "result",  "partial", "lend", "wait",
                                        "widen",  "stuck", "dropped", "ended",   "died"};
    if (!sim.verbose)
        return;
    printf("# %.6f %s node %" PRIu64 " %s: job %" PRIu64 " loan %" PRIu64 " flags %#" PRIx64
           " count %" PRIu64 " index %" PRIu64 " work %" PRIu64,
           (double)sim.now / SECOND, direction, NODE_SERIAL(letter->node), kinds[letter->kind],
           letter->job, letter->loan, letter->flags, letter->count, letter->index, letter->work);
    for (size_t i = 0; i < letter->batch_count; i++)
        printf(" [%" PRIu64 "+%" PRIu64 "]", letter->batches[i].position, letter->batches[i].count);
    printf(" %s\n", letter->error ? letter->error->message : "");
}

static worker *start_worker(uint64_t kind)
{
    worker *self = keepsake(sizeof *self);
    *APPEND(sim.workers, sim.worker_count) = self;
    self->number = kind | sim.worker_count;
    self->silent_from = NEVER;
    *note(WORKERS, self->number) = self;
    worker_sleep(self, about(MILLISECOND));
    return self;
}

static uint64_t acquire(void *user, const stage *role, uint64_t near)
{
    (void)user;
    bool is_end = role->work == WORK_SOURCE || role->work == WORK_SINK;
    worker *found = NULL;
    while (!found && idle_count > 0 && !role->fresh && !role->in_process && !is_end) {
        found = idle[--idle_count];
        found = found->buried ? NULL : found;
    }
    uint64_t host = is_end ? 0 : one_in(2) ? NODE_HOST(near) : below(sim.hosts);
    if (!found)
        found = start_worker(role->in_process ? NODE_IN_PROCESS : NODE_NUMBER(host, 0));
    client *owner = sim.clients;
    while (role < owner->graph.stages || role >= owner->graph.stages + owner->graph.stage_count)
        owner = owner->next;
    found->client = owner;
    found->role = role;
    owner->most_nodes = max_u64(owner->most_nodes, ++owner->nodes);
    feats[FEAT_thousand_nodes] += owner->nodes == 1000;
    return found->number;
}

static void release(void *user, uint64_t node, bool reusable)
{
    (void)user;
    worker *self = worker_of(node);
    REQUIRE(self->client, "a node was released twice, or after its death");
    REQUIRE(!self->top, "a node was released in the middle of a job");
    REQUIRE(!reusable || !self->role->fresh, "a fresh node was offered for reuse");
    self->client->nodes--;
    self->client = NULL;
    self->ending = false;
    if (reusable && !(node & NODE_IN_PROCESS))
        *APPEND(idle, idle_count) = self;
}

static void issue_ticket(const message *job)
{
    REQUIRE(!ticket_of(job->job), "a job was sent twice");
    ticket *issued = *note(TICKETS, job->job) = keepsake(sizeof *issued);
    live_tickets++;
    issued->hops = job->hop_count;
    client *owner = client_of(job->run);
    for (size_t i = 0; i < job->hop_count; i++)
        REQUIRE(worker_of(job->hops[i].node)->client == owner, "a job goes to another's node");
    const batch *input = job->batches;
    if (job->key)
        issued->debt = *note(DEBT_AT, input->holding->blocks[0]->offset);
    else if (job->batch_count == 1 && !job->turn && job->work != WORK_SOURCE && !input->origins)
        client_drew(owner, input->position + input->count);
}

static void obey_kill(void *subject, message *order)
{
    (void)order;
    worker_die(subject, F_BLAMELESS, error_new("crash", "given up"));
}

static void command(void *user, const message *order)
{
    (void)user;
    show("to", order);
    ticket *about = ticket_of(order->job);
    if (order->kind == M_RETIRE) {
        REQUIRE(!about->retired, "job %" PRIu64 " was retired twice", order->job);
        REQUIRE(about->users == 0, "job %" PRIu64 " was retired while a node runs it", order->job);
        about->retired = true;
        live_tickets--;
        return;
    }
    worker *target = worker_of(order->node);
    REQUIRE(target && target->client, "a command went to a node that the scheduler does not hold");
    if (order->kind == M_JOB)
        issue_ticket(order);
    if (order->kind == M_DROP) {
        REQUIRE(target->client->troubled, "a job was dropped for no reason");
        about->dropped = true;
    }
    target->ending |= order->kind == M_END;
    feats[FEAT_kill_order] += order->kind == M_KILL;
    if (order->kind == M_KILL)
        post(&target->poke_lane, obey_kill, target, order);
    else if (order->kind == M_RECALL || order->kind == M_DROP)
        post(&target->poke_lane, worker_on_poke, target, order);
    else
        post(&target->mail_lane, worker_on_mail, target, order);
}

const scheduler_io hub_io = {acquire, release, command};

static void bury(worker *self, const message *death)
{
    self->buried = true;
    client *owner = self->client;
    if (!owner)
        return;
    owner->nodes--;
    owner->troubled = true;
    self->client = NULL;
    bool is_from_outside = strcmp(death->error->message, "killed") == 0;
    owner->bereaved |= is_from_outside;
    owner->kills += is_from_outside && !(death->flags & F_BLAMELESS);
    /* Nothing can stand in for a source, a sink or a tear-down. */
    owner->may_perish |= is_from_outside && (self->role->work == WORK_SOURCE ||
                                             self->role->work == WORK_SINK || self->ending);
}

static void deliver(void *subject, message *event)
{
    worker *from = subject;
    if (event->kind == M_DIED)
        bury(from, event);
    else if (sim.now >= from->silent_from)
        return;
    show("from", event);
    if (event->kind == M_RESULT && !ticket_of(event->job)->retired)
        ticket_of(event->job)->answered = true;
    scheduler_receive(sim.scheduler, event, sim.now);
}

static void strike(void *subject, message *none);

void hub_report(worker *from, const message *event)
{
    if (sim.faults_left > 0 && one_in(sim.fault_odds)) {
        sim.faults_left--;
        schedule(sim.now + below(3 * sim.latency), one_in(2) ? strike : random_fault, from, NULL);
    }
    post(&from->reply_lane, deliver, from, event);
}

static void pass_on(void *subject, message *job)
{
    if (sim.now < ((worker *)subject)->silent_from)
        worker_on_mail(worker_of(job->node), job);
}

void hub_forward(worker *from, const message *job)
{
    post(&from->forward_lane, pass_on, from, job);
}

void worker_die(worker *self, uint64_t flags, p3l_error *cause)
{
    message death = {M_DIED, flags, self->number, .error = cause};
    if (!(flags & F_UNTRACED)) {
        death.phase = self->phase;
        death.job = self->trace_job;
        death.index = self->trace_index;
        death.key = self->trace_key;
    }
    if (!self->dead) {
        self->dead = true;
        self->silent_from = one_in(2) ? sim.now + below(sim.latency) : NEVER;
        worker_clear(self);
        hub_report(self, &death);
    }
    p3l_error_free(cause);
}

static void kill_from_outside(worker *self, uint64_t flags)
{
    if (!(self->number & NODE_IN_PROCESS))
        worker_die(self, flags, error_new("crash", "killed"));
}

static void strike(void *subject, message *none)
{
    (void)none;
    kill_from_outside(subject, one_in(2) ? F_BLAMELESS : 0);
}

static worker *random_victim(void)
{
    worker *found = NULL;
    bool lenders_only = one_in(2);
    for (size_t i = 0, seen = 0; i < sim.worker_count; i++) {
        worker *next = sim.workers[i];
        bool lends = next->top && (next->top->awaited || next->top->outer);
        if (!next->dead && next->client && (lends || !lenders_only) && one_in(++seen))
            found = next;
    }
    return found;
}

void random_fault(void *unused, message *none)
{
    (void)unused, (void)none;
    worker *victim = random_victim();
    uint64_t kind = below(12), lost_host = 1 + below(sim.hosts);
    if (kind == 0) {
        for (size_t i = 0; i < sim.worker_count; i++)
            kill_from_outside(sim.workers[i], 0);
    } else if (kind == 1) {
        feats[FEAT_lost_host] += lost_host < sim.hosts;
        for (size_t i = 0; i < sim.worker_count; i++)
            if (NODE_HOST(sim.workers[i]->number) == lost_host)
                kill_from_outside(sim.workers[i], F_BLAMELESS | F_UNTRACED);
    } else if (kind == 2) {
        sim.hosts++;
        sim.degree += 1 + below(4);
        scheduler_set_cpus(sim.scheduler, sim.degree);
        scheduler_set_default_degree(sim.scheduler, sim.degree);
    } else if (victim && kind <= 4) {
        feats[FEAT_vacated_node] += scheduler_vacate(sim.scheduler, victim->number);
    } else if (victim) {
        kill_from_outside(victim, one_in(4) ? F_BLAMELESS : 0);
    }
}

void hub_check_end(void)
{
    REQUIRE(live_tickets == 0, "%zu jobs were never retired", live_tickets);
    for (size_t i = 0; i < sim.worker_count; i++) {
        worker *next = sim.workers[i];
        REQUIRE(!next->client && !next->top && !next->inbox_count, "a node was left with work");
        worker_clear(next);
    }
    free(sim.workers);
    free(idle);
    idle = NULL;
    idle_count = 0;
}
