/* One job on a node: from its message to the interpreter, and from there to the next hop. */
#include "nodes/node.h"

#include <time.h>

message activation_message(const activation *self, message_kind kind)
{
    return (message){kind, .node = self->self, .run = self->job->run, .job = self->job->job};
}

static uint64_t cpu_time(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return timespec_ns(time);
}

static void see_input(activation *self, const batch *input)
{
    holding_add_all(self->visible, input->holding);
    holding_add_all(self->lasting, input->holding);
}

static void begin(activation *self, node *owner, message *job)
{
    const hop *here = &job->hops[job->hop];
    *self = (activation){.node = owner,
                         .outer = owner->top,
                         .job = job,
                         .self = here->node,
                         .visible = holding_new(),
                         .lasting = holding_new()};
    machine *running = &self->machine;
    running->host = &owner->host;
    running->traced = job->flags & F_TRACED;
    running->careful = job->flags & F_CAREFUL;
    running->narrow = job->flags & F_NARROW;
    running->eager = (job->flags & F_EAGER) != 0;
    running->wants_origins = job->flags & F_ORIGINS;
    running->has_orphans = job->orphan_count > 0;
    running->turn = job->turn;
    running->team = here->team;
    for (size_t i = 0; i < job->batch_count; i++)
        see_input(self, &job->batches[i]);
    see_input(self, &job->context);
    holding_add_all(self->visible, job->target.holding);
    space_open(self, &here->grant);
    owner->top = self;
}

void activation_show(activation *self)
{
    node_slot *slot = self->node->config.slot;
    bool is_borrowed = self->job->key != 0;
    if (!self->node->config.in_process && self->session)
        seat_take(&self->node->seat, self->node->config.arena, self->node->config.number,
                  is_borrowed);
    slot->timeout = self->job->timeout;
    slot->trace.job = self->job->job;
    slot->trace.index = 0;
    slot->trace.part = self->job->hops[self->job->hop].part;
    slot->trace.calls++;
    frame *outermost = self->machine.frame;
    while (outermost && outermost->outer)
        outermost = outermost->outer;
    if (outermost)
        slot->trace.index = outermost->begin;
    slot->trace.phase = self->session ? PHASE_RUNNING : PHASE_SETUP;
}

static void join_session(activation *self, session *joined)
{
    int stance = node_lock(self->node);
    self->session = joined;
    self->machine.program = &joined->program;
    for (size_t i = 0; i < self->lasting->count; i++)
        if (self->lasting->blocks[i]->resident & RESIDENT_SHARE)
            holding_add(joined->shares, self->lasting->blocks[i]);
    holding_add_all(self->visible, joined->shares);
    holding_add_all(self->lasting, joined->shares);
    node_unlock(self->node, stance);
}

static bool open_inputs(activation *self, assignment *work, p3l_error **error)
{
    const message *job = self->job;
    const arena *mapped = self->node->config.arena;
    region *memory = &self->machine.results;
    parcel *inputs = region_alloc(memory, job->batch_count * sizeof *inputs);
    uint64_t index = job->hops[job->hop].part;
    if (!inputs || index >= self->session->program.count)
        return fail(error, "launch", "a job cannot be started");
    *work = (assignment){(enum work)job->work, &self->session->program.parts[index],
                         job->flags & F_FINAL, inputs, job->batch_count};
    for (size_t i = 0; i < job->batch_count; i++) {
        const batch *input = &job->batches[i];
        inputs[i] = (parcel){{0}, batch_lineage(mapped, input, job->key), input->rank, input->span};
        if (!batch_open(mapped, input, memory, &inputs[i].items, error))
            return false;
    }
    if (job->target.type)
        work->target = mapped->writable + job->target.data;
    return !job->context.type || batch_open(mapped, &job->context, memory, &work->context, error);
}

