/* A node's second thread. It runs no kernel, so it can answer while one is stuck. */
#include "nodes/node.h"

#include "interpreter/frame.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>

/* Far longer than a store takes to reach the other thread, which has no fence of its own. */
#define SETTLE_NS (20 * MICROSECOND)
/* A vectorised strip is meant to take microseconds. */
#define STUCK_NS (10 * MILLISECOND)

static void pause_for(uint64_t nanoseconds)
{
    nanosleep(&(struct timespec){0, (long)nanoseconds}, NULL);
}

static void ask_for_attention(node *self)
{
    __atomic_store_n(&self->host.attention, 1, __ATOMIC_SEQ_CST);
}

/* Returns when the frames may be read and cut. Only the kernels' thread clears `attention`. */
static int hold_kernels(node *self)
{
    ask_for_attention(self);
    int stance = self->host.stance;
    for (bool settled = false; stance == STANCE_ENGINE || (stance == STANCE_KERNEL && !settled);
         settled = true) {
        pause_for(SETTLE_NS);
        stance = self->host.stance;
    }
    return stance;
}

static activation *find_activation(const node *self, uint64_t job)
{
    activation *found = self->top;
    while (found && found->job->job != job)
        found = found->outer;
    return found;
}

static letter *find_queued(const node *self, uint64_t job)
{
    letter *found = self->inbox;
    while (found && (found->message.kind != M_JOB || found->message.job != job))
        found = found->next;
    return found;
}

static void interrupt(node *self, activation *running)
{
    running->machine.dropped = true;
    ask_for_attention(self);
    if (running == self->top && running->session && running->session->guest)
        self->config.provider->interrupt(running->session->guest->machine);
}

static void drop(node *self, const poke *order)
{
    activation *running = find_activation(self, order->job);
    letter *queued = find_queued(self, order->job);
    if (running) {
        interrupt(self, running);
        return;
    }
    if (queued) {
        DL_DELETE(self->inbox, queued);
        letter_free(queued);
    } else {
        number_set_add(&self->dropped, order->job, 0); /* it may be on its way */
    }
    node_send(self, &(message){M_DROPPED, .node = order->node, .job = order->job});
}

static batch finished_prefix(activation *self, const frame *top)
{
    parcel prefix = {0};
    batch packed = {0};
    if (self->job->hop + 1 < self->job->hop_count || !frame_finished_results(top, &prefix.items))
        return packed;
    uint64_t count = min_u64(prefix.items.count, top->limit - 1);
    if (count <= self->published)
        return packed;
    prefix.items = items_slice(&prefix.items, self->published, count - self->published);
    prefix.lineage = lineage_from(&top->lineage, self->published);
    if (space_pack(self, &prefix, &packed, NULL, NULL))
        self->published = count;
    return packed;
}

/* Returns whether any items went back. */
static bool hand_back(activation *self, frame *top, bool held_up)
{
    if (!top->divisible)
        return false;
    size_t keep = max_u64(frame_first_unstarted(top), 1);
    bool shrinks = keep < top->limit;
    top->limit = min_u64(keep, top->limit);
    batch prefix = finished_prefix(self, top);
    message partial = activation_message(self, M_PARTIAL);
    partial.flags = held_up ? F_SLOW : 0;
    partial.count = top->limit;
    partial.batches = &prefix;
    partial.batch_count = prefix.type != NULL;
    if (shrinks || prefix.type)
        node_send(self->node, &partial);
    batch_release(&prefix);
    return shrinks;
}

/* The outermost loop has the largest parts. A frame's nests lie inside it, and outside the next. */
static bool lend_outermost(activation *self)
{
    frame *chosen = NULL;
    bool from_nest = false;
    for (frame *next = self->machine.frame; next; next = next->outer) {
        bool has_items =
            next->outer && next->divisible && frame_first_unstarted(next) < next->limit;
        if (has_items || nest_has_tasks(next)) {
            chosen = next;
            from_nest = !has_items;
        }
    }
    if (from_nest)
        chosen = nest_outermost(chosen);
    size_t from = chosen ? frame_first_unstarted(chosen) : 0;
    bool lent = chosen && from < chosen->limit && lend_items(self, chosen, from, 0, 0, NULL);
    if (from_nest)
        nest_sync(chosen);
    return lent;
}

static bool is_in_plain_loop(const frame *inner)
{
    const kernel_info *kernel = inner->kernel->kernel.info;
    return !inner->ctx.careful && inner->divisible && inner->end - inner->begin > 1 &&
           (inner->work == WORK_APPLY || inner->work == WORK_TASKS) && kernel &&
           kernel->form == P3L_FORM_KERNEL;
}

static uint64_t cpu_time_of(pthread_t thread)
{
    clockid_t clock;
    struct timespec time = {0};
    if (pthread_getcpuclockid(thread, &clock) == 0)
        clock_gettime(clock, &time);
    return timespec_ns(time);
}

static bool is_asleep(pid_t thread)
{
    char path[64], state = 'R';
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)thread);
    FILE *status = fopen(path, "re");
    char line[128] = "";
    if (status && fgets(line, sizeof line, status) && strrchr(line, ')'))
        state = strrchr(line, ')')[2];
    if (status)
        fclose(status);
    return state == 'S';
}

/* Tells a strip of suddenly slow items from a thread that is only waiting for a CPU. */
static bool is_stuck(node *self)
{
    enum { LOOKS = 20 };
    uint64_t before = cpu_time_of(self->kernels);
    for (int i = 0; i < LOOKS; i++) {
        pause_for(STUCK_NS / LOOKS);
        if (self->host.stance != STANCE_KERNEL)
            return false;
    }
    return cpu_time_of(self->kernels) - before > STUCK_NS / 2 ||
           (is_asleep(self->kernels_id) && self->host.stance == STANCE_KERNEL);
}

static void recall(node *self, const poke *order)
{
    bool wanted = order->flags & F_EAGER;
    letter *queued = find_queued(self, order->job);
    if (queued && wanted)
        node_return_job(self, queued);
    activation *running = find_activation(self, order->job);
    if (!running || running->machine.dropped)
        return;
    if (wanted)
        running->machine.eager = true;
    bool in_kernel = hold_kernels(self) == STANCE_KERNEL && running == self->top;
    frame *inner = running->machine.frame, *top = inner;
    if (!inner)
        return;
    while (top->outer)
        top = top->outer;
    if (!hand_back(running, top, in_kernel) && wanted && !lend_outermost(running) && in_kernel &&
        is_in_plain_loop(inner) && is_stuck(self)) {
        message stuck = activation_message(running, M_STUCK);
        node_send(self, &stuck);
    }
}

void watcher_run(node *self)
{
    poke order;
    for (ssize_t got; (got = recv(self->config.lifeline, &order, sizeof order, 0)) != 0;) {
        if (got < 0 && errno == EINTR)
            continue;
        if (got != sizeof order)
            break;
        pthread_mutex_lock(&self->lock);
        node_await_hub(self);
        (order.kind == M_DROP ? drop : recall)(self, &order);
        /* Using the socket may have swallowed the signal that the other thread sleeps on. */
        node_collect(self);
        if (self->inbox || self->notes || order.kind == M_DROP)
            eventfd_write(self->wake, 1);
        pthread_mutex_unlock(&self->lock);
    }
    node_orphan(self);
    pthread_mutex_lock(&self->lock);
    for (activation *running = self->top; running; running = running->outer)
        interrupt(self, running);
    pthread_mutex_unlock(&self->lock);
}
