/*
 * Linked into the engine under ThreadSanitizer, to show it two kinds of order that it cannot see:
 * a message through libzmq, which is not instrumented, and pthread_clockjoin_np.
 */
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <time.h>
#include <zmq.h>

int __real_zmq_send(void *socket, const void *data, size_t len, int flags);
int __real_zmq_msg_recv(zmq_msg_t *frame, void *socket, int flags);

/* One for all sockets, so a receipt counts as later than every send before it. */
static char messages;

int __wrap_zmq_send(void *socket, const void *data, size_t len, int flags)
{
    __tsan_release(&messages);
    return __real_zmq_send(socket, data, len, flags);
}

int __wrap_zmq_msg_recv(zmq_msg_t *frame, void *socket, int flags)
{
    int len = __real_zmq_msg_recv(frame, socket, flags);
    if (len >= 0)
        __tsan_acquire(&messages);
    return len;
}

/* The same wait, to the next second, by the call that the sanitizer knows. */
int __wrap_pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                                const struct timespec *deadline)
{
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    wall.tv_sec += deadline->tv_sec - now.tv_sec + 1;
    return pthread_timedjoin_np(thread, result, &wall);
}
