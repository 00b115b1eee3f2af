/* What all of the engine's ZeroMQ sockets have in common. */
#ifndef P3L_TRANSPORT_SOCKETS_H
#define P3L_TRANSPORT_SOCKETS_H

#include "base/base.h"

#include <zmq.h>

/* With no linger and no high-water mark. */
void *socket_new(void *context, int type, p3l_error **error);
void socket_set(void *socket, int option, int value);
/* It signals only changes: before sleeping on it, receive until nothing is left. */
int socket_fd(void *socket);
bool socket_has_input(void *socket);

/* None of these waits, and none is put off by a signal. */
bool socket_connect(void *socket, const char *endpoint);
bool socket_send(void *socket, const void *data, size_t len, int flags);
bool socket_receive(void *socket, zmq_msg_t *frame);

#endif
