/* Reading a file, pipe or terminal as lines or blocks. */
#ifndef P3L_RUNTIME_FILE_SOURCE_H
#define P3L_RUNTIME_FILE_SOURCE_H

#include "base/base.h"

typedef struct file_source file_source;

/* For P3L_FROM_LINES and P3L_FROM_BLOCKS. Never blocks, even on a FIFO. Errors are of kind
 * "source". */
file_source *file_source_open(const p3l_source *source, p3l_error **error);
/* The same, with another limit than P3L_MAX_ITEM_BYTES. */
file_source *file_source_open_limited(const p3l_source *source, uint64_t max_item_bytes,
                                      p3l_error **error);
/*
 * Waits for at least one item, and gives all that are complete (of type bytes), valid until the
 * next call. The count is 0 at the end and after file_source_stop.
 */
bool file_source_next(file_source *self, p3l_items *items, p3l_error **error);
/* From any thread: makes file_source_next return. */
void file_source_stop(file_source *self);
void file_source_close(file_source *self);

#endif
