/* What a worker process leaves behind when a kernel brings it down. */
#ifndef P3L_NODES_CRASH_H
#define P3L_NODES_CRASH_H

#include "base/base.h"

/* Lies in memory that the parent can read after the death. */
typedef struct crash_note {
    uint32_t stack_overflow;
    char backtrace[3584]; /* a frame a line, innermost first; NUL-terminated */
} crash_note;

/*
 * Call once, on the thread that runs kernels. From then on a fatal signal, or exit() from a kernel,
 * fills in `note` and flushes stdout; the process then dies as it would have. The node itself
 * leaves by _exit.
 */
void crash_watch(crash_note *note);

#endif
