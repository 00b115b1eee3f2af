/* A node's inbox and its watcher, after engine/nodes/node.c and watcher.c. */
#include "sim.h"

static message *take_letter(worker *self, size_t index)
{
    message *taken = self->inbox[index];
    memmove(self->inbox + index, self->inbox + index + 1,
            (--self->inbox_count - index) * sizeof(message *));
    return taken;
}

static void return_job(worker *self, size_t index)
{
    message *job = take_letter(self, index);
    hub_report(self, &(message){M_RESULT, F_RETURNED, self->number, .job = job->job});
    feats[FEAT_returned_job]++;
    letter_free(job);
}

static void acknowledge_end(void *subject, message *end)
{
    worker *self = subject;
    if (!self->dead)
        hub_report(self, &(message){M_ENDED, .node = self->number, .run = end->run});
}

static void end_run(worker *self, message *end)
{
    *note(SESSIONS, mix(self->number, end->run)) = NULL;
    if (!(end->flags & F_ACKNOWLEDGE)) {
        letter_free(end);
        return;
    }
    uint64_t time = about(one_in(20) ? 3 * SECOND : 100 * MICROSECOND);
    schedule(sim.now + time, acknowledge_end, self, end);
    worker_sleep(self, time);
}

/* False if there is nothing that it can take now. */
static bool open_letter(worker *self)
{
    errand *waiting = self->top;
    size_t index = 0;
    while (waiting && index < self->inbox_count &&
           (self->inbox[index]->kind == M_END || self->inbox[index]->run != waiting->job->run))
        index++;
    if (index == self->inbox_count)
        return false;
    const message *next = self->inbox[index];
    if (next->kind == M_END) {
        end_run(self, take_letter(self, index));
    } else if (next->kind == M_JOIN) {
        REQUIRE(waiting && waiting->awaited == next->loan,
                "a node got a join that it did not await");
        message *join = take_letter(self, index);
        errand_join(waiting, join);
        letter_free(join);
    } else if (waiting && next->loan != waiting->awaited) {
        return_job(self, index);
    } else {
        errand_begin(self, take_letter(self, index));
    }
    return true;
}

static void work_on(worker *self)
{
    while (!self->dead && !self->asleep) {
        if (self->top && !self->top->awaited)
            errand_advance(self->top);
        else if (!open_letter(self))
            return;
    }
}

static void wake(void *subject, message *none)
{
    (void)none;
    worker *self = subject;
    self->asleep = false;
    if (self->phase == PHASE_STARTING)
        self->phase = PHASE_IDLE;
    work_on(self);
}

void worker_sleep(worker *self, uint64_t time)
{
    self->asleep = true;
    schedule(sim.now + time, wake, self, NULL);
}

void worker_on_mail(void *subject, message *letter)
{
    worker *self = subject;
    if (self->dead || (letter->kind == M_JOB && *note(DROPPED, mix(self->number, letter->job))))
        return;
    *APPEND(self->inbox, self->inbox_count) = letter_copy(letter);
    work_on(self);
}

void worker_on_poke(void *subject, message *order)
{
    worker *self = subject;
    if (self->dead)
        return;
    errand *running = self->top;
    while (running && running->job->job != order->job)
        running = running->outer;
    size_t index = 0;
    while (index < self->inbox_count &&
           (self->inbox[index]->kind != M_JOB || self->inbox[index]->job != order->job))
        index++;
    bool queued = index < self->inbox_count, wanted = order->flags & F_EAGER;
    if (order->kind == M_RECALL) {
        if (queued && wanted)
            return_job(self, index);
        if (running && !running->dropped)
            errand_recall(running, wanted);
    } else if (running) {
        running->dropped = true;
    } else {
        if (queued)
            letter_free(take_letter(self, index));
        *note(DROPPED, mix(self->number, order->job)) = self;
        hub_report(self, &(message){M_DROPPED, .node = self->number, .job = order->job});
    }
}

void worker_clear(worker *self)
{
    while (self->top)
        errand_free(self->top);
    while (self->inbox_count > 0)
        letter_free(take_letter(self, 0));
    free(self->inbox);
    self->inbox = NULL;
}
