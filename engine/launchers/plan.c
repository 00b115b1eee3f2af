#include "launchers/plan.h"

#include "base/files.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#define DEFAULT_HOST_TIMEOUT (10 * SECOND)
#define SHORTEST_TIMEOUT 0.1
#define LONGEST_TIMEOUT 1e7

static const char *const launcher_names[LAUNCHERS] = {"local", "ssh", "slurm", "mpi"};

static const char *allocated_nodes(void)
{
    return getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_NODELIST") : NULL;
}

static bool choose_launcher(cluster_plan *self, const p3l_cluster *given, p3l_error **error)
{
    self->launcher = allocated_nodes() && !given->ssh ? LAUNCH_SLURM : LAUNCH_SSH;
    if (!given->launcher)
        return true;
    for (self->launcher = 0; self->launcher < LAUNCHERS; self->launcher++)
        if (strcmp(given->launcher, launcher_names[self->launcher]) == 0)
            return true;
    return fail(error, "usage", "the launcher is local, ssh, slurm or mpi, not '%s'",
                given->launcher);
}

static bool is_this_machine(const cluster_plan *self, const char *name)
{
    const char *node = self->launcher == LAUNCH_SLURM ? getenv("SLURMD_NODENAME") : NULL;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return strcmp(name, node ? node : host) == 0 || strcmp(name, "localhost") == 0;
}

/* Takes the driver's own machine off the list, and gives its slots to the driver. */
static void serve_own_machine(cluster_plan *self, unsigned cpus)
{
    host_list *list = &self->hosts;
    size_t others = 0;
    for (size_t i = 0; i < list->count; i++) {
        listed_host each = list->hosts[i];
        if (is_this_machine(self, each.name)) {
            self->own_slots += each.slots ? each.slots : cpus;
            free(each.name);
        } else {
            list->hosts[others++] = each;
        }
    }
    list->count = others;
}

static bool take_allocation(cluster_plan *self, unsigned cpus, p3l_error **error)
{
    if (!host_list_of_allocation(&self->hosts, allocated_nodes(), getenv("SLURM_JOB_CPUS_PER_NODE"),
                                 error))
        return false;
    serve_own_machine(self, cpus);
    if (self->hosts.count == 0)
        self->own_slots = cpus; /* which also heeds the affinity mask */
    return true;
}

/* Whoever names a launcher or an ssh command gets it for every host, this one included. */
static bool take_list(cluster_plan *self, const p3l_cluster *given, unsigned cpus,
                      p3l_error **error)
{
    if (given->hosts && given->hostfile)
        return fail(error, "usage", "give the hosts or a hostfile, not both");
    if (given->hosts ? !host_list_parse(&self->hosts, given->hosts, error)
                     : !host_list_read(&self->hosts, given->hostfile, error))
        return false;
    if (!given->launcher && !given->ssh)
        serve_own_machine(self, cpus);
    return true;
}

static bool choose_hosts(cluster_plan *self, const p3l_cluster *given, unsigned cpus,
                         p3l_error **error)
{
    if (given->hosts || given->hostfile)
        return take_list(self, given, cpus, error);
    if (allocated_nodes() && self->launcher != LAUNCH_LOCAL)
        return take_allocation(self, cpus, error);
    self->own_slots = cpus;
    return !given->launcher || self->launcher == LAUNCH_LOCAL ||
           fail(error, "usage", "the launcher %s needs hosts, a hostfile or a Slurm allocation",
                given->launcher);
}

static bool choose_address(cluster_plan *self, const p3l_cluster *given, p3l_error **error)
{
    if (given->interface)
        return (self->address = address_of_interface(given->interface, error)) != NULL;
    bool all_here = true;
    for (size_t i = 0; self->launcher != LAUNCH_LOCAL && i < self->hosts.count; i++) {
        const char *name = self->hosts.hosts[i].name, *at = strrchr(name, '@');
        all_here &= address_is_loopback(at ? at + 1 : name);
    }
    self->address = must_strdup(all_here ? ADDRESS_LOOPBACK : ADDRESS_ANY);
    return true;
}

bool timeout_set(uint64_t *timeout, const char *name, double seconds, p3l_error **error)
{
    bool in_range = seconds >= SHORTEST_TIMEOUT && seconds <= LONGEST_TIMEOUT;
    if (in_range)
        *timeout = (uint64_t)(seconds * SECOND);
    return in_range || seconds == 0 ||
           fail(error, "usage", "the %s timeout is from %g to %.0f seconds, not %g", name,
                SHORTEST_TIMEOUT, LONGEST_TIMEOUT, seconds);
}

static bool check_ssh(const char *command, p3l_error **error)
{
    words parts = {0};
    bool usable = !command || (words_split(&parts, command) && parts.count > 0);
    words_free(&parts);
    return usable || fail(error, "usage", "the ssh command is empty, or has an open quote");
}

/* The working directory may change before it is written. */
static bool place_ticket(cluster_plan *self, const char *path, p3l_error **error)
{
    return !path || (self->ticket_path = path_absolute(path)) ||
           fail(error, "usage", "cannot write the ticket %s: %s", path, strerror(errno));
}

static char *program_for_others(const p3l_cluster *given, const char *own)
{
    if (given->remote_p3l)
        return must_strdup(given->remote_p3l);
    char *absolute = own && strchr(own, '/') ? path_absolute(own) : NULL;
    return absolute ? absolute : must_strdup(own);
}

bool cluster_plan_make(cluster_plan *self, const p3l_cluster *given, const char *program,
                       unsigned cpus, p3l_error **error)
{
    *self =
        (cluster_plan){.join_timeout = DEFAULT_JOIN_TIMEOUT, .host_timeout = DEFAULT_HOST_TIMEOUT};
    if (!choose_launcher(self, given, error) || !choose_hosts(self, given, cpus, error) ||
        !choose_address(self, given, error) || !check_ssh(given->ssh, error) ||
        (given->ports && !port_range_parse(&self->ports, given->ports, error)) ||
        !timeout_set(&self->join_timeout, "join", given->join_timeout, error) ||
        !timeout_set(&self->host_timeout, "host", given->host_timeout, error) ||
        !place_ticket(self, given->ticket, error)) {
        cluster_plan_free(self);
        return false;
    }
    if (self->hosts.count > 0)
        self->program = program_for_others(given, program);
    self->ssh = must_strdup(given->ssh);
    return true;
}

void cluster_plan_free(cluster_plan *self)
{
    host_list_free(&self->hosts);
    free(self->ssh);
    free(self->program);
    free(self->address);
    free(self->ticket_path);
    *self = (cluster_plan){0};
}
