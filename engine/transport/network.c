#include "transport/network.h"

#include "base/machine_limits.h"
#include "transport/sockets.h"

#include <errno.h>
#include <utlist.h>

/* A listener learns that a caller has gone only by sending to it. */
#define LONGEST_BEAT (200 * MILLISECOND)
/* Read from one socket before the lock is let go. */
#define BYTES_A_TURN (2 * MIB)

enum { DESCRIPTORS_TO_OPEN = 32, DESCRIPTORS_TO_DIAL = 8 };

static void on_listener_ready(watch *event)
{
    CONTAINER_OF(event, network, watch)->stirred = true;
}

static void on_caller_ready(watch *event)
{
    CONTAINER_OF(event, connection, watch)->stirred = true;
}

bool network_open(network *self, poller *loop, const network_events *events, uint64_t patience,
                  p3l_error **error)
{
    *self = (network){{on_listener_ready}, loop, events, patience};
    return descriptors_reserve(DESCRIPTORS_TO_OPEN, error) && secure_retain(error);
}

static connection *connection_new(network *owner)
{
    connection *self = NEW(connection);
    *self = (connection){{on_caller_ready}, owner, .heard = now_ns(), .patience = owner->patience};
    return self;
}

static void connection_free(connection *self)
{
    network *owner = self->network;
    if (self->socket) {
        DL_DELETE(owner->dialled, self);
        poller_remove(owner->poller, socket_fd(self->socket));
        poller_remove(owner->poller, socket_fd(self->monitor));
        if (self->failure || !self->open)
            socket_set(self->socket, ZMQ_LINGER, 0);
        secure_close_caller(self->socket, self->monitor);
    } else {
        HASH_DEL(owner->accepted, self);
    }
    free(self->failure);
    free(self);
}

void network_close(network *self)
{
    while (self->dialled)
        connection_free(self->dialled);
    while (self->accepted)
        connection_free(self->accepted);
    if (self->listener) {
        poller_remove(self->poller, socket_fd(self->listener));
        zmq_close(self->listener);
    }
    secure_release();
}

/* Port 0 is any. */
static char *endpoint_for(void *socket, const char *address, unsigned port)
{
    bool is_v6 = strchr(address, ':');
    socket_set(socket, ZMQ_IPV6, is_v6);
    return must_format(is_v6 ? "tcp://[%s]:%u" : "tcp://%s:%u", address, port);
}

static bool bind_within(void *socket, const char *address, port_range ports)
{
    for (unsigned port = ports.low;;) {
        char *endpoint = endpoint_for(socket, address, port);
        int cause = zmq_bind(socket, endpoint) == 0 ? 0 : errno;
        free(endpoint);
        errno = cause;
        if (cause != EINTR && (cause != EADDRINUSE || port++ == ports.high))
            return cause == 0;
    }
}

unsigned network_listen(network *self, const char *address, port_range ports, const key_pair *own,
                        const unsigned char admitted[KEY_SIZE], p3l_error **error)
{
    void *socket = secure_listener(own, admitted, error);
    if (!socket)
        return 0;
    if (!bind_within(socket, address, ports)) {
        if (ports.low)
            fail(error, "launch", "cannot listen on %s at any port of %u-%u: %s", address,
                 ports.low, ports.high, zmq_strerror(errno));
        else
            fail(error, "launch", "cannot listen on %s: %s", address, zmq_strerror(errno));
        zmq_close(socket);
        return 0;
    }
    char bound[128] = ":";
    zmq_getsockopt(socket, ZMQ_LAST_ENDPOINT, bound, &(size_t){sizeof bound});
    self->listener = socket;
    self->stirred = true;
    poller_add(self->poller, socket_fd(socket), &self->watch);
    return (unsigned)strtoul(strrchr(bound, ':') + 1, NULL, 10);
}

connection *network_dial(network *self, const char *address, unsigned port, const key_pair *own,
                         const unsigned char called[KEY_SIZE], p3l_error **error)
{
    void *monitor, *socket = descriptors_reserve(DESCRIPTORS_TO_DIAL, error)
                                 ? secure_caller(own, called, &monitor, error)
                                 : NULL;
    if (!socket)
        return NULL;
    connection *added = connection_new(self);
    added->socket = socket;
    added->monitor = monitor;
    added->stirred = true;
    DL_APPEND(self->dialled, added);
    poller_add(self->poller, socket_fd(socket), &added->watch);
    poller_add(self->poller, socket_fd(monitor), &added->watch);
    char *endpoint = endpoint_for(socket, address, port);
    if (!socket_connect(socket, endpoint))
        connection_fail(added, "%s", zmq_strerror(errno));
    free(endpoint);
    poller_wake_by(self->poller, 0);
    return added;
}

