/* The port of a process or a kernel, which talks to its exchange over the node's socket. */
#include "processes/port.h"

#include "interpreter/frame.h"
#include "nodes/node.h"
#include "runtime/engine.h"

#include <sys/eventfd.h>

typedef struct node_port {
    p3l_port port;
    visitor visitor;
    tenant lodger; /* of the process's own engine */
    node *node;
    session *session;
    uint64_t self; /* the number under which the node has the run */
} node_port;

static node_port *node_port_of(p3l_port *port)
{
    return CONTAINER_OF(port, node_port, port);
}

static void send_note(p3l_port *port, const note *letter)
{
    node_port *self = node_port_of(port);
    message wrapped = note_wrap(letter, self->self, 0);
    wrapped.run = self->session->run;
    int stance = node_lock(self->node);
    node_send(self->node, &wrapped);
    node_unlock(self->node, stance);
}

static kept_note *collect(p3l_port *port)
{
    node_port *self = node_port_of(port);
    kept_note *mail = NULL, *kept, *next;
    int stance = node_lock(self->node);
    node_collect(self->node);
    DL_FOREACH_SAFE (self->node->notes, kept, next)
        if (kept->note.run == self->session->run) {
            DL_DELETE(self->node->notes, kept);
            DL_APPEND(mail, kept);
        }
    node_unlock(self->node, stance);
    return mail;
}

static bool must_end(const node *self)
{
    return self->orphaned || !self->top || self->top->machine.dropped;
}

static bool sleep_until(p3l_port *port, uint64_t deadline)
{
    node_port *self = node_port_of(port);
    int stance = node_lock(self->node);
    node_collect(self->node);
    const kept_note *waiting = self->node->notes;
    while (waiting && waiting->note.run != self->session->run)
        waiting = waiting->next;
    if (!waiting && !must_end(self->node))
        node_sleep_until(self->node, deadline);
    bool alive = !must_end(self->node);
    node_unlock(self->node, stance);
    return alive;
}

static void leave(p3l_port *port)
{
    node_port *self = node_port_of(port);
    /* The supervisor says when a process has ended, and how. */
    if (!port->is_process && port->number)
        port_send(port, (note){N_BYE});
    self->session->visitor = NULL;
    free(self);
}

static void dismiss(visitor *base)
{
    p3l_port_close(&CONTAINER_OF(base, node_port, visitor)->port);
}

static activation *activation_for(p3l_ctx *ctx)
{
    return activation_of(CONTAINER_OF(ctx, frame, ctx)->machine);
}

static p3l_port *open_port(activation *running, bool is_process, p3l_error **error)
{
    static const port_link link = {send_note, collect, sleep_until, leave};
    node_port *self = NEW(node_port);
    node *owner = running->node;
    port_init(&self->port, &link, owner->config.arena, owner->wake);
    self->port.is_process = is_process;
    self->port.mail_fd = owner->post.fd;
    self->visitor.dismiss = dismiss;
    self->node = owner;
    self->session = running->session;
    self->self = running->self;
    self->session->visitor = &self->visitor;
    if (!is_process)
        port_send(&self->port, (note){N_HELLO});
    return port_await_welcome(&self->port, error) ? &self->port : NULL;
}

p3l_port *p3l_port_enter(p3l_ctx *ctx, p3l_reader **input, p3l_writer **output, p3l_error **error)
{
    p3l_port *port = open_port(activation_for(ctx), true, error);
    if (port) {
        *input = port->input;
        *output = port->output;
        port->input = NULL;
        port->output = NULL;
    }
    return port;
}

p3l_port *p3l_port_of(p3l_ctx *ctx, p3l_error **error)
{
    activation *running = activation_for(ctx);
    visitor *known = running->session->visitor;
    return known ? &CONTAINER_OF(known, node_port, visitor)->port
                 : open_port(running, false, error);
}

/* On the engine's thread, which like the watcher may borrow the node's socket. */
static void import_share(tenant *base, const message *event)
{
    node_port *self = CONTAINER_OF(base, node_port, lodger);
    p3l_engine *engine = self->port.engine;
    if (event->kind != M_FIND_SHARE || residents_has_share(&engine->residents, event->key))
        return;
    node *owner = self->node;
    pthread_mutex_lock(&owner->lock);
    const activation *outermost = owner->top;
    while (outermost->outer)
        outermost = outermost->outer;
    message question = activation_message(outermost, M_FIND_SHARE);
    question.key = event->key;
    batch whole = node_ask(owner, &question);
    eventfd_write(owner->wake, 1);
    pthread_mutex_unlock(&owner->lock);
    if (whole.type)
        residents_adopt_share(&engine->residents, engine->arena, event->key,
                              owner->config.arena->readable + whole.data, whole.count);
    batch_release(&whole);
}

static uint64_t rest(tenant *base, uint64_t now)
{
    (void)base, (void)now;
    return NEVER;
}

static void stay(tenant *base)
{
    CONTAINER_OF(base, node_port, lodger)->port.engine = NULL;
}

static void on_change(tenant *base, const p3l_run *changed)
{
    (void)changed;
    port_ring(&CONTAINER_OF(base, node_port, lodger)->port);
}

void p3l_port_lodge(p3l_port *port, p3l_engine *engine)
{
    node_port *self = node_port_of(port);
    self->lodger =
        (tenant){.receive = import_share, .turn = rest, .free = stay, .changed = on_change};
    port->engine = engine;
    engine->tenant = &self->lodger;
}
