/* A job on a node, after engine/interpreter: frames of items, with calls that take simulated time.
 */
#include "sim.h"

enum { LONGEST_STRIP = 8 };

#define SLOW_CALL (300 * MILLISECOND)

p3l_error *error_of_call(const char *kind, uint64_t key)
{
    return error_new(kind, "%" PRIu64, key);
}

void errand_fail(errand *self, p3l_error *error)
{
    p3l_error_free(self->error);
    self->error = error;
    self->client->troubled = true;
}

/* A later hop may also hand back what an earlier one has done. */
static bool work_was_lost(const ticket *job)
{
    return job->dropped || (job->retired && !job->answered) || job->hops > 1 ||
           (job->debt && work_was_lost(job->debt->lender));
}

static void count_call(void *user, uint64_t key)
{
    errand *self = user;
    ticket **caller = (ticket **)note(CALLS, key);
    if (*caller) {
        REQUIRE(self->client->plan.retries > 0, "job %" PRIu64 " repeats a call, with retries=0",
                self->job->job);
        /* An orphan may still be under way when its lender's item is run again. */
        REQUIRE(work_was_lost(*caller) || work_was_lost(self->ticket),
                "job %" PRIu64 " repeats a call that was not lost", self->job->job);
        feats[FEAT_redone_call]++;
    }
    *caller = self->ticket;
}

/* Takes `in` and `out`. */
static level *enter(errand *self, move made, batch in, batch out)
{
    level *inner = NEW(level);
    *inner = (level){self->top, made, in, out, .limit = in.count};
    if (made.work == WORK_FOLD) {
        inner->forest = NEW(forest);
        *inner->forest = (forest){made.body, .on_call = count_call, .user = self};
    }
    return self->top = inner;
}

static void leave(errand *self)
{
    level *left = self->top;
    self->top = left->outer;
    for (lent *next; (next = left->loans); free(next))
        left->loans = next->next;
    batch_release(&left->in);
    batch_release(&left->out);
    free(left->forest);
    free(left);
}

static void spread(errand *self, const move *next)
{
    const evaluation *item = &self->top->item;
    batch in = values_new(next->count, 0, false);
    for (uint64_t i = 0; i < next->count; i++)
        values_at(in.data)[i] = element_of(item, next, i);
    level *inner = enter(self, *next, in, values_new(next->count, 0, false));
    inner->key = key_of(item);
    inner->divisible = next->kind == MOVE_SPREAD;
    if (next->work == WORK_TASKS && self->narrow) {
        message request = errand_message(self, M_WIDEN);
        hub_report(self->worker, &request);
        self->narrow = false;
        feats[FEAT_widening]++;
    }
    if (next->kind != MOVE_PASS)
        errand_reclaim(self, inner);
    if (next->kind == MOVE_FRESH && inner->limit > 0)
        errand_lend(self, inner, 0, F_WAITING | F_FRESH);
}

static void show(errand *self, phase now)
{
    self->worker->phase = now;
    self->worker->trace_job = self->job->job;
    self->worker->trace_index = self->bottom->next;
}

static void begin_call(errand *self)
{
    const evaluation *item = &self->top->item;
    const routine *kernel = item->routine;
    uint64_t key = key_of(item), time = kernel->cost / 2 + below(kernel->cost);
    if (kernel->slow_odds && key % kernel->slow_odds == 0)
        time = SLOW_CALL >> (key >> 32) % 8;
    if (fate_of(kernel, key) == HANGS)
        time = self->job->timeout;
    count_call(self, key);
    if (self->job->flags & F_TRACED)
        self->worker->trace_key = key;
    self->in_call = true;
    self->call_ends = sim.now + time;
    worker_sleep(self->worker, time);
}

