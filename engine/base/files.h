/* Paths and whole files. A failure leaves its cause in errno. */
#ifndef P3L_BASE_FILES_H
#define P3L_BASE_FILES_H

#include "base/base.h"

/* Results are for the caller to free. */
char *path_folder(const char *path);
/* Links are resolved in its folder, but not in its last part. NULL if the folder is missing. */
char *path_absolute(const char *path);
/* The last part, within `path`. */
const char *path_name(const char *path);

/* A regular file of at most `limit` bytes, and a NUL; NULL on failure. Never blocks on a FIFO. */
char *file_read(const char *path, size_t limit, size_t *len);
/* The same of an open file, from its start. */
char *file_read_open(int fd, size_t limit, size_t *len);
/* Waits for room even if the descriptor is non-blocking. */
bool file_write_all(int fd, const void *data, size_t len);
/* Like strerror, with EMEDIUMTYPE standing for "not a regular file". */
const char *file_failure(int cause);

#endif
