/* Lets any thread end, for good, another's waits for a descriptor. */
#ifndef P3L_RUNTIME_STOP_SIGNAL_H
#define P3L_RUNTIME_STOP_SIGNAL_H

#include "base/base.h"

typedef struct stop_signal {
    _Atomic bool raised;
    int fd;
} stop_signal;

/* A failure leaves its cause in errno, and may still be closed. */
bool stop_signal_open(stop_signal *self);
void stop_signal_close(stop_signal *self);
void stop_signal_raise(stop_signal *self);
/* Waits until `fd` has one of poll's `events`, or a failure. False, with ECANCELED, if stopped. */
bool stop_signal_await(stop_signal *self, int fd, short events);
/* Waits a moment, for what cannot be polled. False likewise. */
bool stop_signal_pause(stop_signal *self);

#endif
