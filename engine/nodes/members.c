/* Starting the hub's nodes, and reporting their deaths. */
#include "nodes/hub_state.h"

#include "base/machine_limits.h"
#include "nodes/worker.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Its lifeline, address, connection, pidfd and two pipes, and the ends that it is started with. */
enum { DESCRIPTORS_EACH = 6, DESCRIPTORS_TO_START = 8 };

member *member_find(const hub *self, uint64_t number)
{
    member *found;
    HASH_FIND(hh, self->members, &number, sizeof number, found);
    return found;
}

bool member_equip(hub *self, block **slot, int lifeline[2], p3l_error **error)
{
    if (!(*slot = arena_alloc(self->config.arena, sizeof(node_slot))))
        return fail(error, "limit", "out of shared memory for a worker");
    memset(slot_at(self, *slot), 0, sizeof(node_slot));
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, lifeline) == 0 ||
           fail_for_descriptor(error, "a worker's lifeline");
}

/* Everything but the process, so that messages can queue for it from now on. */
static bool prepare(member *self, p3l_error **error)
{
    hub *owner = self->hub;
    int lifeline[2] = {-1, -1};
    if (!owner->config.node_program)
        return fail_with(error, p3l_error_copy(owner->config.no_program));
    bool ready =
        descriptors_reserve(DESCRIPTORS_TO_START + DESCRIPTORS_EACH * (owner->unspawned_count + 1),
                            error) &&
        member_equip(owner, &self->slot, lifeline, error) && address_open(&self->address, error);
    self->lifeline = lifeline[0];
    self->far_lifeline = lifeline[1];
    if (!ready)
        return false;
    post_connect(&owner->post, self->post_name, self->address.number);
    post_send(&owner->post, self->post_name, &(message){M_HELLO});
    return true;
}

/* Has the poller's thread look at it: to start its process, or to report that it has none. */
static void enqueue(member *self)
{
    hub *owner = self->hub;
    LL_APPEND2(owner->unspawned, self, next_unspawned);
    owner->unspawned_count++;
    self->queued = true;
    eventfd_write(owner->spawn_signal, 1);
}

void member_start(hub *self, const message *start)
{
    member *added = NEW(member);
    *added = (member){.hub = self,
                      .number = start->node,
                      .post_name = start->node,
                      .address = {0, -1, -1},
                      .lifeline = -1,
                      .far_lifeline = -1};
    HASH_ADD(hh, self->members, number, sizeof added->number, added);
    bool is_thread = start->node & NODE_IN_PROCESS;
    if (!(is_thread ? inline_node_attach : prepare)(added, &added->cause))
        added->death_flags = F_HOPELESS;
    if (!is_thread || added->cause)
        enqueue(added);
}

void member_condemn(member *self, uint64_t flags, p3l_error *cause)
{
    if (self->death_flags) {
        p3l_error_free(cause);
        return;
    }
    self->death_flags = flags;
    self->cause = cause;
    if (self->spawned)
        process_kill(&self->process);
    else if (!self->queued)
        enqueue(self);
}

void member_kill(member *self, uint64_t flags, p3l_error *cause)
{
    member_condemn(self, flags, cause);
    if (self->thread)
        inline_node_abandon(self->hub, self->thread);
}

static p3l_error *describe_failed_start(member *self, process_end end)
{
    char reason[512] = "";
    /* It was closed with pokes unread, so the first read may report only that. */
    for (int tries = 0; tries < 2 && !reason[0]; tries++)
        recv(self->lifeline, reason, sizeof reason - 1, MSG_DONTWAIT);
    if (!reason[0])
        snprintf(reason, sizeof reason, "it exited with status %d", end.status);
    self->death_flags = F_HOPELESS;
    return error_new("launch", "the worker %s did not start: %s", self->hub->config.node_program,
                     reason);
}

static p3l_error *describe_death(member *self, const node_slot *slot, process_end end)
{
    if (!slot || !self->spawned)
        return error_new("crash", "the worker was given up");
    if (slot->trace.phase == PHASE_STARTING && !end.signal && end.status >= 0)
        return describe_failed_start(self, end);
    const char *when = slot->trace.phase == PHASE_SETUP      ? " during set-up"
                       : slot->trace.phase == PHASE_STARTING ? " as it started"
                                                             : "";
    p3l_error *error;
    if (slot->crash.stack_overflow)
        error =
            error_new("crash", "the worker overflowed its stack%s; raise it with --stack", when);
    else if (end.signal)
        error = error_new("crash", "the worker was killed by SIG%s (%s)%s",
                          sigabbrev_np(end.signal) ? sigabbrev_np(end.signal) : "RT",
                          strsignal(end.signal), when);
    else if (end.status >= 0)
        error = error_new("crash", "the worker called exit with status %d%s", end.status, when);
    else
        error = error_new("crash", "the worker died%s", when);
    error->signal = end.signal;
    const char *backtrace = slot->crash.backtrace;
    if (backtrace[0])
        error->traceback = must_copy(backtrace, strnlen(backtrace, sizeof slot->crash.backtrace));
    return error;
}

