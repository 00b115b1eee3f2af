/* The cluster's settings, checked, with what the environment adds. Making one starts nothing. */
#ifndef P3L_LAUNCHERS_PLAN_H
#define P3L_LAUNCHERS_PLAN_H

#include "launchers/host_list.h"
#include "transport/addresses.h"

#define DEFAULT_JOIN_TIMEOUT (30 * SECOND)

typedef enum launcher { LAUNCH_LOCAL, LAUNCH_SSH, LAUNCH_SLURM, LAUNCH_MPI, LAUNCHERS } launcher;

typedef struct cluster_plan {
    launcher launcher;
    host_list hosts;    /* to launch */
    unsigned own_slots; /* of the driver's host */
    char *ssh;          /* NULL for the default */
    char *program;      /* NULL if there is none */
    char *address;      /* to listen on */
    port_range ports;
    char *ticket_path; /* or NULL */
    uint64_t join_timeout, host_timeout;
} cluster_plan;

/* `program` and `cpus` are the driver's. On failure there is nothing to free. */
bool cluster_plan_make(cluster_plan *self, const p3l_cluster *given, const char *program,
                       unsigned cpus, p3l_error **error);
void cluster_plan_free(cluster_plan *self);

/* Leaves it as it is for 0 seconds. `name` is "join" or "host". */
bool timeout_set(uint64_t *timeout, const char *name, double seconds, p3l_error **error);

static inline bool cluster_plan_has_others(const cluster_plan *self)
{
    return self->hosts.count > 0 || self->ticket_path;
}

#endif
