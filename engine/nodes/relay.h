/* Carries what nodes print to the host program, in whole lines, on a thread of its own. */
#ifndef P3L_NODES_RELAY_H
#define P3L_NODES_RELAY_H

#include "base/base.h"

/* A longer line is passed on in pieces: nothing is lost, but other lines may come between them. */
#define RELAY_MAX_LINE_BYTES (64 * MIB)

typedef struct relay relay;

typedef struct relay_config {
    /* NULL writes to stdout and stderr, under their stdio locks and after flushing them. */
    void (*on_output)(void *user, int stream, const char *lines, size_t len);
    void *output_user;
    /* Called on the relay's thread, holding no lock, each time stdout turns out to have no reader.
     */
    void (*on_broken_pipe)(void *user);
    void *broken_pipe_user;
} relay_config;

/* What a relay does with whole lines. It may block. */
void relay_pass_on(const relay_config *config, int stream, const char *text, size_t len);

relay *relay_new(const relay_config *config, p3l_error **error);
/* Flushes first. */
void relay_free(relay *self);
/*
 * Returns the write end of a new pipe for stream 1 or 2, or -1. The caller closes it. When the pipe
 * ends, an unfinished last line is passed on with a newline. Never waits for a blocked stdout.
 */
int relay_open(relay *self, int stream, p3l_error **error);
/* Returns when all that was written to the pipes before the call has been passed on, an unfinished
 * line too (as it is). With nothing written it costs one system call. */
void relay_flush(relay *self);

#endif
