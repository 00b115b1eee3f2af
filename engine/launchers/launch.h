/*
 * The process that starts one host's agent and lasts as long as it does: ssh, srun, mpirun, or the
 * agent itself. The ticket goes by its stdin, whose end also ends the agent, or by its environment.
 */
#ifndef P3L_LAUNCHERS_LAUNCH_H
#define P3L_LAUNCHERS_LAUNCH_H

#include "base/poller.h"
#include "base/process.h"
#include "launchers/plan.h"

enum { LAUNCH_OUTPUT_KEPT = 4096 };

/* Starts as zeros, can be started again, and must not move while the poller runs. */
typedef struct launch {
    void (*ended)(struct launch *self, process_end end);
    watch exit, output;
    poller *poller;
    process process;
    bool running;
    int lifeline, output_fd;
    char *command;
    char said[LAUNCH_OUTPUT_KEPT]; /* the last of it */
    size_t said_len;
} launch;

/* `serial` is what the agent will say that it was launched as. */
bool launch_start(launch *self, poller *loop, const cluster_plan *plan, const char *host,
                  uint64_t serial, const char *ticket_line, p3l_error **error);
/* Asks it to end, and does not wait. */
void launch_stop(launch *self);
/* Whether it has ended by then. */
bool launch_wait(const launch *self, uint64_t deadline);
/* Kills it if need be, with no call of `ended`. */
void launch_clear(launch *self);
/* Its command and what it has printed, as indented lines for the caller to free. */
char *launch_describe(launch *self);

#endif
