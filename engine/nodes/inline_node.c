/* Sequential mode's node: the same code as a worker, on a thread of the driver. */
#include "nodes/hub_state.h"

#include "base/machine_limits.h"
#include "nodes/node.h"

#include <sys/socket.h>
#include <unistd.h>

/* Both ends of its lifeline, its socket and its eventfd. */
enum { DESCRIPTORS_EACH = 4 };

struct inline_node {
    node *node;
    pthread_t thread;
    address address;
    int lifeline;
    block *slot;
    holding *pinned; /* once abandoned: every block that it could still touch */
    inline_node *next;
};

static void *serve(void *argument)
{
    node_serve(argument);
    node_free(argument);
    return NULL;
}

static void inline_node_free(inline_node *self)
{
    if (self->lifeline >= 0)
        close(self->lifeline);
    if (self->slot)
        block_release(self->slot);
    holding_release(self->pinned);
    free(self);
}

static uint64_t post_name_of(const inline_node *self)
{
    return NODE_IN_PROCESS | self->address.number;
}

static bool start_thread(hub *owner, inline_node *self, int far_lifeline, p3l_error **error)
{
    post listening = {0};
    if (!post_open(&listening, owner->context, NULL, error) ||
        !post_listen(&listening, self->address.number, -1, error)) {
        post_close(&listening);
        close(far_lifeline);
        return false;
    }
    node_config config = {0,
                          owner->config.arena,
                          slot_at(owner, self->slot),
                          owner->config.provider,
                          owner->config.stack_bytes,
                          far_lifeline,
                          .in_process = true};
    if (!(self->node = node_new(&config, listening, error)))
        return false;
    if (!node_start(self->node, error)) {
        node_free(self->node);
        return false;
    }
    if (!thread_start(&self->thread, serve, self->node, 0, error)) {
        shutdown(far_lifeline, SHUT_RDWR);
        serve(self->node);
        return false;
    }
    post_connect(&owner->post, post_name_of(self), self->address.number);
    post_send(&owner->post, post_name_of(self), &(message){M_HELLO});
    return true;
}

static inline_node *inline_node_new(hub *owner, p3l_error **error)
{
    inline_node *self = NEW(inline_node);
    int lifeline[2] = {-1, -1};
    self->address = address_in_process();
    bool started = descriptors_reserve(DESCRIPTORS_EACH, error) &&
                   member_equip(owner, &self->slot, lifeline, error) &&
                   start_thread(owner, self, lifeline[1], error);
    self->lifeline = lifeline[0];
    if (started)
        return self;
    inline_node_free(self);
    return NULL;
}

bool inline_node_attach(member *alias, p3l_error **error)
{
    hub *owner = alias->hub;
    bool is_shared = (alias->number & NODE_OWN_THREAD) != NODE_OWN_THREAD;
    alias->thread = is_shared && owner->thread ? owner->thread : inline_node_new(owner, error);
    if (!alias->thread)
        return false;
    if (is_shared)
        owner->thread = alias->thread;
    alias->post_name = post_name_of(alias->thread);
    alias->lifeline = alias->thread->lifeline;
    alias->slot = block_retain(alias->thread->slot);
    return true;
}

void inline_node_abandon(hub *self, inline_node *left)
{
    if (self->thread == left)
        self->thread = NULL;
    for (member *alias = self->members; alias; alias = alias->hh.next)
        if (alias->thread == left) {
            alias->thread = NULL;
            alias->lifeline = -1;
            member_condemn(alias, F_BLAMELESS, NULL);
        }
    left->pinned = holding_new();
    for (block *live = self->config.arena->live; live; live = live->hh.next)
        *APPEND(left->pinned->blocks, left->pinned->count) = block_retain(live);
    post_disconnect(&self->post, left->address.number);
    close(left->lifeline);
    left->lifeline = -1;
    LL_PREPEND(self->abandoned, left);
    hub_watch(self, 0);
}

bool inline_nodes_reap(hub *self, uint64_t patience)
{
    uint64_t end = now_ns() + patience;
    struct timespec deadline = {(time_t)(end / SECOND), (long)(end % SECOND)};
    inline_node *left, *next;
    LL_FOREACH_SAFE (self->abandoned, left, next)
        if ((patience ? pthread_clockjoin_np(left->thread, NULL, CLOCK_MONOTONIC, &deadline)
                      : pthread_tryjoin_np(left->thread, NULL)) == 0) {
            LL_DELETE(self->abandoned, left);
            inline_node_free(left);
        }
    return !self->abandoned;
}