static void end_call(errand *self)
{
    evaluation *item = &self->top->item;
    uint64_t key = key_of(item);
    self->in_call = false;
    switch (fate_of(item->routine, key)) {
    case SUCCEEDS:
        evaluation_resume(item, &(move){MOVE_CALL}, NULL);
        break;
    case FAILS:
        errand_fail(self, error_of_call("kernel", key));
        break;
    case CRASHES:
        feats[FEAT_crash]++;
        worker_die(self->worker, 0, error_of_call("crash", key));
        break;
    case HANGS:
        feats[FEAT_timeout]++;
        worker_die(self->worker, F_TIMED_OUT, error_of_call("timeout", key));
        break;
    }
}

static void fold_leaf(errand *self, level *at)
{
    struct subtree leaf = {at->in.rank + at->next, 1, value_in(&at->in, at->next)};
    if (forest_plant(at->forest, leaf))
        at->next++;
    else
        errand_fail(self, error_of_call("kernel", at->forest->failed));
    if (at->next < at->limit && !self->error)
        worker_sleep(self->worker, at->move.body->cost);
}

static void begin_item(errand *self, level *at)
{
    const routine *body = at->move.body;
    uint64_t value = value_in(&at->in, at->next);
    if (at->move.work == WORK_SCAN)
        value = mix(self->state, value);
    if (at->move.work == WORK_SOURCE) {
        uint64_t position = self->worker->source_position++;
        REQUIRE(position == at->in.position + at->next, "a source's items got the wrong position");
        if ((self->stopped = position >= self->client->length))
            return;
        value = source_value(self->client, position);
        client_drew(self->client, position + 1);
    }
    at->item = evaluation_of(body, value);
    at->active = true;
    if (!at->outer && at->next == 0)
        at->item.step = 2 * self->job->turn;
    bool in_strips = body->skeleton->kernel && !body->spawns && at->move.work == WORK_APPLY &&
                     !(self->job->flags & (F_TRACED | F_CAREFUL)) && body->cost < MICROSECOND;
    if (at->next >= at->strip_end)
        at->strip_end = at->next + 1 + (in_strips ? below(LONGEST_STRIP) : 0);
}

static void end_item(errand *self, level *at)
{
    worker *node = self->worker;
    if (at->move.work == WORK_SINK)
        node->sink_sum = sink_add(self->client, node->sink_sum, value_in(&at->in, at->next));
    if (at->move.work == WORK_SCAN)
        self->state = at->item.value;
    values_at(at->out.data)[at->next++] = at->item.value;
    at->active = false;
    /* As if its results had filled the memory that a job may have. */
    if (!at->outer && at->move.work != WORK_SINK && at->next >= at->strip_end && one_in(100))
        at->limit = at->next;
}

static bool pauses(const errand *self, const level *at)
{
    uint64_t step = at->item.step, first = at->next == 0 ? 2 * self->job->turn : 0;
    return !at->outer && at->move.body->skeleton->shape.pattern == P3L_S_LOOP && step % 2 == 0 &&
           step > first && one_in(4);
}

static void advance_item(errand *self, level *at)
{
    move next = next_move(&at->item);
    if (self->error) {
        at->active = false;
    } else if (next.kind == MOVE_DONE) {
        end_item(self, at);
    } else if (pauses(self, at)) {
        self->stopped = true;
        self->turn = at->item.step / 2;
        self->state = at->item.value;
        at->active = false;
        feats[FEAT_pause]++;
    } else if (next.kind == MOVE_CALL) {
        begin_call(self);
    } else {
        spread(self, &next);
    }
}

static void end_level(errand *self, level *at)
{
    if (at->forest && !self->error && !forest_finish(at->forest))
        errand_fail(self, error_of_call("kernel", at->forest->failed));
    if (!self->error)
        evaluation_resume(&at->outer->item, &at->move,
                          at->forest ? &at->forest->trees->value : values_at(at->out.data));
    leave(self);
}