static void work_on(activation *self, outcome *out)
{
    machine *running = &self->machine;
    p3l_error *error = NULL;
    assignment work;
    activation_show(self);
    session *joined = session_for(self->node, self->job, &error);
    if (joined) {
        join_session(self, joined);
        activation_show(self);
    }
    running->started = now_ns();
    if (joined && joined->sink_failed)
        error = error_new("interrupt", "the sink has failed");
    if (!joined || error || !open_inputs(self, &work, &error)) {
        machine_fail(running, NULL, error);
        running->fatal = true;
        return;
    }
    assignment_run(running, &work, out);
    joined->sink_failed = work.work == WORK_SINK && running->error;
    if (!self->node->config.in_process)
        fflush(stdout);
}

/* If the results cannot travel, the job fails as a whole. */
static void pack_outcome(activation *self, outcome *out, batch *results, batch *state)
{
    p3l_error *error = NULL;
    parcel rest = out->results;
    if (self->published > 0) {
        rest.items = items_slice(&rest.items, self->published, rest.items.count - self->published);
        rest.lineage = lineage_from(&rest.lineage, self->published);
    }
    if ((rest.items.count == 0 || space_pack(self, &rest, results, NULL, &error)) &&
        (!out->state.type || space_pack(self, &(parcel){out->state}, state, NULL, &error)))
        return;
    machine *running = &self->machine;
    machine_fail(running, &running->program->parts[self->job->hops[self->job->hop].part], error);
    running->fatal = true;
    running->turn = 0;
    out->done = self->published;
    batch_release(results);
}

static void reply(activation *self, outcome *out)
{
    const machine *running = &self->machine;
    message *job = self->job;
    batch results = {0}, state = {0};
    pack_outcome(self, out, &results, &state);
    hop *here = &job->hops[job->hop];
    here->items = out->done;
    here->used = self->used;
    here->bytes = results.bytes;
    batch_release(&here->grant);

    bool goes_on = job->hop + 1 < job->hop_count && results.count > 0;
    message next = goes_on ? *job : activation_message(self, M_RESULT);
    next.batches = &results;
    next.batch_count = results.type != NULL;
    next.hops = job->hops;
    next.hop_count = job->hop_count;
    next.count = out->done;
    /* An earlier hop's error is that of the item after the last one here. */
    if (running->error || out->done < (job->batch_count ? job->batches->count : 0)) {
        next.error = running->error;
        next.flags = (next.flags & ~(uint64_t)F_FATAL) | (running->fatal ? F_FATAL : 0);
    } else {
        next.error = job->error;
        next.flags |= job->flags & F_FATAL;
    }
    if (goes_on) {
        next.hop++;
        next.node = job->hops[next.hop].node;
        node_forward(self->node, &next);
    } else {
        for (size_t i = job->hop; i < job->hop_count; i++)
            batch_release(&job->hops[i].grant);
        next.context = state;
        next.turn = running->stopped ? running->turn : 0;
        next.flags |= running->stopped && job->work == WORK_SOURCE ? F_EXHAUSTED : 0;
        node_send(self->node, &next);
    }
    batch_release(&results);
    batch_release(&state);
}

static void finish(activation *self)
{
    self->node->top = self->outer;
    space_close(self);
    machine_forgive(&self->machine);
    free(self->machine.emitted.items);
    free(self->machine.emitted.origins);
    holding_release(self->visible);
    holding_release(self->lasting);
}

void activation_run(node *owner, letter *job)
{
    activation self;
    outcome out = {0};
    DL_DELETE(owner->inbox, job);
    begin(&self, owner, &job->message);
    node_unlock(owner, STANCE_ENGINE);
    uint64_t cpu = cpu_time();
    work_on(&self, &out);
    cpu = cpu_time() - cpu;
    node_lock(owner);

    hop *here = &job->message.hops[job->message.hop];
    here->ended = now_ns();
    here->busy = here->ended - self.machine.started - self.machine.idle;
    here->cpu = cpu - self.nested_cpu;
    if (self.outer)
        self.outer->nested_cpu += cpu;
    if (self.machine.dropped) {
        message dropped = activation_message(&self, M_DROPPED);
        node_send(owner, &dropped);
    } else {
        reply(&self, &out);
    }
    owner->host.trace->phase = PHASE_IDLE;
    finish(&self);
    letter_free(job);
}
