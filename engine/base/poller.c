#include "base/poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

bool fail_for_descriptor(p3l_error **error, const char *what)
{
    return fail(error, "limit", "cannot make %s: %s%s", what, strerror(errno),
                errno == EMFILE ? "; raise the limit on open files (`ulimit -n`)" : "");
}

bool poller_open(poller *self, pthread_mutex_t *lock, p3l_error **error)
{
    *self = (poller){epoll_create1(EPOLL_CLOEXEC),
                     timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), NEVER, lock};
    if (self->epoll < 0 || self->timer < 0) {
        fail_for_descriptor(error, "an event loop");
        poller_close(self);
        return false;
    }
    epoll_ctl(self->epoll, EPOLL_CTL_ADD, self->timer,
              &(struct epoll_event){EPOLLIN | EPOLLET, {.ptr = self}});
    return true;
}

void poller_close(poller *self)
{
    if (self->epoll >= 0)
        close(self->epoll);
    if (self->timer >= 0)
        close(self->timer);
    self->epoll = self->timer = -1;
}

void poller_add(poller *self, int fd, watch *handler)
{
    epoll_ctl(self->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = handler}});
}

void poller_remove(poller *self, int fd)
{
    epoll_ctl(self->epoll, EPOLL_CTL_DEL, fd, NULL);
}

void poller_wake_by(poller *self, uint64_t deadline)
{
    /* A wake-up that is no longer needed costs less than moving the timer for every job. */
    if (deadline >= self->armed)
        return;
    self->armed = deadline;
    deadline = max_u64(deadline, 1);
    struct itimerspec when = {.it_value = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)}};
    timerfd_settime(self->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

void poller_wait(poller *self)
{
    struct epoll_event events[64];
    pthread_mutex_unlock(self->lock);
    int count = epoll_wait(self->epoll, events, COUNT_OF(events), -1);
    pthread_mutex_lock(self->lock);
    for (int i = 0; i < count; i++) {
        watch *handler = events[i].data.ptr;
        if (events[i].data.ptr == self)
            self->armed = NEVER;
        else if (handler && handler->ready)
            handler->ready(handler);
    }
}

bool poll_until(struct pollfd *sources, size_t count, uint64_t deadline)
{
    uint64_t left = deadline - min_u64(deadline, now_ns());
    struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND)};
    return ppoll(sources, count, deadline == NEVER ? NULL : &timeout, NULL) > 0;
}
