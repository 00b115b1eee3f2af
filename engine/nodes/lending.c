/* The node as the interpreter's host: loans, shared arrays and fetched files. */
#include "nodes/node.h"

typedef struct node_loan {
    loan loan;
    uint64_t id;
    bool awaited;
    chunk *input, *context;
} node_loan;

static node *node_of(host *base)
{
    return CONTAINER_OF(base, node, host);
}

static void park(host *base)
{
    node *self = node_of(base);
    int stance = node_lock(self);
    __atomic_store_n(&base->attention, 0, __ATOMIC_RELAXED);
    node_unlock(self, stance);
}

static uint64_t outermost_item(const frame *inner)
{
    while (inner->outer)
        inner = inner->outer;
    return inner->begin;
}

static node_loan *add_loan(activation *self, frame *lender, size_t from, message *lend)
{
    node_loan *added = NEW(node_loan);
    *added = (node_loan){{lender->loans, from, lender->limit - from},
                         ++self->node->last_loan,
                         lend->flags & F_WAITING};
    lender->loans = &added->loan;
    lender->limit = from;
    lend->loan = added->id;
    lend->index = outermost_item(lender);
    return added;
}

/* Results that are plain numbers or records are written straight to their place. */
static batch target_of(const activation *self, const frame *lender, size_t from)
{
    if (!lender->out || !lender->out_type->flat)
        return (batch){0};
    size_t count = lender->limit - from;
    uint64_t offset =
        arena_offset(self->node->config.arena, item_at(lender->out_type, lender->out, from));
    block *home = holding_find(self->visible, offset, count * lender->out_type->size);
    if (!home)
        return (batch){0};
    batch target = {lender->out_type, count, offset, .holding = holding_new()};
    holding_add(target.holding, home);
    return target;
}

bool lend_items(activation *self, frame *lender, size_t from, uint64_t flags, uint64_t cost,
                p3l_error **error)
{
    const part *body = lender->body;
    parcel rest = {items_slice(&lender->in, from, lender->limit - from),
                   lineage_from(&lender->lineage, from)};
    batch input = {0};
    chunk *input_space = NULL, *context_space = NULL;
    message lend = activation_message(self, M_LEND);
    bool packed = space_pack(self, &rest, &input, &input_space, error) &&
                  (!lender->context.type || space_pack(self, &(parcel){lender->context},
                                                       &lend.context, &context_space, error));
    if (packed) {
        lend.flags = flags;
        lend.work = lender->work;
        lend.part = body->index;
        lend.key = lender->lineage.parent;
        lend.count = cost;
        lend.batches = &input;
        lend.batch_count = 1;
        lend.target = target_of(self, lender, from);
        node_loan *added = add_loan(self, lender, from, &lend);
        added->input = input_space;
        added->context = context_space;
        node_send(self->node, &lend);
    } else {
        space_give(self, input_space);
    }
    batch_release(&input);
    batch_release(&lend.context);
    batch_release(&lend.target);
    return packed;
}

static bool lend(machine *running, size_t from, bool fresh)
{
    activation *self = activation_of(running);
    frame *lender = running->frame;
    p3l_error *error = NULL;
    int stance = node_lock(self->node);
    const part *body = lender->body;
    uint64_t flags = (from == lender->end ? F_WAITING : 0) | (fresh ? F_FRESH : 0);
    uint64_t cost = fresh ? 0 : (uint64_t)(1000 * body->nanoseconds / body->items) + 1;
    bool lent = from >= lender->limit || lend_items(self, lender, from, flags, cost, &error);
    node_unlock(self->node, stance);
    return lent || machine_fail(running, lender->body, error);
}

static void reclaim(machine *running)
{
    activation *self = activation_of(running);
    frame *lender = running->frame;
    message *job = self->job;
    uint64_t key = key_of_child(lender->lineage.parent, lender->body->index);
    for (size_t i = 0; i < job->orphan_count; i++) {
        orphan *lost = &job->orphans[i];
        if (lost->key != key || lost->count == 0)
            continue;
        int stance = node_lock(self->node);
        if (lost->from + lost->count == lender->limit) {
            message lend = activation_message(self, M_LEND);
            lend.flags = F_RECLAIM;
            lend.key = key;
            lend.count = lost->from;
            add_loan(self, lender, lost->from, &lend);
            node_send(self->node, &lend);
            lost->count = 0;
            i = SIZE_MAX; /* an earlier loan may end where this one begins */
        }
        node_unlock(self->node, stance);
    }
}

/* Runs the jobs that belong under the loan, until its M_JOIN comes. NULL if the hub is gone. */
static letter *wait_for_join(activation *self, uint64_t id)
{
    node *owner = self->node;
    for (;;) {
        node_collect(owner);
        letter *next = owner->inbox;
        /* Sequential mode has other runs' jobs, which only this thread can do. */
        while (next && (next->message.kind == M_END || next->message.run != self->job->run))
            next = next->next;
        if (!next) {
            if (!node_sleep(owner))
                return NULL;
        } else if (next->message.kind == M_JOIN) {
            DL_DELETE(owner->inbox, next);
            return next;
        } else if (next->message.loan == id) {
            activation_run(owner, next);
        } else {
            node_return_job(owner, next);
        }
    }
}