static void member_free(member *self)
{
    hub *owner = self->hub;
    owner->ending -= self->ending;
    if (!(self->number & NODE_IN_PROCESS)) {
        if (self->address.handle >= 0)
            post_disconnect(&owner->post, self->address.number);
        address_close(&self->address);
        if (self->lifeline >= 0)
            close(self->lifeline);
        if (self->far_lifeline >= 0)
            close(self->far_lifeline);
    }
    if (self->slot)
        block_release(self->slot);
    p3l_error_free(self->cause);
    free(self);
}

/* Delivers its death, and frees it. */
static void bury(member *self, process_end end)
{
    hub *owner = self->hub;
    hub_receive(owner); /* what it finished need not be done again */
    HASH_DEL(owner->members, self);
    const node_slot *slot = self->slot ? slot_at(owner, self->slot) : NULL;
    if (!self->cause)
        self->cause = describe_death(self, slot, end);
    message death = {M_DIED, self->death_flags, self->number, .error = self->cause};
    if (slot) {
        const trace *last = self->death_flags & F_TIMED_OUT ? &self->timed_out : &slot->trace;
        death.job = last->job;
        death.phase = last->phase;
        death.part = last->part;
        death.index = last->index;
        death.key = last->key;
    }
    for (member *other = owner->members; self->takes_input && other; other = other->hh.next)
        post_send(&owner->post, other->post_name, &(message){M_FORGET, .key = self->number});
    exchange_bury(owner->exchange, self->number);
    owner->config.deliver(owner->config.user, &death);
    member_free(self);
}

static void on_exit_of(watch *event)
{
    member *self = CONTAINER_OF(event, member, exit);
    poller_remove(self->hub->config.poller, self->process.pidfd);
    bury(self, process_reap(&self->process));
}

/* Releases the lock meanwhile: it takes long enough to hold up a frame loop. */
static bool spawn(member *self, p3l_error **error)
{
    hub *owner = self->hub;
    worker_order order = {owner->config.node_program,
                          owner->identity,
                          self->number,
                          self->slot->offset,
                          owner->config.stack_bytes,
                          owner->config.bind ? ++owner->next_cpu : 0,
                          {self->number & NODE_HAS_STDIN ? STDIN_FILENO : -1, -1, -1,
                           owner->config.arena->fd, self->far_lifeline, self->address.listener}};
    process started;
    pthread_mutex_unlock(owner->config.poller->lock);
    bool running = (order.fds[1] = relay_open(owner->relay, 1, error)) >= 0 &&
                   (order.fds[2] = relay_open(owner->relay, 2, error)) >= 0 &&
                   worker_start(&started, &order, error);
    for (size_t i = 1; i < NODE_FDS; i++)
        if (i != FD_ARENA && order.fds[i] >= 0)
            close(order.fds[i]);
    pthread_mutex_lock(owner->config.poller->lock);
    self->far_lifeline = self->address.listener = -1;
    if (!running)
        return false;
    self->process = started;
    self->spawned = true;
    self->exit.ready = on_exit_of;
    poller_add(owner->config.poller, started.pidfd, &self->exit);
    if (self->death_flags)
        process_kill(&started);
    return true;
}

/* One at a time, so that results are dealt with while a large farm starts. */
static void on_spawn_signal(watch *event)
{
    hub *self = CONTAINER_OF(event, hub, spawn);
    eventfd_t one;
    if (eventfd_read(self->spawn_signal, &one) != 0)
        return;
    member *next = self->unspawned;
    self->unspawned = next->next_unspawned;
    self->unspawned_count--;
    p3l_error *error = NULL;
    if (!next->death_flags && spawn(next, &error))
        return;
    if (error)
        member_condemn(next, F_HOPELESS, error);
    bury(next, (process_end){0, -1});
}

void members_open(hub *self)
{
    self->spawn.ready = on_spawn_signal;
    poller_add(self->config.poller, self->spawn_signal, &self->spawn);
}

void members_close(hub *self)
{
    for (member *next = self->members; next; next = next->hh.next)
        if (next->spawned)
            process_kill(&next->process);
        else if (next->thread)
            inline_node_abandon(self, next->thread);
    while (self->members) {
        member *next = self->members;
        HASH_DEL(self->members, next);
        if (next->spawned)
            process_reap(&next->process);
        member_free(next);
    }
}
