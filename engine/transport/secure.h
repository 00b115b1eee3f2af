/*
 * The one place where sockets for TCP are made. They all have CURVE before they can bind or
 * connect, and a listener admits one key. A process has one context for them, while any is in use.
 */
#ifndef P3L_TRANSPORT_SECURE_H
#define P3L_TRANSPORT_SECURE_H

#include "transport/ticket.h"

#include <zmq.h>

/* A peer that sends a larger frame is cut off. */
#define LARGEST_FRAME (256 * KIB)

bool secure_retain(p3l_error **error);
/* After closing the sockets. The last call waits briefly for what they have not sent. */
void secure_release(void);

/* A ROUTER. */
void *secure_listener(const key_pair *own, const unsigned char admitted[KEY_SIZE],
                      p3l_error **error);
/* Whether a listener's frame comes from a peer whose key was checked. */
bool secure_is_admitted(const zmq_msg_t *frame);

/* A DEALER, and in *monitor a socket with its events. */
void *secure_caller(const key_pair *own, const unsigned char called[KEY_SIZE], void **monitor,
                    p3l_error **error);
void secure_close_caller(void *socket, void *monitor);

#endif
