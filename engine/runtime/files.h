/*
 * The files that foreign code has asked for, as they were when it first did. A run keeps one such
 * set; a later run gets a new one, with a new epoch, if any of them has changed.
 */
#ifndef P3L_RUNTIME_FILES_H
#define P3L_RUNTIME_FILES_H

#include "values/batch.h"

typedef struct files files;

/* Returns a reference to *current, which it first replaces if that is out of date or NULL. */
files *files_for_run(files **current);
uint64_t files_epoch(const files *self);
/* Its bytes; no batch if it cannot be read. */
batch files_fetch(files *self, arena *memory, const char *path);
void files_release(files *self);

#endif