void connection_fail(connection *self, const char *format, ...)
{
    if (self->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    self->failure = must_vformat(format, arguments);
    va_end(arguments);
    self->network->next_check = 0;
    poller_wake_by(self->network->poller, 0);
}

void connection_close(connection *self)
{
    self->closed = true;
    self->network->next_check = 0;
    poller_wake_by(self->network->poller, 0);
}

void connection_send(connection *self, zmq_msg_t *frame)
{
    void *socket = self->socket ? self->socket : self->network->listener;
    bool sent = self->socket || socket_send(socket, self->id, self->id_len, ZMQ_SNDMORE);
    while (sent && zmq_msg_send(frame, socket, ZMQ_DONTWAIT) < 0)
        sent = errno == EINTR;
    if (!sent)
        connection_fail(self, "the connection was closed");
    zmq_msg_close(frame);
    self->spoke = now_ns();
    /* Sending may have swallowed the signal of something that has arrived. */
    *(self->socket ? &self->stirred : &self->network->stirred) = true;
}

static void hear(connection *self, zmq_msg_t *frame, uint64_t now)
{
    self->heard = max_u64(self->heard, now);
    if (zmq_msg_size(frame) > 0 && !self->closed)
        self->network->events->received(self, zmq_msg_data(frame), zmq_msg_size(frame));
}

/* NULL for a stranger that has nothing to say. */
static connection *sender_of(network *self, zmq_msg_t *id, zmq_msg_t *frame)
{
    size_t len = zmq_msg_size(id);
    if (len > LONGEST_ROUTING_ID || !secure_is_admitted(frame))
        return NULL;
    connection *found;
    HASH_FIND(hh, self->accepted, zmq_msg_data(id), len, found);
    if (found || zmq_msg_size(frame) == 0)
        return found;
    found = connection_new(self);
    found->open = true;
    found->id_len = len;
    memcpy(found->id, zmq_msg_data(id), len);
    HASH_ADD(hh, self->accepted, id, len, found);
    self->events->opened(found);
    return found;
}

static void read_listener(network *self, uint64_t now)
{
    zmq_msg_t id, frame;
    zmq_msg_init(&id);
    zmq_msg_init(&frame);
    for (size_t bytes = 0; bytes < BYTES_A_TURN;) {
        if (!(self->stirred = socket_receive(self->listener, &id)))
            break;
        for (bool more = zmq_msg_more(&id); more && socket_receive(self->listener, &frame);) {
            more = zmq_msg_more(&frame);
            bytes += zmq_msg_size(&frame) + KIB;
            connection *sender = sender_of(self, &id, &frame);
            if (sender)
                hear(sender, &frame, now);
        }
    }
    zmq_msg_close(&id);
    zmq_msg_close(&frame);
}

static void take_event(connection *self, unsigned event, uint64_t now)
{
    if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED && !self->open && !self->failure) {
        self->open = true;
        self->heard = now;
        self->network->events->opened(self);
    } else if (event == ZMQ_EVENT_DISCONNECTED) {
        connection_fail(self, self->open ? "the connection was closed"
                                         : "the key was refused; it may be of another run");
    } else if (event == ZMQ_EVENT_CONNECT_RETRIED) {
        connection_fail(self, "the connection was refused, or there is no route");
    }
}

/* Events first, so that what was sent before a failure is read before that is reported. */
static void read_caller(connection *self, uint64_t now)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    while (!self->closed && socket_receive(self->monitor, &frame)) {
        uint16_t event = 0;
        if (zmq_msg_more(&frame)) /* the second frame is the endpoint */
            memcpy(&event, zmq_msg_data(&frame), sizeof event);
        take_event(self, event, now);
    }
    for (size_t bytes = 0; bytes < BYTES_A_TURN; bytes += zmq_msg_size(&frame) + KIB) {
        /* It can speak only after the handshake, whose event is then on its way. */
        if (!(self->stirred = self->open && socket_receive(self->socket, &frame)))
            break;
        hear(self, &frame, now);
    }
    zmq_msg_close(&frame);
    self->stirred |= !self->open && socket_has_input(self->socket);
}

static uint64_t beat_of(const connection *self)
{
    return min_u64(min_u64(self->patience, self->network->patience) / 8, LONGEST_BEAT);
}

/* A host that was not running, as in a suspended job, cannot tell whether the others were. So the
 * time since the last check, however long, counts for at most a quarter of the patience. */
static void excuse_absence(connection *self, uint64_t now)
{
    uint64_t counted_until = max_u64(self->network->last_check, self->heard) + self->patience / 4;
    self->heard += now - min_u64(counted_until, now);
}

/* `unread`: its socket may hold frames, so neither its silence nor its end is certain yet. */
static void check(connection *self, bool unread, uint64_t now)
{
    network *owner = self->network;
    excuse_absence(self, now);
    if (!unread && !self->closed && now > self->heard + self->patience)
        connection_fail(self,
                        self->open ? "nothing was heard from it for %.3g s" : "no answer in %.3g s",
                        (double)self->patience / SECOND);
    if (self->failure && !self->closed && !(unread && self->socket)) {
        self->closed = true;
        owner->events->failed(self, self->failure);
    }
    if (self->closed) {
        connection_free(self);
        return;
    }
    if (self->open && now >= self->spoke + beat_of(self) / 2) {
        zmq_msg_t beat;
        zmq_msg_init(&beat);
        connection_send(self, &beat);
    }
    owner->next_check = min_u64(owner->next_check, self->failure ? 0 : now + beat_of(self));
}

void network_turn(network *self, uint64_t now)
{
    bool checks = now >= self->next_check;
    connection *each, *next;
    if (self->listener && (self->stirred || checks))
        read_listener(self, now);
    DL_FOREACH (self->dialled, each)
        if (each->stirred || checks)
            read_caller(each, now);
    if (checks) {
        bool unread = self->stirred;
        self->next_check = now + min_u64(self->patience / 8, LONGEST_BEAT);
        HASH_ITER (hh, self->accepted, each, next)
            check(each, unread, now);
        DL_FOREACH_SAFE (self->dialled, each, next)
            check(each, each->stirred, now);
        self->last_check = now;
    }
}

uint64_t network_rest(network *self)
{
    bool stirred = self->stirred = self->stirred && socket_has_input(self->listener);
    for (connection *each = self->dialled; each; each = each->next)
        stirred |= each->stirred =
            each->stirred && (socket_has_input(each->socket) || socket_has_input(each->monitor));
    return stirred ? 0 : self->next_check;
}
