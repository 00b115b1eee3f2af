#include "transport/sockets.h"

#include "base/poller.h"

#include <errno.h>
#include <signal.h>

void *socket_new(void *context, int type, p3l_error **error)
{
    /* A context's threads start with its first socket, and must never run the host's handlers. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    void *socket = zmq_socket(context, type);
    if (!socket)
        fail_for_descriptor(error, "a ZeroMQ socket");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (socket) {
        socket_set(socket, ZMQ_LINGER, 0);
        socket_set(socket, ZMQ_SNDHWM, 0);
        socket_set(socket, ZMQ_RCVHWM, 0);
    }
    return socket;
}

void socket_set(void *socket, int option, int value)
{
    zmq_setsockopt(socket, option, &value, sizeof value);
}

int socket_fd(void *socket)
{
    int fd = -1;
    zmq_getsockopt(socket, ZMQ_FD, &fd, &(size_t){sizeof fd});
    return fd;
}

bool socket_has_input(void *socket)
{
    int events = 0;
    while (zmq_getsockopt(socket, ZMQ_EVENTS, &events, &(size_t){sizeof events}) && errno == EINTR)
        continue;
    return events & ZMQ_POLLIN;
}

bool socket_connect(void *socket, const char *endpoint)
{
    while (zmq_connect(socket, endpoint) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool socket_send(void *socket, const void *data, size_t len, int flags)
{
    while (zmq_send(socket, data, len, flags | ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool socket_receive(void *socket, zmq_msg_t *frame)
{
    while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}
