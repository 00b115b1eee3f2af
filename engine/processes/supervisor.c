/* The supervisor's mail, and the hosts and processing elements that it knows. */
#include "processes/supervisor.h"

#include "base/process.h"
#include "runtime/run.h"

static supervisor *supervisor_in(tenant *base)
{
    return CONTAINER_OF(base, supervisor, tenant);
}

void supervisor_send(supervisor *self, const note *letter)
{
    message wrapped = note_wrap(letter, 0, 0);
    self->engine->has_sent = true;
    hub_send(self->engine->hub, &wrapped);
}

void supervisor_answer(supervisor *self, const note *question, note answer)
{
    answer.kind = N_ANSWER;
    answer.party = question->from;
    answer.ticket = question->ticket;
    if (answer.ticket)
        supervisor_send(self, &answer);
}

bool supervisor_has_host(const supervisor *self, unsigned host)
{
    const pool *nodes = &self->engine->pool;
    return host == 0 || (host < nodes->host_count && nodes->hosts[host].slots > 0);
}

/* The elements are the hosts' slots in order, and round again if there are more. */
unsigned supervisor_host_of(const supervisor *self, unsigned place)
{
    const pool *nodes = &self->engine->pool;
    unsigned slots = pool_slots(nodes), slot = slots ? place % slots : 0;
    for (unsigned host = 0; host < nodes->host_count; slot -= nodes->hosts[host++].slots)
        if (slot < nodes->hosts[host].slots)
            return host;
    return 0;
}

static void tell_place(supervisor *self, const note *question)
{
    const child *asker = children_find(self, question->from);
    unsigned workers = self->engine->config.workers, slots = pool_slots(&self->engine->pool);
    unsigned places = asker ? asker->places : workers ? workers : max_u64(slots, 1);
    unsigned place = asker ? asker->place : 0;
    /* Other kernels count as the first element of their host. */
    for (unsigned i = places; (question->from & PARTY_OF_KERNELS) && i-- > 0;)
        if (supervisor_host_of(self, i) == NODE_HOST(question->from))
            place = i;
    supervisor_answer(self, question, (note){.count = places, .size = place + 1});
}

static void send_plugin(supervisor *self, const note *question)
{
    p3l_engine *engine = self->engine;
    note answer = {0};
    const kernel_info *found =
        catalog_find(engine->catalog, question->text ? question->text : "", &answer.error);
    if (found) {
        packing what = {engine->arena, NULL, {TYPE(U8), found->plugin->bytes, found->plugin->len}};
        batch_capture(engine->arena, &what, &answer.items, &answer.error);
        answer.text = found->plugin->path;
    }
    supervisor_answer(self, question, answer);
    batch_release(&answer.items);
    p3l_error_free(answer.error);
    if (found)
        plugin_release(found->plugin);
}

/* Returns how many hosts got it. */
static unsigned broadcast(supervisor *self, note letter)
{
    unsigned count = 0;
    for (unsigned host = 0; host == 0 || host < self->engine->pool.host_count; host++)
        if (supervisor_has_host(self, host)) {
            letter.party = EXCHANGE_OF(host);
            supervisor_send(self, &letter);
            count++;
        }
    return count;
}

static void cancel(supervisor *self, const note *question)
{
    child *unwanted = children_find(self, question->size);
    if (!unwanted) {
        supervisor_answer(self, question, (note){0});
        return;
    }
    const child *parent = children_find(self, question->from);
    unwanted->dropped |= !unwanted->cancelled && question->from && !question->ticket &&
                         !(parent && parent->cancelled);
    if (question->ticket)
        unwanted->awaited = question->ticket;
    child_cancel(unwanted);
}

static void receive(tenant *base, const message *event)
{
    supervisor *self = supervisor_in(base);
    if (event->kind == M_DIED)
        children_bury(self, event);
    if (event->kind != M_PEER || event->to)
        return;
    note letter = note_unwrap(event);
    if (letter.party != SUPERVISOR) {
        driver_ports_deliver(self, &letter);
    } else if (letter.kind == N_SPAWN) {
        children_add(self, &letter);
    } else if (letter.kind == N_CANCEL) {
        cancel(self, &letter);
    } else if (letter.kind == N_PLACE) {
        tell_place(self, &letter);
    } else if (letter.kind == N_KERNEL) {
        send_plugin(self, &letter);
    } else if (letter.kind == N_OBSERVE) {
        note survey = {N_SURVEY, .from = letter.from, .ticket = letter.ticket};
        supervisor_answer(self, &letter, (note){.count = broadcast(self, survey)});
    }
}

static uint64_t notice_lost_hosts(tenant *base, uint64_t now)
{
    (void)now;
    supervisor *self = supervisor_in(base);
    const pool *nodes = &self->engine->pool;
    for (unsigned host = 0; host < nodes->host_count; host++) {
        if (host == self->host_count)
            *APPEND(self->hosts_alive, self->host_count) = false;
        bool was_alive = self->hosts_alive[host];
        self->hosts_alive[host] = supervisor_has_host(self, host);
        if (!was_alive || self->hosts_alive[host])
            continue;
        note lost = {N_LOST, .size = host,
                     .error = error_new("crash", "the host of a channel's writer was lost")};
        error_set_text(&lost.error->host, nodes->hosts[host].name);
        broadcast(self, lost);
        p3l_error_free(lost.error);
    }
    return NEVER;
}

static void on_change(tenant *base, const p3l_run *changed)
{
    supervisor *self = supervisor_in(base);
    if (!changed->graph.stages[0].node)
        driver_ports_ring(self);
    else if (run_is_over(changed->run))
        pthread_cond_broadcast(&self->changed);
}

/* The ports are closed, so no process is left. */
static void supervisor_free(tenant *base)
{
    supervisor *self = supervisor_in(base);
    pthread_mutex_lock(&self->engine->lock);
    self->stopping = true;
    self->engine->tenant = NULL;
    pthread_cond_broadcast(&self->changed);
    pthread_mutex_unlock(&self->engine->lock);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    free(self->hosts_alive);
    free(self);
}

supervisor *supervisor_of(p3l_engine *engine, p3l_error **error)
{
    if (!engine_start(engine, error))
        return NULL;
    if (engine->tenant)
        return supervisor_in(engine->tenant);
    supervisor *self = NEW(supervisor);
    self->tenant = (tenant){.receive = receive,
                            .turn = notice_lost_hosts,
                            .free = supervisor_free,
                            .changed = on_change};
    self->engine = engine;
    pthread_cond_init(&self->changed, NULL);
    if (!thread_start(&self->thread, children_serve, self, 0, error)) {
        free(self);
        return NULL;
    }
    engine->tenant = &self->tenant;
    return self;
}
