#include "transport/secure.h"

#include "base/machine_limits.h"
#include "base/poller.h"
#include "base/process.h"
#include "transport/post.h"
#include "transport/sockets.h"

#include <errno.h>
#include <sys/socket.h>

#define USER_ID "p3l"

enum {
    ENFORCE_DOMAIN = 93, /* ZMQ_ZAP_ENFORCE_DOMAIN, which only the draft API names */
    CURVE_OVERHEAD = 64,
    KEY_TEXT_SIZE = 41,
    LINGER_MS = 200,
    HANDSHAKE_MS = 10000,
    MOST_IO_THREADS = 4
};

/* The frames of a ZAP request. */
enum { AT_VERSION, AT_ID, AT_DOMAIN, AT_ADDRESS, AT_ROUTING_ID, AT_MECHANISM, AT_KEY, ZAP_FRAMES };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned users;
static void *context;
static pthread_t doorkeeper;

static bool frame_is(zmq_msg_t *frame, const char *text)
{
    return zmq_msg_size(frame) == strlen(text) &&
           memcmp(zmq_msg_data(frame), text, strlen(text)) == 0;
}

/* A listener's domain spells the key that it admits, so the check needs no table. */
static bool is_welcome(zmq_msg_t *request)
{
    char key[KEY_TEXT_SIZE];
    return frame_is(&request[AT_MECHANISM], "CURVE") &&
           zmq_msg_size(&request[AT_KEY]) == KEY_SIZE &&
           zmq_z85_encode(key, zmq_msg_data(&request[AT_KEY]), KEY_SIZE) &&
           frame_is(&request[AT_DOMAIN], key);
}

/* False once the context is ending. */
static bool answer_request(void *door)
{
    zmq_msg_t request[ZAP_FRAMES];
    for (size_t i = 0; i < ZAP_FRAMES; i++)
        zmq_msg_init(&request[i]);
    bool alive = true;
    for (size_t count = 0, more = 1; alive && more; count++) {
        zmq_msg_t *frame = &request[min_u64(count, AT_KEY)];
        while (!(alive = zmq_msg_recv(frame, door, 0) >= 0) && errno == EINTR)
            continue;
        more = alive && zmq_msg_more(frame);
    }
    if (alive) {
        bool welcome = is_welcome(request);
        zmq_send(door, "1.0", 3, ZMQ_SNDMORE);
        zmq_msg_send(&request[AT_ID], door, ZMQ_SNDMORE);
        zmq_send(door, welcome ? "200" : "400", 3, ZMQ_SNDMORE);
        zmq_send(door, "", 0, ZMQ_SNDMORE);
        zmq_send(door, USER_ID, welcome ? strlen(USER_ID) : 0, ZMQ_SNDMORE);
        zmq_send(door, "", 0, 0);
    }
    for (size_t i = 0; i < ZAP_FRAMES; i++)
        zmq_msg_close(&request[i]);
    return alive;
}

static void *keep_door(void *door)
{
    pthread_setname_np(pthread_self(), "p3l-zap");
    while (answer_request(door))
        continue;
    zmq_close(door);
    return NULL;
}

/* libzmq allocates several buffers for each frame, and glibc would give their pages back and fault
 * them in again every time. It keeps twice as much as the largest block that has been freed. */
static void keep_heap_warm(void)
{
    void *volatile large = malloc(16 * MIB);
    free(large);
}

static bool open_context(p3l_error **error)
{
    keep_heap_warm();
    if (!(context = post_context_new(error)))
        return false;
    zmq_ctx_set(context, ZMQ_IO_THREADS, (int)min_u64(cpus_available(), MOST_IO_THREADS));
    zmq_ctx_set(context, ZMQ_MAX_SOCKETS, 4 * P3L_MAX_NODES);
    void *door = socket_new(context, ZMQ_REP, error);
    bool kept = door &&
                (zmq_bind(door, "inproc://zeromq.zap.01") == 0 ||
                 fail(error, "launch", "cannot check keys: %s", zmq_strerror(errno))) &&
                thread_start(&doorkeeper, keep_door, door, 0, error);
    if (door && !kept)
        zmq_close(door);
    if (!kept)
        post_context_free(context);
    return kept;
}

bool secure_retain(p3l_error **error)
{
    pthread_mutex_lock(&lock);
    bool open = users > 0 || open_context(error);
    users += open;
    pthread_mutex_unlock(&lock);
    return open;
}

void secure_release(void)
{
    pthread_mutex_lock(&lock);
    if (--users == 0) {
        post_context_free(context);
        pthread_join(doorkeeper, NULL);
    }
    pthread_mutex_unlock(&lock);
}

static void *tcp_socket(int type, const key_pair *own, p3l_error **error)
{
    void *socket = socket_new(context, type, error);
    if (!socket)
        return NULL;
    int64_t limit = LARGEST_FRAME + CURVE_OVERHEAD;
    zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &limit, sizeof limit);
    socket_set(socket, ZMQ_LINGER, LINGER_MS);
    socket_set(socket, ZMQ_HANDSHAKE_IVL, HANDSHAKE_MS);
    if (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, own->secret_key, KEY_SIZE) == 0)
        return socket;
    zmq_close(socket);
    fail(error, "launch", "this libzmq was built without CURVE, which other hosts need");
    return NULL;
}

void *secure_listener(const key_pair *own, const unsigned char admitted[KEY_SIZE],
                      p3l_error **error)
{
    void *socket = tcp_socket(ZMQ_ROUTER, own, error);
    if (!socket)
        return NULL;
    char domain[KEY_TEXT_SIZE];
    zmq_z85_encode(domain, admitted, KEY_SIZE);
    zmq_setsockopt(socket, ZMQ_ZAP_DOMAIN, domain, strlen(domain));
    socket_set(socket, ENFORCE_DOMAIN, 1);
    socket_set(socket, ZMQ_CURVE_SERVER, 1);
    socket_set(socket, ZMQ_ROUTER_MANDATORY, 1);
    socket_set(socket, ZMQ_BACKLOG, SOMAXCONN);
    return socket;
}

bool secure_is_admitted(const zmq_msg_t *frame)
{
    const char *user = zmq_msg_gets(frame, "User-Id");
    return user && strcmp(user, USER_ID) == 0;
}

void *secure_caller(const key_pair *own, const unsigned char called[KEY_SIZE], void **monitor,
                    p3l_error **error)
{
    static _Atomic unsigned serial;
    void *socket = tcp_socket(ZMQ_DEALER, own, error);
    if (!socket)
        return NULL;
    zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, own->public_key, KEY_SIZE);
    zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, called, KEY_SIZE);
    char endpoint[40];
    snprintf(endpoint, sizeof endpoint, "inproc://events-%u", ++serial);
    *monitor = socket_new(context, ZMQ_PAIR, error);
    if (*monitor && ((zmq_socket_monitor(socket, endpoint, ZMQ_EVENT_ALL) == 0 &&
                      zmq_connect(*monitor, endpoint) == 0) ||
                     fail_for_descriptor(error, "a ZeroMQ socket")))
        return socket;
    secure_close_caller(socket, *monitor);
    return NULL;
}

void secure_close_caller(void *socket, void *monitor)
{
    /* In this order: an event with nobody to take it would block libzmq's thread. */
    zmq_socket_monitor(socket, NULL, 0);
    if (monitor)
        zmq_close(monitor);
    zmq_close(socket);
}
