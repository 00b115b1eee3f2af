/* The hosts that a user or Slurm has named. No name can be taken for an option or for shell code.
 */
#ifndef P3L_LAUNCHERS_HOST_LIST_H
#define P3L_LAUNCHERS_HOST_LIST_H

#include "base/base.h"

typedef struct listed_host {
    char *name;
    unsigned slots; /* 0: one for each of its CPUs */
} listed_host;

/* Starts as zeros, and needs freeing even after a failure. A name that comes again adds its slots,
 * or one. */
typedef struct host_list {
    listed_host *hosts;
    size_t count;
} host_list;

/* "a,user@b:8,n[01-04,7]:2,[::1]:4" */
bool host_list_parse(host_list *self, const char *text, p3l_error **error);
/* A line is such a list, perhaps followed by "slots=8". Comments start with #. */
bool host_list_read(host_list *self, const char *path, p3l_error **error);
/* As SLURM_JOB_NODELIST and SLURM_JOB_CPUS_PER_NODE ("8(x2),4"; may be NULL) spell them. */
bool host_list_of_allocation(host_list *self, const char *nodes, const char *cpus,
                             p3l_error **error);
void host_list_free(host_list *self);

#endif
