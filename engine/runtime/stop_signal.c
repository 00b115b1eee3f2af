#include "runtime/stop_signal.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { PAUSE_MS = 2 };

bool stop_signal_open(stop_signal *self)
{
    self->raised = false;
    self->fd = eventfd(0, EFD_CLOEXEC);
    return self->fd >= 0;
}

void stop_signal_close(stop_signal *self)
{
    if (self->fd >= 0)
        close(self->fd);
}

void stop_signal_raise(stop_signal *self)
{
    self->raised = true;
    eventfd_write(self->fd, 1);
}

static bool wait_for(stop_signal *self, int fd, short events, int timeout_ms)
{
    struct pollfd both[] = {{.fd = self->fd, .events = POLLIN}, {.fd = fd, .events = events}};
    while (poll(both, COUNT_OF(both), timeout_ms) < 0 && errno == EINTR)
        continue;
    errno = ECANCELED;
    return !self->raised;
}

bool stop_signal_await(stop_signal *self, int fd, short events)
{
    return wait_for(self, fd, events, -1);
}

bool stop_signal_pause(stop_signal *self)
{
    return wait_for(self, -1, 0, PAUSE_MS);
}
