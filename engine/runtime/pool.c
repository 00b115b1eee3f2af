#include "runtime/pool.h"

#include "runtime/engine.h"

#include <utlist.h>

#define NODE_KINDS (NODE_IN_PROCESS | NODE_HAS_STDIN)

struct pooled {
    uint64_t node;
    const stage *role; /* only ever compared */
    bool is_idle, is_busy;
    pooled *prev, *next;
    UT_hash_handle hh;
};

static pool_host *host_of(const pool *self, uint64_t node)
{
    return &self->hosts[NODE_HOST(node)];
}

static pooled *find(const pool *self, uint64_t node)
{
    pooled *found;
    HASH_FIND(hh, host_of(self, node)->nodes, &node, sizeof node, found);
    return found;
}

/* Leaves it neither idle nor busy. */
static void take(pool *self, pooled *entry)
{
    pool_host *home = host_of(self, entry->node);
    if (entry->is_idle)
        DL_DELETE(home->idle, entry);
    home->busy -= entry->is_busy;
    entry->is_idle = entry->is_busy = false;
    entry->role = NULL;
}

static pooled *start(pool *self, unsigned host, uint64_t kind)
{
    pooled *added = NEW(pooled);
    added->node = NODE_NUMBER(host, kind | ++self->last_serial);
    HASH_ADD(hh, self->hosts[host].nodes, node, sizeof added->node, added);
    engine_send(self->engine, &(message){M_START, .node = added->node});
    return added;
}

static pooled *acquire(pool *self, unsigned host, uint64_t kind, bool fresh)
{
    pooled *found = fresh ? NULL : self->hosts[host].idle;
    while (found && (found->node & NODE_KINDS) != kind)
        found = found->next;
    if (!found)
        return start(self, host, kind);
    take(self, found);
    return found;
}

/* No hub knows its number, so what is sent to it is ignored. */
static uint64_t acquire_nowhere(pool *self)
{
    poller_wake_by(&self->engine->poller, 0);
    return *APPEND(self->stillborn, self->stillborn_count) = NODE_NUMBER(0, ++self->last_serial);
}

static uint64_t acquire_worker(pool *self, unsigned host, const stage *role)
{
    if (host >= self->host_count || (host > 0 && self->hosts[host].slots == 0))
        return acquire_nowhere(self);
    pooled *worker = acquire(self, host, 0, role && role->fresh);
    worker->role = role;
    worker->is_busy = true;
    self->hosts[host].busy++;
    return worker->node;
}

unsigned pool_slots(const pool *self)
{
    unsigned slots = 0;
    for (size_t i = 0; i < self->host_count; i++)
        slots += self->hosts[i].slots;
    return slots;
}

static bool has_its_share(const pool_host *self, const stage *role, unsigned all_slots)
{
    uint64_t count = 0;
    for (const pooled *next = self->nodes; next; next = next->hh.next)
        count += next->role == role;
    return count * all_slots >= (uint64_t)role->degree * self->slots;
}

/* With that many workers and half of the next, so that of two empty hosts the larger is first. */
static double crowding(const pool_host *self, unsigned workers)
{
    return (workers + 0.5) / self->slots;
}

/* host_count if there is none. */
static unsigned choose_host(const pool *self, const stage *role, uint64_t near)
{
    unsigned all_slots = pool_slots(self), best = (unsigned)self->host_count;
    bool best_has_share = true;
    for (unsigned i = 0; i < self->host_count; i++) {
        const pool_host *next = &self->hosts[i];
        bool has_share = next->slots == 0 || has_its_share(next, role, all_slots);
        if (next->slots > 0 &&
            (best == self->host_count || has_share < best_has_share ||
             (has_share == best_has_share &&
              crowding(next, next->busy) < crowding(&self->hosts[best], self->hosts[best].busy)))) {
            best = i;
            best_has_share = has_share;
        }
    }
    const pool_host *beside = host_of(self, near);
    if (!near || beside->slots == 0 || has_its_share(beside, role, all_slots))
        return best;
    /* A stage that is to fill every host may as well fill this one first. */
    const pool_host *emptiest = &self->hosts[best];
    bool has_room = beside->busy / beside->slots <= emptiest->busy / emptiest->slots;
    return has_room || role->degree >= all_slots ? NODE_HOST(near) : best;
}

uint64_t pool_acquire(pool *self, const stage *role, uint64_t near)
{
    if (role->in_process)
        return acquire(self, 0, NODE_IN_PROCESS, role->fresh)->node;
    if (role->work == WORK_SOURCE || role->work == WORK_SINK)
        return acquire(self, 0, role->work == WORK_SOURCE ? NODE_HAS_STDIN : 0, role->fresh)->node;
    return acquire_worker(self, self->host_count == 1 ? 0 : choose_host(self, role, near), role);
}

