#include "runtime/engine.h"

#include "base/machine_limits.h"
#include "base/process.h"
#include "nodes/worker.h"
#include "runtime/agent.h"
#include "runtime/locate.h"
#include "runtime/run.h"

#include <limits.h>
#include <unistd.h>
#include <utlist.h>

#define DEFAULT_STACK (256 * MIB)
#define SMALLEST_STACK (256 * KIB)

/* For the event loop, the hub, and what libzmq opens without asking. */
enum { DESCRIPTORS_TO_START = 24 };

static void on_resident_dropped(residents *all, uint64_t id)
{
    p3l_engine *self = CONTAINER_OF(all, p3l_engine, residents);
    if (self->cluster)
        cluster_forget(self->cluster, id);
}

p3l_engine *p3l_engine_new(const p3l_config *config, p3l_error **error)
{
    p3l_config given = config ? *config : (p3l_config){0};
    if (given.workers > P3L_MAX_NODES) {
        fail(error, "limit", "%u workers are past the limit of %d nodes", given.workers,
             P3L_MAX_NODES);
        return NULL;
    }
    if (given.stack_bytes && given.stack_bytes < SMALLEST_STACK) {
        fail(error, "usage", "a stack of %zu bytes is too small: --stack must be at least 256K",
             given.stack_bytes);
        return NULL;
    }
    p3l_engine *self = NEW(p3l_engine);
    pthread_mutex_init(&self->lock, NULL);
    given.prefix = given.prefix ? must_strdup(given.prefix) : locate_prefix();
    given.node_program =
        given.node_program
            ? must_strdup(given.node_program)
            : locate_node_program(given.prefix, given.provider != NULL, &self->no_program);
    given.stack_bytes = given.stack_bytes ? given.stack_bytes : DEFAULT_STACK;
    self->config = given;
    self->catalog = catalog_new(given.prefix);
    self->config.cluster = (p3l_cluster){0}; /* the plan has its own copies */
    residents_open(&self->residents, on_resident_dropped);
    self->pool.engine = self;
    if (!cluster_plan_make(&self->plan, &given.cluster, given.node_program, cpus_available(),
                           error)) {
        p3l_engine_free(self);
        return NULL;
    }
    pool_add_host(&self->pool, NULL);
    self->pool.hosts->slots = self->plan.own_slots;
    return self;
}

static void stop(p3l_engine *self)
{
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    poller_wake_by(&self->poller, 0);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
}

