/* The stack of a dying process, as text. Neither function calls malloc; each runs once. */
#ifndef P3L_NODES_STACK_TRACE_H
#define P3L_NODES_STACK_TRACE_H

#include "base/base.h"

/* Records the calling thread's frames: in a signal handler those that it interrupted, otherwise
 * those from the caller of the function that will return to `return_address`. */
void stack_trace_capture(bool in_signal_handler, const void *return_address);
/*
 * A line for each frame, inlined ones too. Of the C library's innermost frames it shows only the
 * one that was called, and nothing outside the outermost frame of a plugin. `text` is
 * NUL-terminated at every moment.
 */
void stack_trace_describe(char *text, size_t size);

#endif
