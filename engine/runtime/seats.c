/* Launching the listed hosts, and waiting for them. */
#include "runtime/cluster_state.h"

/* For a launcher to end by itself, and again after it has been asked to. */
#define EXIT_GRACE (1 * SECOND)

static void wake_waiters(cluster *self)
{
    for (; self->waiters > 0; self->waiters--)
        sem_post(&self->settled);
}

static void stop_awaiting(seat *self)
{
    self->awaited = false;
    if (--self->cluster->awaited == 0 || self->cluster->failure)
        wake_waiters(self->cluster);
}

void seat_fill(seat *self)
{
    stop_awaiting(self);
}

void seat_give_up(seat *self, const char *reason)
{
    cluster *owner = self->cluster;
    if (self->awaited && !owner->failure) {
        char *details = launch_describe(&self->launch);
        owner->failure =
            error_new("launch", "host %s did not join: %s%s", self->listed->name, reason, details);
        error_set_text(&owner->failure->host, self->listed->name);
        free(details);
    }
    if (self->awaited)
        stop_awaiting(self);
    launch_stop(&self->launch);
    remote *agent = self->taken_by;
    self->taken_by = NULL;
    if (agent) {
        agent->seat = NULL;
        remote_lose(owner, agent, reason);
    }
}

static void on_launcher_end(launch *ended, process_end end)
{
    char *reason = end.signal ? must_format("its launcher was killed (%s)", strsignal(end.signal))
                   : end.status >= 0 ? must_format("its launcher exited with status %d", end.status)
                                     : must_strdup("its launcher ended");
    seat_give_up(CONTAINER_OF(ended, seat, launch), reason);
    free(reason);
}

void seats_open(cluster *self)
{
    const host_list *list = &self->plan->hosts;
    self->seats = NEW_ARRAY(seat, list->count);
    for (size_t i = 0; i < list->count; i++)
        self->seats[i] = (seat){{on_launcher_end}, self, &list->hosts[i]};
    sem_init(&self->settled, 0, 0);
}

seat *seat_find(const cluster *self, uint64_t serial)
{
    for (seat *each = self->seats; each < self->seats + self->plan->hosts.count; each++)
        if (each->serial == serial && each->awaited && !each->taken_by)
            return each;
    return NULL;
}

static void launch_seat(seat *self)
{
    cluster *owner = self->cluster;
    p3l_error *error = NULL;
    self->serial = ++owner->last_serial;
    self->awaited = true;
    owner->awaited++;
    if (!launch_start(&self->launch, &owner->engine->poller, owner->plan, self->listed->name,
                      self->serial, owner->ticket_line, &error))
        seat_give_up(self, error->message);
    p3l_error_free(error);
}

static void launch_missing(cluster *self)
{
    const cluster_plan *plan = self->plan;
    self->is_complete = true;
    if (plan->hosts.count > 0 && !plan->program)
        self->failure = p3l_error_copy(self->engine->no_program);
    for (size_t i = 0; i < plan->hosts.count && !self->failure; i++)
        if (!self->seats[i].awaited && !self->seats[i].taken_by) {
            launch_seat(&self->seats[i]);
            self->join_deadline = now_ns() + plan->join_timeout;
        }
    poller_wake_by(&self->engine->poller, 0);
}

/* Like a read, it ends early for a signal whose handler does not ask for restarts: Ctrl-C. */
static bool sleep_until_settled(cluster *self)
{
    self->waiters++;
    pthread_mutex_unlock(&self->engine->lock);
    bool woken = sem_wait(&self->settled) == 0;
    pthread_mutex_lock(&self->engine->lock);
    return woken;
}

static bool needs_launching(const cluster *self)
{
    return !self->is_complete || pool_slots(&self->engine->pool) == 0;
}

bool cluster_is_settled(const cluster *self)
{
    return !self->failure && self->awaited == 0 && !needs_launching(self);
}

bool cluster_join(cluster *self, p3l_error **error)
{
    if (!self->failure && needs_launching(self))
        launch_missing(self);
    while (self->awaited > 0 && !self->failure)
        if (!sleep_until_settled(self))
            return fail(error, "interrupt", "interrupted while waiting for the hosts");
    if (!self->failure || !error)
        return !self->failure;
    *error = self->failure;
    self->failure = NULL;
    self->is_complete = false;
    return false;
}

void seats_turn(cluster *self, uint64_t now)
{
    if (self->awaited == 0 || now < self->join_deadline)
        return;
    char *reason = must_format("nothing came from it in %g s, the join timeout",
                               (double)self->plan->join_timeout / SECOND);
    for (size_t i = 0; i < self->plan->hosts.count; i++)
        if (self->seats[i].awaited)
            seat_give_up(&self->seats[i], reason);
    free(reason);
}

static void wait_for_launchers(const cluster *self, bool only_seated)
{
    uint64_t deadline = now_ns() + EXIT_GRACE;
    for (size_t i = 0; i < self->plan->hosts.count; i++)
        if (self->seats[i].taken_by || !only_seated)
            launch_wait(&self->seats[i].launch, deadline);
}

/* Agents that have joined have been told to end. */
void seats_close(cluster *self)
{
    size_t count = self->plan->hosts.count;
    wait_for_launchers(self, true);
    for (size_t i = 0; i < count; i++)
        launch_stop(&self->seats[i].launch);
    wait_for_launchers(self, false);
    for (size_t i = 0; i < count; i++)
        launch_clear(&self->seats[i].launch);
    free(self->seats);
    p3l_error_free(self->failure);
    sem_destroy(&self->settled);
}
