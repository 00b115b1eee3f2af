/* The life of a process, as the supervisor sees it. */
#include "processes/supervisor.h"

#include "base/wire.h"
#include "runtime/run.h"

#include <inttypes.h>

static uint64_t parent_of(const child *self)
{
    return self->order->note.from;
}

void children_add(supervisor *self, const note *order)
{
    child *added = NEW(child);
    added->order = note_keep(order);
    /* Its parent may have asked just before it ended. */
    const child *parent = children_find(self, order->from);
    added->cancelled = order->from & PARTY_OF_PROCESS && !(parent && parent->run);
    DL_APPEND(self->children, added);
    pthread_cond_broadcast(&self->changed);
}

child *children_find(const supervisor *self, uint64_t number)
{
    child *found;
    DL_SEARCH_SCALAR(self->children, found, number, number);
    return found;
}

void child_cancel(child *unwanted)
{
    unwanted->cancelled = true;
    if (unwanted->run && !run_is_over(unwanted->run->run))
        run_stop(unwanted->run, error_new("interrupt", "the process was cancelled"));
}

bool children_cancel_all(supervisor *self, uint64_t parent)
{
    bool any = false;
    child *next;
    DL_FOREACH (self->children, next)
        if (parent_of(next) == parent) {
            child_cancel(next);
            any = true;
        }
    return any;
}

/* Before the scheduler hears of it, which would try again a job that had not begun. */
void children_bury(supervisor *self, const message *death)
{
    child *next;
    DL_FOREACH (self->children, next)
        if (next->run && next->node == death->node && !run_is_over(next->run->run)) {
            p3l_error *cause = p3l_error_copy(death->error);
            error_set_text(&cause->stage, next->run->skeletons[0]->name);
            run_stop(next->run, cause);
        }
}

/* Forgets one that has ended, once all that it started has too. */
static void forget(supervisor *self, child *ended)
{
    while (ended && ended->started && !ended->run &&
           !(ended->number && children_cancel_all(self, ended->number))) {
        uint64_t parent = parent_of(ended);
        supervisor_answer(self, &(note){.from = parent, .ticket = ended->awaited}, (note){0});
        DL_DELETE(self->children, ended);
        kept_note_free(ended->order);
        free(ended);
        ended = children_find(self, parent);
    }
    pthread_cond_broadcast(&self->changed);
}

typedef struct launch_plan {
    p3l_value argument;
    p3l_source source;
    p3l_options options;
} launch_plan;

/* Without the lock. */
static p3l_run *prepare(p3l_engine *engine, const note *order, launch_plan *plan, p3l_error **error)
{
    const char *bytes = engine->arena->readable + order->items.data;
    reader in = {bytes, bytes + order->items.count};
    size_t len;
    const char *packed = get_bytes(&in, &len);
    p3l_value unaligned = get_value(&in);
    plan->argument = value_clone(&unaligned);
    plan->source = (p3l_source){P3L_FROM_ITEMS, .items = {TYPE(VALUE), &plan->argument, 1}};
    plan->options.sequential = order->flags & NF_SEQUENTIAL;
    plan->options.seeded = get_number(&in);
    plan->options.seed = get_number(&in);
    plan->options.retries = P3L_NO_RETRIES;
    p3l_skeleton *kernel = p3l_skeleton_unpack(packed, len, error);
    p3l_run *prepared =
        kernel ? run_prepare(engine, kernel, &plan->source, NULL, &plan->options, error) : NULL;
    p3l_skeleton_free(kernel);
    return prepared;
}

static bool place(supervisor *self, child *placed, p3l_error **error)
{
    const note *order = &placed->order->note;
    unsigned places = placed->places;
    if (placed->cancelled)
        return fail(error, "interrupt", "the process was cancelled");
    if (self->running == P3L_MAX_PROCESSES)
        return fail(error, "limit", "another process is past the limit of %d at once",
                    P3L_MAX_PROCESSES);
    if (order->size > places)
        return fail(error, "usage", "a process cannot start on node %" PRIu64 ": there are only %u",
                    order->size, places);
    if (!order->size)
        self->last_place = (self->last_place + 1) % places;
    placed->place = order->size ? (unsigned)order->size - 1 : self->last_place;
    pool *nodes = &self->engine->pool;
    pool_renew(nodes, catalog_generation(self->engine->catalog));
    placed->node = order->flags & NF_SEQUENTIAL
                       ? pool_acquire_thread(nodes)
                       : pool_acquire_on(nodes, supervisor_host_of(self, placed->place));
    return true;
}

