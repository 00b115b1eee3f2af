/*
 * A file that takes its name, in one step, only when it is complete. Where the file system has
 * O_TMPFILE it has no name at all until then. A failure leaves its cause in errno.
 */
#ifndef P3L_BASE_STAGED_FILE_H
#define P3L_BASE_STAGED_FILE_H

#include "base/base.h"

#include <sys/types.h>

typedef struct staged_file {
    int fd; /* to write to */
    int folder;
    char *name;
    char temporary[32]; /* its name so far, or empty */
} staged_file;

/* Follows links. A file that it will replace must be regular and writable, and gives it its owner
 * and mode unless `mode` is private; otherwise that is `mode` less the umask. Nothing needs closing
 * after a failure. */
bool staged_file_open(staged_file *self, const char *path, mode_t mode);
bool staged_file_commit(staged_file *self);
/* Removes it unless it was committed. Keeps errno. */
void staged_file_close(staged_file *self);

/* All three. */
bool file_replace(const char *path, mode_t mode, const void *data, size_t len);

#endif
