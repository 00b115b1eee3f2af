/*
 * One descriptor for a reader and the chain of readers that feeds it: an epoll set of their runs'
 * descriptors, and an eventfd for work that the engine does not know about.
 */
#include "run.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static bool add(const lp_run *run, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    return fd >= 0 && epoll_ctl(run->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool open_descriptors(lp_run *run)
{
    run->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    run->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    bool added = run->epoll_fd >= 0 && add(run, run->event_fd);
    for (lp_run *link = run; added && link && link->handle; link = link->upstream)
        added = add(run, p3l_run_fd(link->handle, 0));
    bool is_polled = false;
    for (const lp_run *link = run; link; link = link->upstream)
        is_polled |= link->is_polled && link->feeding;
    return added && (!is_polled || p3l_port_watch(run->host->port, run->epoll_fd));
}

/* Tells each run what to signal. True if there is work already. */
static bool arm(lp_run *run)
{
    bool wanted = true;
    for (lp_run *link = run; link; link = link->upstream) {
        if (wanted && (link->next < link->end || !link->handle))
            return true;
        if (!link->handle)
            break;
        if (wanted && link->holding) {
            p3l_wait(link->handle, P3L_CAN_PULL, 0); /* gives the last pull's room back */
            link->holding = false;
        }
        bool feeding = wanted && link->feeding && !link->drawing && !link->starved;
        bool needs_upstream = feeding && link->upstream && p3l_poll(link->handle) & P3L_CAN_PUSH;
        p3l_run_fd(link->handle,
                   (wanted ? P3L_CAN_PULL : 0) | (feeding && !needs_upstream ? P3L_CAN_PUSH : 0));
        wanted = needs_upstream;
    }
    return false;
}

int lp_watch(lp_run *run)
{
    if (run->epoll_fd < 0 && !open_descriptors(run)) {
        lp_unwatch(run);
        return -1;
    }
    bool has_work = arm(run) || (run->host->has_feeds && run->host->stirred);
    if (has_work && !run->signalled)
        eventfd_write(run->event_fd, 1);
    else if (!has_work && run->signalled)
        eventfd_read(run->event_fd, &(eventfd_t){0});
    run->signalled = has_work;
    return run->epoll_fd;
}

void lp_clear_edges(const lp_run *run)
{
    struct epoll_event events[16];
    if (run->is_watched && run->host->port)
        epoll_wait(run->epoll_fd, events, sizeof events / sizeof *events, 0);
}

void lp_unwatch(lp_run *run)
{
    if (run->epoll_fd >= 0)
        close(run->epoll_fd);
    if (run->event_fd >= 0)
        close(run->event_fd);
    run->epoll_fd = run->event_fd = -1;
    run->signalled = false;
}