static bool collect_results(activation *self, const message *joined, collector *collect)
{
    machine *running = &self->machine;
    frame *lender = running->frame;
    const arena *mapped = self->node->config.arena;
    /* The collector allocates in both of the machine's stacks. */
    region scratch = {.supply = &self->supply};
    for (size_t i = 0; i < joined->batch_count && !running->error; i++) {
        const batch *next = &joined->batches[i];
        if (lender->out && next->type->flat &&
            next->data == arena_offset(mapped, item_at(next->type, lender->out, next->position)))
            continue;
        parcel results = {{0}, batch_lineage(mapped, next, 0), next->rank, next->span};
        p3l_error *error = NULL;
        if (batch_open(mapped, next, &scratch, &results.items, &error))
            collect(lender, &results);
        else
            machine_fail(running, lender->body, error);
        region_clear(&scratch);
    }
    return !running->error;
}

static bool join(machine *running, loan *lent, collector *collect, size_t *failed_at)
{
    activation *self = activation_of(running);
    node *owner = self->node;
    node_loan *awaited = CONTAINER_OF(lent, node_loan, loan);
    uint64_t start = now_ns();
    int stance = node_lock(owner);
    owner->host.trace->phase = PHASE_IDLE;
    if (!awaited->awaited) {
        message wait = activation_message(self, M_WAIT);
        wait.loan = awaited->id;
        wait.flags = collect ? 0 : F_UNWANTED;
        node_send(owner, &wait);
    }
    letter *reply = wait_for_join(self, awaited->id);
    activation_show(self);
    node_unlock(owner, stance);
    running->idle += now_ns() - start;

    if (collect && !reply) {
        machine_fail(running, NULL, error_new("interrupt", "cancelled"));
    } else if (collect && collect_results(self, &reply->message, collect) && reply->message.error) {
        machine_fail(running, NULL, p3l_error_copy(reply->message.error));
        running->fatal = reply->message.flags & F_FATAL;
    }
    if (running->error)
        *failed_at = reply && reply->message.error ? reply->message.index : lent->from;

    stance = node_lock(owner);
    space_give(self, awaited->input);
    space_give(self, awaited->context);
    if (reply)
        letter_free(reply);
    node_unlock(owner, stance);
    free(awaited);
    return !running->error;
}

static void widen(machine *running)
{
    activation *self = activation_of(running);
    running->team = self->job->hops[self->job->hop].task_team;
    message request = activation_message(self, M_WIDEN);
    int stance = node_lock(self->node);
    node_send(self->node, &request);
    node_unlock(self->node, stance);
}

static bool lasts(machine *running, const void *data, size_t size)
{
    activation *self = activation_of(running);
    return holding_find(self->lasting, arena_offset(self->node->config.arena, data), size) != NULL;
}

static bool fetch(machine *running, const char *path, region *memory, p3l_bytes *content)
{
    activation *self = activation_of(running);
    message question = activation_message(self, M_FETCH);
    question.text = path;
    int stance = node_lock(self->node);
    batch file = node_ask(self->node, &question);
    node_unlock(self->node, stance);
    content->len = file.count;
    content->data = file.type ? region_alloc(memory, file.count) : NULL;
    if (content->data)
        memcpy(content->data, self->node->config.arena->readable + file.data, file.count);
    batch_release(&file);
    return content->data != NULL;
}

static block *find_share(const holding *known, uint64_t id)
{
    for (size_t i = 0; i < known->count; i++)
        if (known->blocks[i]->resident == id)
            return known->blocks[i];
    return NULL;
}

static const void *locate_share(shares *base, const p3l_shared *slice)
{
    node *owner = CONTAINER_OF(base, node, shares);
    activation *self = owner->top;
    holding *known = self->session->shares;
    if (!find_share(known, slice->id)) {
        message question = activation_message(self, M_FIND_SHARE);
        question.key = slice->id;
        int stance = node_lock(owner);
        batch whole = node_ask(owner, &question);
        holding_add_all(known, whole.holding);
        for (activation *next = self; next; next = next->outer) {
            holding_add_all(next->visible, whole.holding);
            holding_add_all(next->lasting, whole.holding);
        }
        batch_release(&whole);
        node_unlock(owner, stance);
    }
    return share_locate(owner->config.arena, find_share(known, slice->id), slice);
}

static bool identify_share(shares *base, const void *data, uint64_t *id, uint64_t *offset)
{
    node *owner = CONTAINER_OF(base, node, shares);
    return holding_identify(owner->top->session->shares, arena_offset(owner->config.arena, data),
                            id, offset);
}

void host_init(node *self)
{
    self->shares = (shares){locate_share, identify_share};
    self->host = (host){.trace = &self->config.slot->trace,
                        .shares = &self->shares,
                        .arena = self->config.arena,
                        .park = park,
                        .lend = lend,
                        .reclaim = reclaim,
                        .join = join,
                        .widen = widen,
                        .lasts = lasts,
                        .fetch = fetch};
}
