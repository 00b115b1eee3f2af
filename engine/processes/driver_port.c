/* The port of a thread of the driver, which calls its exchange under the engine's lock. */
#include "processes/supervisor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct driver_port {
    p3l_port port;
    supervisor *supervisor;
    uint64_t number;
    kept_note *mailbox; /* under the lock */
    atomic_bool has_mail;
    driver_port *next;
};

static driver_port *driver_port_of(p3l_port *port)
{
    return CONTAINER_OF(port, driver_port, port);
}

/* The exchange holds the blocks, so the port can let go of its view of them with no lock. */
static batch describe(const batch *items)
{
    batch view = *items;
    view.holding = items->holding ? holding_new() : NULL;
    for (size_t i = 0; view.holding && i < items->holding->count; i++) {
        const block *held = items->holding->blocks[i];
        block *description = NEW(block);
        *description = (block){held->offset, held->size, held->resident};
        holding_add(view.holding, description);
    }
    return view;
}

void driver_ports_deliver(supervisor *owner, const note *letter)
{
    driver_port *self;
    LL_SEARCH_SCALAR(owner->ports, self, number, letter->party);
    if (!self)
        return;
    kept_note *kept = note_keep(letter);
    batch_release(&kept->note.items);
    kept->note.items = describe(&letter->items);
    DL_APPEND(self->mailbox, kept);
    self->has_mail = true;
    port_wake(&self->port, letter->kind != N_GO);
}

void driver_ports_ring(supervisor *owner)
{
    for (driver_port *next = owner->ports; next; next = next->next)
        port_ring(&next->port);
}

static void send_note(p3l_port *port, const note *letter)
{
    pthread_mutex_lock(&port->engine->lock);
    supervisor_send(driver_port_of(port)->supervisor, letter);
    engine_turn(port->engine);
    pthread_mutex_unlock(&port->engine->lock);
}

static kept_note *collect(p3l_port *port)
{
    driver_port *self = driver_port_of(port);
    if (!self->has_mail)
        return NULL;
    pthread_mutex_lock(&port->engine->lock);
    kept_note *mail = self->mailbox;
    self->mailbox = NULL;
    self->has_mail = false;
    pthread_mutex_unlock(&port->engine->lock);
    return mail;
}

static bool sleep_until(p3l_port *port, uint64_t deadline)
{
    if (!driver_port_of(port)->has_mail &&
        poll_until(&(struct pollfd){port->bell, POLLIN}, 1, deadline))
        eventfd_read(port->bell, &(eventfd_t){0});
    return true;
}

static void leave(p3l_port *port)
{
    driver_port *self = driver_port_of(port);
    supervisor *owner = self->supervisor;
    pthread_mutex_lock(&port->engine->lock);
    while (children_cancel_all(owner, self->number)) {
        engine_turn(port->engine);
        pthread_cond_wait(&owner->changed, &port->engine->lock);
    }
    LL_DELETE(owner->ports, self);
    supervisor_send(owner, &(note){N_BYE, self->number});
    engine_turn(port->engine);
    pthread_mutex_unlock(&port->engine->lock);
    kept_notes_free(&self->mailbox);
    close(port->bell);
    free(self);
}

p3l_port *p3l_port_open(p3l_engine *engine, p3l_error **error)
{
    static const port_link link = {send_note, collect, sleep_until, leave};
    int bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell < 0)
        return fail_for_descriptor(error, "an eventfd"), NULL;
    pthread_mutex_lock(&engine->lock);
    supervisor *owner = supervisor_of(engine, error);
    driver_port *self = owner ? NEW(driver_port) : NULL;
    if (self) {
        port_init(&self->port, &link, engine->arena, bell);
        self->port.is_driver = true;
        self->port.engine = engine;
        self->supervisor = owner;
        self->number = ++owner->last_serial;
        LL_PREPEND(owner->ports, self);
        supervisor_send(owner, &(note){N_HELLO, self->number});
        engine_turn(engine);
    } else {
        close(bell);
    }
    pthread_mutex_unlock(&engine->lock);
    return self && port_await_welcome(&self->port, error) ? &self->port : NULL;
}