uint64_t pool_acquire_on(pool *self, unsigned host)
{
    return acquire_worker(self, host, NULL);
}

uint64_t pool_acquire_thread(pool *self)
{
    return acquire(self, 0, NODE_IN_PROCESS | NODE_HAS_STDIN, false)->node;
}

static bool is_stale(const pool *self, uint64_t node)
{
    return !(node & NODE_IN_PROCESS) && NODE_SERIAL(node) < self->first_fresh;
}

void pool_release(pool *self, uint64_t node, bool reusable)
{
    pooled *entry = find(self, node);
    if (!entry)
        return;
    take(self, entry);
    entry->is_idle = reusable && !is_stale(self, node);
    if (entry->is_idle)
        DL_PREPEND(host_of(self, node)->idle, entry);
    else
        engine_send(self->engine, &(message){M_KILL, .node = node});
}

void pool_forget(pool *self, uint64_t node)
{
    pooled *entry = find(self, node);
    if (!entry)
        return;
    take(self, entry);
    HASH_DEL(host_of(self, node)->nodes, entry);
    free(entry);
}

void pool_renew(pool *self, uint64_t generation)
{
    if (generation == self->generation)
        return;
    self->generation = generation;
    self->first_fresh = self->last_serial + 1;
    pooled *each, *next;
    for (size_t i = 0; i < self->host_count; i++)
        DL_FOREACH_SAFE (self->hosts[i].idle, each, next)
            if (is_stale(self, each->node))
                pool_release(self, each->node, false);
}

unsigned pool_add_host(pool *self, const char *name)
{
    APPEND(self->hosts, self->host_count)->name = must_strdup(name);
    return (unsigned)self->host_count - 1;
}

/* Has the scheduler give up nodes on fuller hosts, whose places it then fills on the new one. */
static void make_room_for(pool *self, const pool_host *newcomer)
{
    unsigned all_slots = pool_slots(self), all_busy = 0;
    for (size_t i = 0; i < self->host_count; i++)
        all_busy += self->hosts[i].busy;
    unsigned due = (unsigned)(((uint64_t)all_busy * newcomer->slots + all_slots / 2) / all_slots);
    unsigned coming = newcomer->busy;
    for (const pool_host *from = self->hosts; from < self->hosts + self->host_count; from++) {
        unsigned staying = from->busy;
        for (const pooled *next = from->nodes; from->slots && next && coming < due;
             next = next->hh.next)
            if (next->role && crowding(newcomer, coming) < crowding(from, staying - 1) &&
                scheduler_vacate(self->engine->scheduler, next->node)) {
                staying--;
                coming++;
            }
    }
}

void pool_open_host(pool *self, unsigned host, unsigned slots)
{
    p3l_engine *engine = self->engine;
    self->hosts[host].slots = slots;
    scheduler_set_cpus(engine->scheduler, pool_slots(self));
    if (!engine->config.workers)
        scheduler_set_default_degree(engine->scheduler, min_u64(pool_slots(self), P3L_MAX_NODES));
    scheduler_pump(engine->scheduler, now_ns());
    make_room_for(self, &self->hosts[host]);
}

void pool_lose_host(pool *self, unsigned host, p3l_error *cause)
{
    self->hosts[host].slots = 0;
    scheduler_set_cpus(self->engine->scheduler, pool_slots(self));
    p3l_error_free(self->last_loss);
    self->last_loss = cause;
    while (self->hosts[host].nodes)
        engine_deliver(self->engine, &(message){M_DIED, F_BLAMELESS | F_UNTRACED,
                                                self->hosts[host].nodes->node, .error = cause});
}

void pool_turn(pool *self)
{
    while (self->stillborn_count > 0) {
        const p3l_error *loss = self->last_loss;
        p3l_error *error = error_new("launch", "%s%s%s",
                                     pool_slots(self) ? "there is no such host" : "no host is left",
                                     loss ? "; " : "", loss ? loss->message : "");
        error_set_text(&error->host, loss ? loss->host : NULL);
        engine_deliver(self->engine,
                       &(message){M_DIED, F_HOPELESS | F_BLAMELESS,
                                  self->stillborn[--self->stillborn_count], .error = error});
        p3l_error_free(error);
    }
}

void pool_free(pool *self)
{
    for (size_t i = 0; i < self->host_count; i++) {
        while (self->hosts[i].nodes)
            pool_forget(self, self->hosts[i].nodes->node);
        free(self->hosts[i].name);
    }
    free(self->hosts);
    free(self->stillborn);
    p3l_error_free(self->last_loss);
}
