/* Results and failures, from the scheduler's batches to the host's hands. */
#include "runtime/run.h"

#include <limits.h>
#include <unistd.h>

/* Items that need converting are given this many at a time, so that they stay in the cache. */
enum { CONVERTED_AT_ONCE = 1024 };

static const void *locate_share(shares *base, const p3l_shared *slice)
{
    p3l_engine *engine = CONTAINER_OF(base, p3l_run, outlet.shares)->engine;
    /* The run keeps it after the release. */
    const void *data = p3l_shared_retain(engine, slice);
    if (data)
        p3l_shared_release(engine, slice);
    return data;
}

static bool identify_share(shares *base, const void *data, uint64_t *id, uint64_t *offset)
{
    const p3l_run *self = CONTAINER_OF(base, p3l_run, outlet.shares);
    return holding_identify(self->outlet.current.holding, arena_offset(self->engine->arena, data),
                            id, offset);
}

void outlet_open(p3l_run *self)
{
    self->outlet.shares = (shares){locate_share, identify_share};
    self->outlet.memory.supply = &self->outlet.supply;
}

void outlet_close(p3l_run *self)
{
    batch_release(&self->outlet.current);
    region_clear(&self->outlet.memory);
    supply_free(&self->outlet.supply);
}

static bool has_ended(const p3l_run *self)
{
    return run_is_over(self->run) &&
           (self->sink ? self->sink_is_done : !run_has_results(self->run));
}

bool outlet_can_pull(const p3l_run *self)
{
    return run_pending(self->run) || has_ended(self) ||
           (!self->sink && (self->outlet.current.type || run_has_results(self->run)));
}

/* Failures */

static void name_item(const arena *memory, const failure *failed, p3l_error *error)
{
    if (failed->item.count > 0) {
        lineage place = batch_lineage(memory, &failed->item, 0);
        error->item = origin_at(&place, 0).position + 1;
    }
    uint64_t index = error->item - 1 - failed->source.position;
    if (error->item == 0 || index >= failed->source.count)
        return;
    supply heap = {0};
    region scratch = {.supply = &heap};
    converter change = {&scratch};
    batch one = batch_view(&failed->source, index, 1);
    items opened;
    p3l_value value;
    if (batch_open(memory, &one, &scratch, &opened, NULL) &&
        convert(&change, &opened, TYPE(VALUE), &value) == 1)
        error_set_value(&error->value, &value);
    p3l_error_free(change.error);
    region_clear(&scratch);
    supply_free(&heap);
}

static void show_failure(p3l_run *self, const failure *failed)
{
    p3l_error_free(self->error);
    p3l_error *error = self->error = p3l_error_copy(failed->error);
    name_item(self->engine->arena, failed, error);
    error->seeded = true;
    error->seed = self->seed;
    char host[HOST_NAME_MAX + 1] = "";
    if (!error->host && error->stage && gethostname(host, HOST_NAME_MAX) == 0)
        error_set_text(&error->host, host);
}

const p3l_error *p3l_run_error(const p3l_run *run)
{
    return run->error;
}

void p3l_resolve(p3l_run *run, const p3l_value *stand_in)
{
    p3l_engine *engine = run->engine;
    p3l_error *error = NULL;
    batch result = {0};
    pthread_mutex_lock(&engine->lock);
    packing what = {engine->arena,
                    NULL,
                    {TYPE(VALUE), stand_in, 1},
                    {.first = run->error && run->error->item ? run->error->item - 1 : NO_POSITION}};
    if (!stand_in || batch_capture(engine->arena, &what, &result, &error))
        run_resolve(run->run, result);
    else
        run_stop(run, error);
    engine_turn(engine);
    pthread_mutex_unlock(&engine->lock);
}

/* Results */

static bool is_exhausted(const outlet *self)
{
    return self->given == self->current.count;
}

/* Needs the lock. Returns whether the scheduler has something new to act on. */
static bool consume(p3l_run *self)
{
    outlet *out = &self->outlet;
    if (!out->current.type || !is_exhausted(out))
        return false;
    batch_release(&out->current);
    out->given = 0;
    run_consumed(self->run);
    return true;
}

