/* What this machine allows the process. */
#ifndef P3L_BASE_MACHINE_LIMITS_H
#define P3L_BASE_MACHINE_LIMITS_H

#include "base/base.h"

#include <sys/types.h>

/* The affinity mask, capped by the cgroup quota (rounded up) and a Slurm allocation; at least 1. */
unsigned cpus_available(void);
/* The tightest quota, in CPUs rounded up, on the way from the cgroups that the file `membership`
 * lists to the `root` of their file systems; 0 if there is none. */
unsigned cgroup_cpu_quota(const char *membership, const char *root);
/* Pins a process that has just started to the `index`th CPU of our mask, modulo their number. */
void cpu_bind(pid_t pid, unsigned index);
/* Makes room for `count` more descriptors than are open, raising the soft limit if it must. A
 * "limit" error says which limit to raise, and to what. */
bool descriptors_reserve(size_t count, p3l_error **error);

#endif
