/* How each launcher is asked to start an agent. */
#ifndef P3L_LAUNCHERS_COMMANDS_H
#define P3L_LAUNCHERS_COMMANDS_H

#include "launchers/plan.h"

typedef struct launch_command {
    words arguments;
    words environment; /* empty for ours */
    bool reads_ticket; /* from stdin */
} launch_command;

launch_command launch_command_for(const cluster_plan *plan, const char *host, uint64_t serial,
                                  const char *ticket_line);
void launch_command_free(launch_command *self);

/* The line that a shell splits into exactly these words, for the caller to free. */
char *shell_line(const words *arguments);

#endif