static bool give(p3l_run *self, const p3l_type *type, p3l_items *given, p3l_error **error)
{
    outlet *out = &self->outlet;
    const batch *current = &out->current;
    uint64_t count = current->count - out->given;
    type = type ? type : current->type;
    if (type != current->type || !type->flat || !current->data)
        count = min_u64(count, CONVERTED_AT_ONCE);
    batch next = batch_view(current, out->given, count);
    converter change = {&out->memory, &out->shares};
    items opened;
    region_clear(&out->memory);
    if (!batch_open(self->engine->arena, &next, &out->memory, &opened, error))
        return false;
    *given = (p3l_items){type};
    given->count = convert_view(&change, &opened, type, &given->data);
    out->given += given->count;
    if (given->count == 0)
        return fail_with(error, change.error);
    p3l_error_free(change.error); /* it will be met again, after these */
    return true;
}

/* Its own items must not wait for a tick while the host waits for their results. */
static bool flush_inlet(p3l_run *self)
{
    bool flushed = !self->source && inlet_flush(self);
    if (flushed)
        engine_turn(self->engine);
    return flushed;
}

/* With the lock: waits for a batch, or for why there is none. */
static p3l_status take(p3l_run *self, uint64_t deadline, bool for_sink)
{
    bool reads_results = for_sink || !self->sink;
    if (reads_results && consume(self) && !run_has_results(self->run))
        engine_turn(self->engine);
    do {
        if (reads_results && run_has_results(self->run)) {
            self->outlet.current = run_take(self->run);
            engine_turn(self->engine);
            return P3L_READY;
        }
        if (!for_sink && run_pending(self->run)) {
            show_failure(self, run_pending(self->run));
            return P3L_ITEM_FAILED;
        }
        if (for_sink ? run_is_over(self->run) : has_ended(self))
            return self->override || run_failure(self->run)->error ? P3L_FAILED : P3L_CLOSED;
    } while (flush_inlet(self) || run_sleep(self, deadline));
    return P3L_AGAIN;
}

static p3l_status pull(p3l_run *self, const p3l_type *type, p3l_items *items, uint64_t deadline,
                       bool for_sink)
{
    outlet *out = &self->outlet;
    bool has_batch = (for_sink || !self->sink) && !is_exhausted(out);
    for (;;) {
        p3l_error *error = NULL;
        if (has_batch && give(self, type, items, &error))
            return P3L_READY;
        pthread_mutex_lock(&self->engine->lock);
        if (error) {
            out->given = out->current.count;
            p3l_error_free(self->override);
            self->override = p3l_error_copy(error);
            run_stop(self, error);
            engine_turn(self->engine);
        }
        p3l_status status = take(self, deadline, for_sink);
        if (status == P3L_FAILED && !for_sink)
            show_failure(self,
                         self->override ? &(failure){self->override} : run_failure(self->run));
        pthread_mutex_unlock(&self->engine->lock);
        if (status != P3L_READY)
            return status;
        has_batch = true;
    }
}

p3l_status p3l_pull(p3l_run *run, const p3l_type *type, p3l_items *items, double timeout)
{
    *items = (p3l_items){type};
    if (timeout == 0 && !(p3l_poll(run) & P3L_CAN_PULL))
        return P3L_AGAIN;
    p3l_status status = pull(run, type, items, deadline_after(timeout), false);
    /* What kernels printed comes before whatever the host does next. */
    if (status == P3L_CLOSED || status == P3L_ITEM_FAILED ||
        (status == P3L_FAILED && strcmp(run->error->kind, "interrupt") != 0))
        engine_flush_output(run->engine);
    return status;
}

p3l_status outlet_pull_for_sink(p3l_run *self, p3l_items *items)
{
    return pull(self, TYPE(VALUE), items, NEVER, true);
}

int p3l_wait(p3l_run *run, int events, double timeout)
{
    uint64_t deadline = deadline_after(timeout);
    pthread_mutex_lock(&run->engine->lock);
    if ((events & P3L_CAN_PULL) && !run->sink && consume(run))
        engine_turn(run->engine);
    flush_inlet(run);
    /* Room will never come to a source that is closed. */
    while (!(p3l_poll(run) & events) && !(events == P3L_CAN_PUSH && run->inlet.closed) &&
           run_sleep(run, deadline))
        continue;
    int ready = p3l_poll(run) & events;
    pthread_mutex_unlock(&run->engine->lock);
    return ready;
}