void p3l_engine_free(p3l_engine *engine)
{
    if (!engine)
        return;
    bool arena_is_unused = true;
    if (engine->hub) {
        stop(engine);
        if (engine->tenant)
            engine->tenant->free(engine->tenant);
        scheduler_free(engine->scheduler);
        cluster_free(engine->cluster);
        engine->cluster = NULL;
        arena_is_unused = hub_free(engine->hub);
        poller_close(&engine->poller);
    }
    pool_free(&engine->pool);
    files_release(engine->files);
    residents_free(&engine->residents);
    if (arena_is_unused)
        arena_free(engine->arena);
    catalog_free(engine->catalog);
    cluster_plan_free(&engine->plan);
    p3l_error_free(engine->no_program);
    free((void *)engine->config.prefix);
    free((void *)engine->config.node_program);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

bool engine_join_hosts(p3l_engine *self, p3l_error **error)
{
    if (!cluster_plan_has_others(&self->plan))
        return true;
    pthread_mutex_lock(&self->lock);
    bool joined = engine_start(self, error) &&
                  (self->cluster || (self->cluster = cluster_new(self, error))) &&
                  cluster_join(self->cluster, error);
    pthread_mutex_unlock(&self->lock);
    return joined;
}

/* Starts the hosts only if they must be asked how many CPUs they have. */
unsigned p3l_default_degree(p3l_engine *engine)
{
    if (engine->config.workers)
        return engine->config.workers;
    const host_list *listed = &engine->plan.hosts;
    uint64_t slots = engine->plan.own_slots;
    bool known = true;
    for (size_t i = 0; i < listed->count; i++) {
        slots += listed->hosts[i].slots;
        known &= listed->hosts[i].slots > 0;
    }
    if (cluster_plan_has_others(&engine->plan) && (known || engine_join_hosts(engine, NULL))) {
        pthread_mutex_lock(&engine->lock);
        if (engine->cluster && cluster_is_settled(engine->cluster))
            slots = pool_slots(&engine->pool);
        pthread_mutex_unlock(&engine->lock);
    }
    return min_u64(max_u64(slots, 1), P3L_MAX_NODES);
}

void engine_send(p3l_engine *self, const message *command)
{
    self->has_sent = true;
    if (!self->cluster || cluster_send(self->cluster, command))
        hub_send(self->hub, command);
}

void engine_flush_output(p3l_engine *self)
{
    hub_flush_output(self->hub);
    if (!cluster_plan_has_others(&self->plan))
        return;
    pthread_mutex_lock(&self->lock);
    if (self->cluster)
        cluster_flush_output(self->cluster);
    pthread_mutex_unlock(&self->lock);
}

static void answer(p3l_engine *self, const message *question)
{
    const p3l_run *asking = self->runs;
    while (asking && run_id(asking->run) != question->run)
        asking = asking->next;
    batch found = {0};
    if (question->kind == M_FIND_SHARE)
        found = residents_share(&self->residents, question->key);
    else if (asking && question->text)
        found = files_fetch(asking->files, self->arena, question->text);
    engine_send(self, &(message){M_ANSWER, .node = question->node, .job = question->job,
                                 .batches = &found, .batch_count = found.type != NULL});
    batch_release(&found);
}

void engine_deliver(p3l_engine *self, const message *event)
{
    if (self->tenant)
        self->tenant->receive(self->tenant, event);
    if (event->kind == M_FETCH || event->kind == M_FIND_SHARE) {
        answer(self, event);
    } else if (event->kind != M_JOB) {
        if (event->kind == M_DIED)
            pool_forget(&self->pool, event->node);
        scheduler_receive(self->scheduler, event, now_ns());
    }
}

static void deliver(void *user, const message *event)
{
    p3l_engine *self = user;
    char own[HOST_NAME_MAX + 1] = "";
    /* It may pass through other hosts, which would claim it. */
    if (self->cluster && event->error && !event->error->host && !gethostname(own, HOST_NAME_MAX))
        error_set_text(&event->error->host, own);
    bool passes = event->kind == M_JOB || event->kind == M_PEER;
    if (self->cluster && passes && host_of_receiver(event) != 0)
        cluster_forward(self->cluster, event);
    else
        engine_deliver(self, event);
}

void engine_turn(p3l_engine *self)
{
    uint64_t deadline, now;
    p3l_run *next;
    if (self->cluster)
        cluster_turn(self->cluster, now_ns());
    pool_turn(&self->pool);
    hub_receive(self->hub);
    do {
        self->has_sent = false;
        now = now_ns();
        deadline = NEVER;
        DL_FOREACH (self->runs, next)
            deadline = min_u64(deadline, inlet_tick(next, now));
        if (self->tenant)
            deadline = min_u64(deadline, self->tenant->turn(self->tenant, now));
        deadline = min_u64(deadline, scheduler_pump(self->scheduler, now));
        deadline = min_u64(deadline, hub_tick(self->hub, now));
    } while (self->has_sent && hub_receive(self->hub));
    if (self->cluster)
        deadline = min_u64(deadline, cluster_flush(self->cluster));
    DL_FOREACH (self->runs, next)
        run_publish(next);
    if (now >= self->next_trim || (self->next_trim == NEVER && self->arena->warm_bytes))
        self->next_trim = arena_trim(self->arena, now);
    poller_wake_by(&self->poller, min_u64(deadline, self->next_trim));
}

static void *drive(void *argument)
{
    p3l_engine *self = argument;
    pthread_setname_np(pthread_self(), "p3l-scheduler");
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        poller_wait(&self->poller);
        engine_turn(self);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

static void on_broken_pipe(void *user)
{
    p3l_engine *self = user;
    pthread_mutex_lock(&self->lock);
    p3l_run *next;
    DL_FOREACH (self->runs, next)
        run_stop(next, error_new("pipe", "the reader of stdout has gone"));
    if (!self->stopping)
        engine_turn(self);
    pthread_mutex_unlock(&self->lock);
}

relay_config engine_output(p3l_engine *self)
{
    return (relay_config){self->config.on_output, self->config.user, on_broken_pipe, self};
}

static uint64_t acquire(void *user, const stage *role, uint64_t near)
{
    return pool_acquire(&((p3l_engine *)user)->pool, role, near);
}

static void release(void *user, uint64_t node, bool reusable)
{
    pool_release(&((p3l_engine *)user)->pool, node, reusable);
}

static void send(void *user, const message *command)
{
    engine_send(user, command);
}

bool engine_open_arena(p3l_engine *self, p3l_error **error)
{
    return self->arena || (self->arena = arena_create(error));
}

bool engine_start(p3l_engine *self, p3l_error **error)
{
    if (self->hub)
        return true;
    if (!descriptors_reserve(DESCRIPTORS_TO_START, error) || !engine_open_arena(self, error) ||
        !poller_open(&self->poller, &self->lock, error))
        return false;
    const p3l_config *given = &self->config;
    hub_config config = {
        &self->poller,      self->arena, given->node_program, self->no_program, given->provider,
        given->stack_bytes, given->bind, engine_output(self), deliver,          self};
    self->hub = hub_new(&config, error);
    if (!self->hub || !thread_start(&self->thread, drive, self, 0, error)) {
        hub_free(self->hub);
        self->hub = NULL;
        poller_close(&self->poller);
        return false;
    }
    self->scheduler =
        scheduler_new(&(scheduler_io){acquire, release, send, self}, pool_slots(&self->pool));
    return true;
}

int p3l_node_main(int argc, char **argv, const p3l_provider *provider)
{
    if (worker_is_asked_for(argc, argv))
        return worker_main(argv, provider);
    return agent_main(argc, argv, provider);
}
