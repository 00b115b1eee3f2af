/* Child processes and threads, started without disturbing the host program. */
#ifndef P3L_BASE_PROCESS_H
#define P3L_BASE_PROCESS_H

#include "base/base.h"

#include <pthread.h>
#include <sys/types.h>

typedef struct process {
    pid_t pid;
    int pidfd; /* readable once it has ended */
} process;

typedef struct process_end {
    int signal; /* 0 if it exited */
    int status; /* -1 if the host ignores SIGCHLD or reaped it first, and it is unknown */
} process_end;

/*
 * Starts argv[0], looked up on PATH, in a session of its own with default signals. Its descriptor i
 * is fds[i], or /dev/null for -1; it has no others. `environment` NULL means ours.
 */
bool process_start(process *self, char *const argv[], char *const environment[], const int *fds,
                   size_t fd_count, p3l_error **error);
/* SIGKILL for it and its process group. Does not wait. */
void process_kill(const process *self);
bool process_is_stopped(const process *self);
/* Waits for its end, kills what it left in its process group, and closes `pidfd`. */
process_end process_reap(process *self);
/* Starts a program likewise, in our environment, and waits for its end. */
bool process_run(char *const argv[], const int *fds, size_t fd_count, process_end *end,
                 p3l_error **error);

/* A thread with every signal blocked. `stack_bytes` 0 is the system's default. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, size_t stack_bytes,
                  p3l_error **error);

#endif
