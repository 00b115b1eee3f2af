/* Messages on their way through the hub, and the memory that jobs hold. */
#include "nodes/hub_state.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

static void send_note(void *user, const message *letter)
{
    hub *self = user;
    const member *worker = member_find(self, letter->node);
    if (worker)
        post_send(&self->post, worker->post_name, letter);
}

static void deliver_note(void *user, const message *letter)
{
    hub *self = user;
    self->config.deliver(self->config.user, letter);
}

hub *hub_new(const hub_config *config, p3l_error **error)
{
    hub *self = NEW(hub);
    self->config = *config;
    self->identity = node_identity(config->provider);
    self->next_tick = NEVER;
    self->exchange = exchange_new(config->arena, &(exchange_io){send_note, deliver_note, self});
    self->spawn_signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    if ((self->spawn_signal >= 0 || fail_for_descriptor(error, "an eventfd")) &&
        (self->context = post_context_new(error)) &&
        post_open(&self->post, self->context, config->arena, error) &&
        (self->relay = relay_new(&config->output, error))) {
        poller_add(config->poller, self->post.fd, NULL);
        members_open(self);
        return self;
    }
    hub_free(self);
    return NULL;
}

static void release_job(hub *self, held_job *job)
{
    HASH_DEL(self->jobs, job);
    holding_release(job->blocks);
    for (size_t i = 0; i < job->join_count; i++)
        holding_release(job->joins[i].blocks);
    free(job->joins);
    free(job);
}

bool hub_free(hub *self)
{
    if (!self)
        return true;
    members_close(self);
    bool quiet = inline_nodes_reap(self, 200 * MILLISECOND);
    exchange_free(self->exchange);
    while (self->jobs)
        release_job(self, self->jobs);
    if (self->relay)
        relay_free(self->relay);
    post_close(&self->post);
    if (quiet)
        post_context_free(self->context);
    if (self->spawn_signal >= 0)
        close(self->spawn_signal);
    free(self->identity);
    free(self);
    return quiet;
}

void hub_flush_output(hub *self)
{
    relay_flush(self->relay);
}

static held_job *find_job(const hub *self, uint64_t id)
{
    held_job *found;
    HASH_FIND(hh, self->jobs, &id, sizeof id, found);
    return found;
}

static void hold_batches(holding *blocks, const message *about)
{
    for (size_t i = 0; i < about->batch_count; i++)
        holding_add_all(blocks, about->batches[i].holding);
}

static held_job *hold_job(hub *self, const message *job)
{
    held_job *held = find_job(self, job->job);
    if (!held) {
        held = NEW(held_job);
        *held = (held_job){job->job, job->timeout, holding_new()};
        HASH_ADD(hh, self->jobs, id, sizeof held->id, held);
        hub_watch(self, job->timeout);
    }
    hold_batches(held->blocks, job);
    holding_add_all(held->blocks, job->image.holding);
    holding_add_all(held->blocks, job->context.holding);
    holding_add_all(held->blocks, job->target.holding);
    return held;
}

/* No batch if the arena is full; the node then asks, and reports that. */
static batch grant(hub *self, held_job *job, uint64_t size)
{
    block *fresh = arena_alloc(self->config.arena, size);
    if (!fresh)
        return (batch){0};
    holding_add(job->blocks, fresh);
    return batch_of_block(fresh);
}

/* Gives memory and an address to each hop up to the first that is not a live node of this host. */
static void send_job(hub *self, const member *first, const message *job)
{
    held_job *held = hold_job(self, job);
    message equipped = *job;
    equipped.hops = must_copy(job->hops, job->hop_count * sizeof *job->hops);
    bool here = true;
    for (size_t i = 0; i < job->hop_count; i++) {
        hop *next = &equipped.hops[i];
        member *worker = here && i >= job->hop ? member_find(self, next->node) : NULL;
        here = worker || i < job->hop;
        next->address = worker ? worker->address.number : 0;
        next->grant = worker ? grant(self, held, next->space + next->space / 16) : (batch){0};
        if (worker && i > job->hop)
            worker->takes_input = true;
    }
    post_send(&self->post, first->post_name, &equipped);
    for (size_t i = 0; i < job->hop_count; i++)
        batch_release(&equipped.hops[i].grant);
    free(equipped.hops);
}

/* A node that waits again has copied the results of its last loan. */
static holding **join_of(held_job *job, uint64_t node)
{
    for (size_t i = 0; i < job->join_count; i++)
        if (job->joins[i].node == node)
            return &job->joins[i].blocks;
    struct joined *added = APPEND(job->joins, job->join_count);
    added->node = node;
    return &added->blocks;
}

static void hold_for_node(hub *self, const message *command)
{
    held_job *job = find_job(self, command->job);
    if (!job)
        return;
    holding **blocks = command->kind == M_JOIN ? join_of(job, command->node) : &job->blocks;
    if (command->kind == M_JOIN) {
        holding_release(*blocks);
        *blocks = holding_new();
    }
    hold_batches(*blocks, command);
}

static void send_poke(member *worker, const message *command)
{
    poke order = {command->kind, command->flags, command->node, command->job};
    /* It has ignored hundreds of these. A recall can be lost, but a drop must be answered. */
    if (send(worker->lifeline, &order, sizeof order, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
        errno == EAGAIN && command->kind == M_DROP)
        member_kill(worker, F_BLAMELESS, NULL);
}

void hub_send(hub *self, const message *command)
{
    member *worker = member_find(self, command->node);
    if (command->kind == M_START) {
        member_start(self, command);
    } else if (command->kind == M_PEER) {
        exchange_receive(self->exchange, command);
    } else if (command->kind == M_RETIRE) {
        held_job *job = find_job(self, command->job);
        if (job)
            release_job(self, job);
    } else if (!worker) {
        return;
    } else if (command->kind == M_JOB) {
        send_job(self, worker, command);
    } else if (command->kind == M_RECALL || command->kind == M_DROP) {
        send_poke(worker, command);
    } else if (command->kind == M_KILL) {
        member_kill(worker, F_BLAMELESS, NULL);
    } else {
        hold_for_node(self, command);
        if (command->kind == M_END && (command->flags & F_ACKNOWLEDGE)) {
            self->ending += !worker->ending;
            worker->ending = true;
            hub_watch(self, 0);
        }
        post_send(&self->post, worker->post_name, command);
    }
}

static void answer_need(hub *self, const member *worker, const message *need)
{
    held_job *job = find_job(self, need->job);
    batch space = job ? grant(self, job, need->count) : (batch){0};
    message answer = {M_ANSWER, .batches = &space, .batch_count = space.type != NULL};
    post_send(&self->post, worker->post_name, &answer);
    batch_release(&space);
}

static void receive(hub *self, const message *event)
{
    /* A job comes from the hop before the one that it names. */
    bool is_job = event->kind == M_JOB && event->hop > 0;
    member *worker = member_find(self, is_job ? event->hops[event->hop - 1].node : event->node);
    if (!worker)
        return;
    if (event->kind == M_ENDED) {
        self->ending -= worker->ending;
        worker->ending = false;
    }
    if (event->kind == M_NEED)
        answer_need(self, worker, event);
    else if (event->kind == M_PEER)
        exchange_receive(self->exchange, event);
    else
        self->config.deliver(self->config.user, event);
}

bool hub_receive(hub *self)
{
    bool any = false;
    /* Either can send, so the socket is read last. */
    for (message event;; any = true) {
        if (exchange_deliver(self->exchange))
            continue;
        if (!post_receive(&self->post, &event))
            return any;
        receive(self, &event);
        message_free(&event);
    }
}