static void introduce(supervisor *self, child *newborn)
{
    newborn->number = NODE_NUMBER(NODE_HOST(newborn->node), PARTY_OF_PROCESS | ++self->last_serial);
    char *name = must_format("process %" PRIu64 " (%s)", ++self->last_ordinal,
                             newborn->run->skeletons[0]->name);
    note adoption = newborn->order->note;
    adoption.kind = N_ADOPT;
    adoption.party = newborn->number;
    adoption.size = newborn->node;
    adoption.run = run_id(newborn->run->run);
    adoption.items = (batch){0};
    adoption.text = name;
    supervisor_send(self, &adoption);
    free(name);
}

static void start(supervisor *self, child *asked)
{
    p3l_engine *engine = self->engine;
    note *order = &asked->order->note;
    launch_plan plan = {0};
    p3l_error *error = NULL;
    pthread_mutex_unlock(&engine->lock);
    p3l_run *prepared = prepare(engine, order, &plan, &error);
    asked->places = prepared ? p3l_default_degree(engine) : 0;
    pthread_mutex_lock(&engine->lock);
    batch_release(&order->items);
    if (prepared && place(self, asked, &error)) {
        prepared->graph.stages[0].node = asked->node;
        if (!run_launch(prepared, &plan.source, &plan.options, &error))
            pool_release(&engine->pool, asked->node, true);
    }
    value_free(&plan.argument);
    if (!error) {
        asked->started = true;
        asked->run = prepared;
        self->running++;
        introduce(self, asked);
        return;
    }
    pthread_mutex_unlock(&engine->lock);
    p3l_run_free(prepared);
    pthread_mutex_lock(&engine->lock);
    supervisor_answer(self, order, (note){.error = error});
    p3l_error_free(error);
    asked->started = true;
    forget(self, asked);
}

/* Without the lock. By its end, what the process printed has been passed on. */
static p3l_error *cause_of_end(p3l_run *over)
{
    p3l_items result;
    p3l_status status;
    while ((status = p3l_pull(over, NULL, &result, -1)) == P3L_READY)
        continue;
    p3l_error *cause = status == P3L_FAILED ? p3l_error_copy(p3l_run_error(over)) : NULL;
    if (cause) {
        cause->item = 0;
        value_free(&cause->value);
    }
    return cause;
}

static void conclude(supervisor *self, child *ended)
{
    p3l_engine *engine = self->engine;
    p3l_run *over = ended->run;
    pthread_mutex_unlock(&engine->lock);
    p3l_error *cause = cause_of_end(over);
    pthread_mutex_lock(&engine->lock);

    children_cancel_all(self, ended->number);
    /* Whoever reads its other channels would otherwise wait for ever, and not know why. */
    if (ended->dropped && cause) {
        error_set_text(&cause->kind, "usage");
        error_set_text(&cause->message, "a process that writes to this channel was ended, because "
                                        "the reader of its output was not kept");
        error_set_text(&cause->stage, over->skeletons[0]->name);
    }
    const note *order = &ended->order->note;
    note verdict = {N_FINISH, ended->number, .flags = NF_CLOSE,
                    .error = ended->cancelled && !ended->dropped ? NULL : cause};
    if (!supervisor_has_host(self, NODE_HOST(ended->number))) {
        /* Its exchange may not even have heard of it. */
        supervisor_answer(self, order, (note){.error = cause});
        verdict.kind = N_DETACH;
        verdict.party = order->channel.port;
        verdict.from = ended->number;
        verdict.channel = order->channel;
    }
    supervisor_send(self, &verdict);
    p3l_error_free(cause);
    ended->run = NULL;
    self->running--;
    engine_turn(engine);

    pthread_mutex_unlock(&engine->lock);
    p3l_run_free(over);
    pthread_mutex_lock(&engine->lock);
    forget(self, ended);
}

void *children_serve(void *owner)
{
    supervisor *self = owner;
    pthread_setname_np(pthread_self(), "p3l-supervisor");
    pthread_mutex_lock(&self->engine->lock);
    while (!self->stopping) {
        child *next = self->children;
        while (next && next->started && !(next->run && run_is_over(next->run->run)))
            next = next->next;
        if (!next) {
            pthread_cond_wait(&self->changed, &self->engine->lock);
            continue;
        }
        (next->started ? conclude : start)(self, next);
        engine_turn(self->engine);
    }
    pthread_mutex_unlock(&self->engine->lock);
    return NULL;
}
