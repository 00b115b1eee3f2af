/*
 * Where a file sink's bytes go: a staged file, or in place a pipe, a device or a descriptor of the
 * host's. A failure leaves its cause in errno, which is ECANCELED after a stop.
 */
#ifndef P3L_RUNTIME_DESTINATION_H
#define P3L_RUNTIME_DESTINATION_H

#include "base/staged_file.h"
#include "runtime/stop_signal.h"

typedef struct destination {
    bool in_place;
    stop_signal stop;
    int fd;
    staged_file staged; /* unless in place */
    char *awaited_fifo; /* its path, while it has no reader and so cannot be opened */
    bool owns_fd;       /* else it is the staged file's or the host's */
    bool may_block;     /* we must not make the host's descriptor non-blocking */
    FILE *stream;       /* through which the host writes to the same place, or NULL */
} destination;

/* Never blocks. Close it even after a failure. */
bool destination_open(destination *self, const char *path);
bool destination_write(destination *self, const char *data, size_t len);
bool destination_commit(destination *self);
void destination_close(destination *self);

#endif
