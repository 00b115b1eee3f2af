/* Writing results to a file that takes its name only on success, or in place to a pipe or device.
 */
#ifndef P3L_RUNTIME_FILE_SINK_H
#define P3L_RUNTIME_FILE_SINK_H

#include "base/base.h"

typedef struct file_sink file_sink;

/* For P3L_TO_FILE. Never blocks, even on a FIFO. Errors are of kind "sink", or "pipe" for EPIPE. */
file_sink *file_sink_open(const p3l_sink *sink, p3l_error **error);
/*
 * Items are bytes, packed arrays, numbers, booleans, or p3l_value holding one of those. Called on a
 * thread with SIGPIPE blocked. A pipe or device has received them all when it returns.
 * Raw mode takes only bytes and packed arrays. As a line, a packed array is its numbers, with
 * spaces between them.
 */
bool file_sink_write(file_sink *self, const p3l_items *items, p3l_error **error);
/* Gives the file its name. Like a write, it waits for a FIFO to have had a reader. */
bool file_sink_commit(file_sink *self, p3l_error **error);
/* From any thread: makes a write that is blocked, and every later one, fail. */
void file_sink_stop(file_sink *self);
/* Removes whatever was not committed. */
void file_sink_close(file_sink *self);

#endif
