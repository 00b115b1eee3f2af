#include "base/machine_limits.h"

#include "base/files.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <sys/resource.h>

enum { MAX_CPUS = 8192 }; /* the most that Linux can be built for */

typedef struct cpu_mask {
    cpu_set_t sets[MAX_CPUS / CPU_SETSIZE];
} cpu_mask;

static unsigned read_affinity(cpu_mask *mask)
{
    if (sched_getaffinity(0, sizeof *mask, mask->sets) != 0)
        return 0;
    return (unsigned)CPU_COUNT_S(sizeof *mask, mask->sets);
}

/* Of two limits, where 0 is none. */
static unsigned tighter(unsigned a, unsigned b)
{
    return a && (!b || a < b) ? a : b;
}

/* The first or second number in a file; 0 if it is missing or a word. */
static long long read_number(const char *folder, const char *name, bool second)
{
    char *path = must_format("%s/%s", folder, name);
    size_t len = 0;
    char *text = file_read(path, KIB, &len);
    const char *start = text && second ? strchr(text, ' ') : text;
    long long number = start ? strtoll(start, NULL, 10) : 0;
    free(text);
    free(path);
    return number;
}

static unsigned folder_quota(const char *folder, bool version2)
{
    long long quota = read_number(folder, version2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota <= 0)
        return 0;
    long long period = read_number(folder, version2 ? "cpu.max" : "cpu.cfs_period_us", version2);
    return period > 0 ? (unsigned)min_u64((uint64_t)((quota - 1) / period + 1), UINT_MAX) : 0;
}

/* A container may see only its own group, mounted as the root; missing folders set no limit. */
static unsigned hierarchy_quota(const char *root, const char *controllers, char *group)
{
    unsigned cpus = 0;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        char *folder = must_format("%s/%s%s", root, controllers, group);
        cpus = tighter(cpus, folder_quota(folder, !*controllers));
        free(folder);
    }
    return cpus;
}

static bool lists_cpu(const char *controllers)
{
    char *padded = must_format(",%s,", controllers);
    bool found = strstr(padded, ",cpu,");
    free(padded);
    return found;
}

unsigned cgroup_cpu_quota(const char *membership, const char *root)
{
    size_t len = 0;
    char *text = file_read(membership, MIB, &len), *rest = text;
    unsigned cpus = 0;
    for (char *line; (line = strsep(&rest, "\n"));) { /* ID:CONTROLLERS:GROUP */
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || lists_cpu(controllers)))
            cpus = tighter(cpus, hierarchy_quota(root, controllers, line));
    }
    free(text);
    return cpus;
}

static unsigned slurm_cpus(void)
{
    const char *text = getenv("SLURM_CPUS_ON_NODE");
    long count = text ? strtol(text, NULL, 10) : 0;
    return count > 0 && count <= MAX_CPUS ? (unsigned)count : 0;
}

unsigned cpus_available(void)
{
    cpu_mask mask;
    unsigned cpus = tighter(read_affinity(&mask), slurm_cpus());
    cpus = tighter(cpus, cgroup_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
    return cpus ? cpus : 1;
}

void cpu_bind(pid_t pid, unsigned index)
{
    cpu_mask mask, chosen = {0};
    unsigned count = read_affinity(&mask);
    if (count == 0)
        return;
    size_t cpu = 0;
    for (unsigned skip = index % count;; cpu++)
        if (CPU_ISSET_S(cpu, sizeof mask, mask.sets) && skip-- == 0)
            break;
    CPU_SET_S(cpu, sizeof chosen, chosen.sets);
    sched_setaffinity(pid, sizeof chosen, chosen.sets);
}

/*
 * Counts unused numbers below `limit`, stopping at `wanted`. Descriptors fill from the bottom, so
 * one poll of the top numbers usually settles it, however many are open.
 */
static uint64_t unused_descriptors(uint64_t limit, uint64_t wanted)
{
    struct pollfd probes[256];
    uint64_t unused = 0;
    while (limit > 0 && unused < wanted) {
        size_t count = min_u64(min_u64(limit, COUNT_OF(probes)), max_u64(wanted - unused, 32));
        for (size_t i = 0; i < count; i++)
            probes[i] = (struct pollfd){.fd = (int)--limit};
        while (poll(probes, count, 0) < 0 && errno == EINTR)
            continue;
        for (size_t i = 0; i < count; i++)
            unused += (probes[i].revents & POLLNVAL) != 0;
    }
    return unused;
}

bool descriptors_reserve(size_t count, p3l_error **error)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    uint64_t soft = min_u64(limit.rlim_cur, INT_MAX), unused = unused_descriptors(soft, count);
    if (unused >= count)
        return true;
    uint64_t needed = soft - unused + count;
    limit.rlim_cur = min_u64(2 * needed, limit.rlim_max);
    if (needed <= limit.rlim_max && setrlimit(RLIMIT_NOFILE, &limit) == 0)
        return true;
    return fail(error, "limit",
                "the limit on open files is %llu: raise it to at least %llu (`ulimit -n %llu`), "
                "or use fewer workers",
                (unsigned long long)limit.rlim_max, (unsigned long long)needed,
                (unsigned long long)needed);
}
