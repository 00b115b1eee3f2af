#include "transport/post.h"

#include "base/poller.h"
#include "transport/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* An address number is a process id and a descriptor, or with process 0 a serial number. */
enum { PID_SHIFT = 32, ENDPOINT_SIZE = 64, NAME_SIZE = 9 };

void *post_context_new(p3l_error **error)
{
    void *context = zmq_ctx_new();
    if (!context)
        fail_for_descriptor(error, "a ZeroMQ context");
    return context;
}

void post_context_free(void *context)
{
    while (context && zmq_ctx_term(context) != 0 && errno == EINTR)
        continue;
}

/* A routing id must not begin with a zero byte. */
static void spell(uint64_t name, unsigned char id[NAME_SIZE])
{
    id[0] = 'n';
    memcpy(id + 1, &name, sizeof name);
}

bool post_open(post *self, void *context, arena *owner, p3l_error **error)
{
    *self = (post){socket_new(context, ZMQ_ROUTER, error), -1, local_codec_for(owner)};
    if (!self->socket)
        return false;
    socket_set(self->socket, ZMQ_ROUTER_MANDATORY, 1);
    if (owner) {
        unsigned char id[NAME_SIZE];
        spell(POST_HUB, id);
        zmq_setsockopt(self->socket, ZMQ_ROUTING_ID, id, sizeof id);
    }
    self->fd = socket_fd(self->socket);
    return true;
}

void post_close(post *self)
{
    if (self->socket)
        zmq_close(self->socket);
    free(self->buffer.data);
    *self = (post){0};
}

/* Going through the folder's descriptor keeps the path short, however long TMPDIR is. */
static bool listen_in(int folder, address *self)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "/proc/self/fd/%d/socket", folder);
    self->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (self->listener < 0 || bind(self->listener, (struct sockaddr *)&name, sizeof name) != 0)
        return false;
    self->handle = openat(folder, "socket", O_PATH | O_CLOEXEC);
    int saved = errno;
    unlinkat(folder, "socket", 0);
    errno = saved;
    return self->handle >= 0 && listen(self->listener, SOMAXCONN) == 0;
}

bool address_open(address *self, p3l_error **error)
{
    const char *base = getenv("TMPDIR");
    base = base && *base ? base : "/tmp";
    char *path = must_format("%s/p3l-XXXXXX", base);
    *self = (address){0, -1, -1};
    bool made = mkdtemp(path) != NULL;
    int folder = made ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    bool listening = folder >= 0 && listen_in(folder, self);
    if (!listening) {
        fail(error, "launch", "cannot make a socket in %s (set TMPDIR to use another folder): %s",
             base, strerror(errno));
        address_close(self);
    }
    if (folder >= 0)
        close(folder);
    if (made)
        rmdir(path);
    free(path);
    self->number = (uint64_t)getpid() << PID_SHIFT | (uint32_t)self->handle;
    return listening;
}

address address_in_process(void)
{
    static _Atomic uint32_t serial;
    return (address){++serial, -1, -1};
}

void address_close(address *self)
{
    if (self->listener >= 0)
        close(self->listener);
    if (self->handle >= 0)
        close(self->handle);
    self->listener = self->handle = -1;
}

static const char *endpoint_of(uint64_t number, char text[ENDPOINT_SIZE])
{
    if (number >> PID_SHIFT)
        snprintf(text, ENDPOINT_SIZE, "ipc:///proc/%" PRIu64 "/fd/%" PRIu32, number >> PID_SHIFT,
                 (uint32_t)number);
    else
        snprintf(text, ENDPOINT_SIZE, "inproc://p3l-%" PRIu64, number);
    return text;
}

bool post_listen(post *self, uint64_t address_number, int listener, p3l_error **error)
{
    char endpoint[ENDPOINT_SIZE];
    if (listener >= 0)
        socket_set(self->socket, ZMQ_USE_FD, listener);
    /* With a descriptor given, the path is only a label. */
    const char *where = listener >= 0 ? "ipc://inherited" : endpoint_of(address_number, endpoint);
    return zmq_bind(self->socket, where) == 0 ||
           fail(error, "launch", "a node cannot listen: %s", zmq_strerror(errno));
}

bool post_connect(post *self, uint64_t name, uint64_t address_number)
{
    char endpoint[ENDPOINT_SIZE];
    unsigned char id[NAME_SIZE];
    spell(name, id);
    zmq_setsockopt(self->socket, ZMQ_CONNECT_ROUTING_ID, id, sizeof id);
    return socket_connect(self->socket, endpoint_of(address_number, endpoint));
}

void post_disconnect(post *self, uint64_t address_number)
{
    char endpoint[ENDPOINT_SIZE];
    while (zmq_disconnect(self->socket, endpoint_of(address_number, endpoint)) && errno == EINTR)
        continue;
}

void post_send(post *self, uint64_t name, const message *letter)
{
    unsigned char id[NAME_SIZE];
    spell(name, id);
    self->buffer.len = 0;
    message_encode(letter, &self->codec.codec, &self->buffer);
    if (socket_send(self->socket, id, sizeof id, ZMQ_SNDMORE))
        socket_send(self->socket, self->buffer.data, self->buffer.len, 0);
}

bool post_receive(post *self, message *letter)
{
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    bool decoded = false;
    while (!decoded && socket_receive(self->socket, &frame)) {
        /* The first frame is the sender's routing id, and the message says who that is. */
        decoded =
            !zmq_msg_more(&frame) &&
            message_decode(letter, &self->codec.codec, zmq_msg_data(&frame), zmq_msg_size(&frame));
    }
    zmq_msg_close(&frame);
    return decoded;
}