static void merge_partials(errand *self, forest *trees)
{
    const message *job = self->job;
    bool going = true;
    for (size_t i = 0; going && i < job->batch_count && job->batches->span; i++)
        going = forest_plant_partials(trees, &job->batches[i]);
    if (going && (job->flags & F_FINAL) && !(going = forest_finish(trees)))
        trees->count = 0;
    if (!going)
        errand_fail(self, error_of_call("kernel", trees->failed));
}

void errand_advance(errand *self)
{
    level *at = self->top;
    if (self->worker->phase == PHASE_SETUP && self->client->breaks_setup) {
        worker_die(self->worker, 0, error_new("crash", "set-up"));
        return;
    }
    show(self, PHASE_RUNNING);
    if (self->in_call) {
        end_call(self);
    } else if (self->dropped && !self->error) {
        errand_fail(self, error_new("interrupt", "cancelled"));
    } else if (at->active) {
        advance_item(self, at);
    } else if (at->next < at->limit && !self->error && !self->stopped) {
        if (self->eager && at->outer && at->divisible && at->limit - at->next > 1 && one_in(3))
            errand_lend(self, at, at->next, F_WAITING);
        else
            (at->forest ? fold_leaf : begin_item)(self, at);
    } else if (at->loans) {
        errand_wait(self);
    } else if (at->outer) {
        end_level(self, at);
    } else {
        if (at->forest && !self->error)
            merge_partials(self, at->forest);
        errand_reply(self);
        self->worker->phase = PHASE_IDLE;
        errand_free(self);
    }
}

static void enter_job(errand *self)
{
    const message *job = self->job;
    const client *owner = self->client;
    const routine *body = job->work == WORK_SOURCE ? owner->source_routine
                          : job->work == WORK_SINK ? owner->sink_routine
                                                   : &owner->routines[job->hops[job->hop].part];
    bool has_items = job->batch_count == 1 && !(job->work == WORK_FOLD && job->batches->span);
    batch in = has_items ? batch_share(job->batches) : (batch){0};
    batch out = job->target.type ? batch_share(&job->target) : values_new(in.count, 0, false);
    REQUIRE(out.count == in.count, "a job's target is not the size of its input");
    move made = {MOVE_SPREAD, body + (job->work == WORK_SCAN), (work)job->work};
    self->bottom = enter(self, made, in, out);
    self->bottom->divisible = has_items && job->work != WORK_SCAN && job->work != WORK_SINK;
    if (job->work == WORK_SCAN && job->context.type)
        self->state = value_in(&job->context, 0);
}

void errand_begin(worker *owner, message *job)
{
    errand *self = NEW(errand);
    *self = (errand){owner,
                     client_of(job->run),
                     owner->top,
                     job,
                     ticket_of(job->job),
                     .started = sim.now,
                     .eager = job->flags & F_EAGER,
                     .narrow = job->flags & F_NARROW};
    REQUIRE(!self->ticket->retired, "job %" PRIu64 " began after it was retired", job->job);
    enter_job(self);
    REQUIRE(!owner->role->fresh || (owner->jobs_run == 0 && self->bottom->limit == 1),
            "a fresh node got a second item");
    owner->jobs_run++;
    self->ticket->users++;
    if (self->ticket->debt)
        self->ticket->debt->users++;
    feats[FEAT_guest_job] += owner->top != NULL;
    owner->top = self;
    if (job->work == WORK_SINK && owner->sink_failed)
        errand_fail(self, error_new("interrupt", "the sink has failed"));

    void **session = note(SESSIONS, mix(owner->number, job->run));
    show(self, *session ? PHASE_RUNNING : PHASE_SETUP);
    self->idle = *session ? 0 : about(200 * MICROSECOND);
    *session = owner;
    worker_sleep(owner, self->idle + (self->bottom->forest ? self->bottom->move.body->cost : 1));
}

void errand_free(errand *self)
{
    self->worker->top = self->outer;
    self->ticket->users--;
    if (self->ticket->debt)
        self->ticket->debt->users--;
    while (self->top)
        leave(self);
    p3l_error_free(self->error);
    letter_free(self->job);
    free(self);
}
