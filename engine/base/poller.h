/* Descriptors and one deadline behind a single epoll, so that idle ones cost nothing. */
#ifndef P3L_BASE_POLLER_H
#define P3L_BASE_POLLER_H

#include "base/base.h"

#include <poll.h>
#include <pthread.h>

/* Lives inside what it belongs to, which only the polling thread may free. */
typedef struct watch {
    void (*ready)(struct watch *self); /* NULL: only wake up */
} watch;

typedef struct poller {
    int epoll, timer;
    uint64_t armed;
    pthread_mutex_t *lock; /* guards the poller and everything that it calls */
} poller;

bool poller_open(poller *self, pthread_mutex_t *lock, p3l_error **error);
void poller_close(poller *self);
void poller_add(poller *self, int fd, watch *handler); /* `handler` may be NULL */
void poller_remove(poller *self, int fd);
/* poller_wait will return by then. From any thread that holds the lock. */
void poller_wake_by(poller *self, uint64_t deadline);
/* Sleeps with the lock released, then calls the handlers of what is ready. */
void poller_wait(poller *self);

/* poll, up to a deadline. False if nothing is ready. */
bool poll_until(struct pollfd *sources, size_t count, uint64_t deadline);

/* A "limit" error for a call that failed to make a descriptor. Returns false. */
bool fail_for_descriptor(p3l_error **error, const char *what);

#endif
