/* Starting, watching and ending a run. */
#include "runtime/run.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>
#include <utlist.h>

enum { DEFAULT_RETRIES = 2 };

static const p3l_source no_source = {P3L_FROM_PUSH};
static const p3l_sink no_sink = {P3L_TO_PULL};
static const p3l_options no_options = {0};

static bool compile(graph *out, p3l_engine *engine, p3l_skeleton *skeleton,
                    const p3l_source *source, const p3l_sink *sink, const p3l_options *options,
                    p3l_error **error)
{
    if ((source->kind == P3L_FROM_KERNEL && !source->kernel) ||
        (sink->kind == P3L_TO_KERNEL && !sink->kernel))
        return fail(error, "usage", "the kernel of a source or a sink is missing");
    graph_request request = {skeleton,
                             source->kind == P3L_FROM_KERNEL ? source->kernel : NULL,
                             sink->kind == P3L_TO_KERNEL ? sink->kernel : NULL,
                             options->sequential ? 1 : p3l_default_degree(engine),
                             options->sequential,
                             options->retries < 0};
    return graph_compile(out, &request, error);
}

static const char *describe_source(const p3l_source *source)
{
    static const char *const names[] = {
        [P3L_FROM_PUSH] = "items from the driver",
        [P3L_FROM_RANGE] = "a range, which travels as its bounds",
        [P3L_FROM_ITEMS] = "a vector, in shared memory",
        [P3L_FROM_LINES] = "the lines of a file, read by the driver",
        [P3L_FROM_BLOCKS] = "the blocks of a file, read by the driver",
        [P3L_FROM_KERNEL] = NULL,
    };
    return source && (size_t)source->kind < COUNT_OF(names) ? names[source->kind] : NULL;
}

char *p3l_explain(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                  const p3l_sink *sink, const p3l_options *options, p3l_error **error)
{
    graph shape;
    if (!compile(&shape, engine, skeleton, source ? source : &no_source, sink ? sink : &no_sink,
                 options ? options : &no_options, error))
        return NULL;
    const char *end = !sink || sink->kind == P3L_TO_KERNEL ? NULL
                      : sink->kind == P3L_TO_FILE          ? "a file, written by the driver"
                                                           : "the driver";
    char *text = graph_explain(&shape, skeleton, describe_source(source), end);
    graph_free(&shape);
    return text;
}

/* Copies with the lock released, since the items may be many. */
static bool capture_items(p3l_engine *engine, const p3l_items *given, batch *out, p3l_error **error)
{
    holding *visible = holding_new();
    packing what = {engine->arena, visible, {given->type, given->data, given->count}};
    residents_see_share(&engine->residents, arena_offset(engine->arena, given->data), visible);
    bool captured;
    if (visible->count > 0 || given->count < 64) {
        captured = batch_capture(engine->arena, &what, out, error);
    } else {
        uint64_t size = 0;
        pthread_mutex_unlock(&engine->lock);
        captured = batch_measure(&what, &size, error);
        pthread_mutex_lock(&engine->lock);
        block *home = captured ? arena_alloc(engine->arena, size) : NULL;
        captured = home || (captured && fail(error, "limit",
                                             "out of shared memory for %" PRIu64 " bytes", size));
        if (home) {
            pthread_mutex_unlock(&engine->lock);
            *out = batch_pack(&what, home, home->offset);
            pthread_mutex_lock(&engine->lock);
            block_release(home);
        }
    }
    holding_release(visible);
    return captured;
}

static bool make_input(p3l_engine *engine, const p3l_source *source, batch *input,
                       p3l_error **error)
{
    const p3l_range *range = &source->range;
    if (source->kind == P3L_FROM_RANGE)
        *input = (batch){TYPE(I64), range->count, 0, range->first, range->step};
    else if (source->kind == P3L_FROM_ITEMS && source->items.count == 0)
        *input = (batch){TYPE(I64)};
    else if (source->kind == P3L_FROM_ITEMS)
        return capture_items(engine, &source->items, input, error);
    return true;
}

static bool place_images(p3l_run *self, p3l_error **error)
{
    p3l_engine *engine = self->engine;
    const stage *stages = self->graph.stages;
    for (unsigned i = 0; i < self->graph.stage_count; i++)
        if (i > 0 && stages[i].root == stages[i - 1].root)
            self->images[i] = batch_share(&self->images[i - 1]);
        else if (!residents_image(&engine->residents, engine->arena, image_of(stages[i].root),
                                  &self->images[i], error))
            return false;
    return true;
}

static uint64_t to_nanoseconds(double seconds)
{
    return seconds < (double)(NEVER / 2) / SECOND ? (uint64_t)(seconds * SECOND) + 1 : NEVER / 2;
}

bool run_launch(p3l_run *self, const p3l_source *source, const p3l_options *options,
                p3l_error **error)
{
    p3l_engine *engine = self->engine;
    run_plan plan = {&self->graph,
                     self->images,
                     .seed = self->seed,
                     .window = options->window,
                     .timeout = options->timeout > 0 ? to_nanoseconds(options->timeout) : 0,
                     .retries = options->retries > 0 ? (unsigned)options->retries : DEFAULT_RETRIES,
                     .keep_going = options->keep_going,
                     .directory = self->directory,
                     .on_span = options->on_span,
                     .user = options->user};
    if (options->retries < 0)
        plan.retries = 0;
    if (!engine_start(engine, error) || !place_images(self, error) ||
        !make_input(engine, source, &plan.input, error))
        return false;
    self->files = files_for_run(&engine->files);
    plan.epoch = files_epoch(self->files);
    pool_renew(&engine->pool, catalog_generation(engine->catalog));
    self->run = run_new(engine->scheduler, &plan, now_ns());
    batch_release(&plan.input);
    self->number = ++engine->last_run;
    DL_APPEND(engine->runs, self);
    engine_turn(engine);
    return pumps_start(self, error);
}

static bool open_files(p3l_run *self, const p3l_source *source, const p3l_sink *sink,
                       p3l_error **error)
{
    bool reads = source->kind == P3L_FROM_LINES || source->kind == P3L_FROM_BLOCKS;
    return (!reads || (self->source = file_source_open(source, error))) &&
           (sink->kind != P3L_TO_FILE || (self->sink = file_sink_open(sink, error)));
}

static p3l_run *run_create(p3l_engine *engine, const p3l_options *options)
{
    p3l_run *self = NEW(p3l_run);
    self->engine = engine;
    self->fd = -1;
    self->inlet.spool.paused = true;
    self->inlet.next_tick = NEVER;
    self->directory = getcwd(NULL, 0);
    self->seed = options->seed;
    if (!options->seeded) {
        if (getrandom(&self->seed, sizeof self->seed, GRND_NONBLOCK) < 0)
            self->seed = p3l_scramble_(now_ns());
        self->seed >>= 20; /* so that any Lua can hold it, and print it in full */
    }
    pthread_cond_init(&self->changed, NULL);
    outlet_open(self);
    return self;
}

p3l_run *run_prepare(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                     const p3l_sink *sink, const p3l_options *options, p3l_error **error)
{
    sink = sink ? sink : &no_sink;
    p3l_run *self = run_create(engine, options);
    if (!(options->sequential || engine_join_hosts(engine, error)) ||
        !compile(&self->graph, engine, skeleton, source, sink, options, error) ||
        !open_files(self, source, sink, error)) {
        p3l_run_free(self);
        return NULL;
    }
    p3l_skeleton *roots[] = {skeleton, source->kind == P3L_FROM_KERNEL ? source->kernel : NULL,
                             sink->kind == P3L_TO_KERNEL ? sink->kernel : NULL};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (roots[i])
            image_of(self->skeletons[i] = p3l_skeleton_retain(roots[i]));
    self->images = NEW_ARRAY(batch, self->graph.stage_count);
    return self;
}

p3l_run *p3l_start(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                   const p3l_sink *sink, const p3l_options *options, p3l_error **error)
{
    source = source ? source : &no_source;
    options = options ? options : &no_options;
    p3l_run *self = run_prepare(engine, skeleton, source, sink, options, error);
    if (!self)
        return NULL;
    pthread_mutex_lock(&engine->lock);
    bool started = run_launch(self, source, options, error);
    pthread_mutex_unlock(&engine->lock);
    if (started)
        return self;
    p3l_run_free(self);
    return NULL;
}

static void set_descriptor(p3l_run *self, int events)
{
    bool wanted = events & self->fd_events;
    eventfd_t count;
    if (self->fd < 0 || wanted == self->fd_is_set)
        return;
    if (wanted)
        eventfd_write(self->fd, 1);
    else
        eventfd_read(self->fd, &count);
    self->fd_is_set = wanted;
}

void run_publish(p3l_run *self)
{
    inlet_update(self);
    atomic_store_explicit(&self->can_pull, outlet_can_pull(self), memory_order_release);
    int events = p3l_poll(self);
    set_descriptor(self, events);
    unsigned state = (unsigned)events | run_has_results(self->run) << 2 |
                     run_is_over(self->run) << 3 | self->inlet.closed << 4 |
                     (run_pending(self->run) != NULL) << 5 | self->sink_is_done << 6 |
                     inlet_has_room(&self->inlet) << 7;
    if (self->waiters && (state & ~self->published))
        pthread_cond_broadcast(&self->changed);
    tenant *watcher = self->engine->tenant;
    if (watcher && (state & ~self->published))
        watcher->changed(watcher, self);
    self->published = state;
}

uint64_t deadline_after(double timeout)
{
    return timeout < 0 ? NEVER : timeout > 0 ? now_ns() + to_nanoseconds(timeout) : 0;
}

bool run_sleep(p3l_run *self, uint64_t deadline)
{
    if (deadline == 0)
        return false;
    struct timespec when = {(time_t)(deadline / SECOND), (long)(deadline % SECOND)};
    run_publish(self);
    self->waiters++;
    int status = deadline == NEVER ? pthread_cond_wait(&self->changed, &self->engine->lock)
                                   : pthread_cond_clockwait(&self->changed, &self->engine->lock,
                                                            CLOCK_MONOTONIC, &when);
    self->waiters--;
    return status != ETIMEDOUT;
}

int p3l_poll(const p3l_run *run)
{
    return (atomic_load_explicit(&run->can_pull, memory_order_acquire) ? P3L_CAN_PULL : 0) |
           (inlet_has_room(&run->inlet) && !run->source ? P3L_CAN_PUSH : 0);
}

int p3l_run_fd(p3l_run *run, int events)
{
    pthread_mutex_lock(&run->engine->lock);
    if (run->fd < 0)
        run->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    run->fd_events = events;
    if (inlet_flush(run))
        engine_turn(run->engine);
    run_publish(run);
    pthread_mutex_unlock(&run->engine->lock);
    return run->fd;
}

void run_stop(p3l_run *self, p3l_error *error)
{
    if (!self->override && !self->sink_is_done && self->sink && !run_failure(self->run)->error)
        self->override = p3l_error_copy(error);
    run_abort(self->run, error);
    pumps_stop(self);
}

void p3l_cancel(p3l_run *run)
{
    pthread_mutex_lock(&run->engine->lock);
    run_stop(run, error_new("interrupt", "the run was cancelled"));
    engine_turn(run->engine);
    pthread_mutex_unlock(&run->engine->lock);
}

/* Returns once its nodes have stopped and torn down, which is bounded after a cancellation. */
static void wind_down(p3l_run *self)
{
    pthread_mutex_lock(&self->engine->lock);
    if (!run_is_over(self->run) || self->source || self->sink) {
        run_stop(self, error_new("interrupt", "the run was cancelled"));
        engine_turn(self->engine);
    }
    while (!run_is_over(self->run))
        run_sleep(self, NEVER);
    pthread_mutex_unlock(&self->engine->lock);
}

void p3l_run_free(p3l_run *run)
{
    if (!run)
        return;
    p3l_engine *engine = run->engine;
    if (run->run)
        wind_down(run);
    pumps_close(run);

    pthread_mutex_lock(&engine->lock);
    if (run->run) {
        run_free(run->run);
        DL_DELETE(engine->runs, run);
        residents_sweep(&engine->residents, engine->runs ? engine->runs->number : UINT64_MAX);
    }
    outlet_close(run);
    if (run->inlet.block)
        block_release(run->inlet.block);
    for (unsigned i = 0; run->images && i < run->graph.stage_count; i++)
        batch_release(&run->images[i]);
    files_release(run->files);
    if (run->run && engine->next_trim == NEVER)
        engine_turn(engine);
    pthread_mutex_unlock(&engine->lock);

    for (size_t i = 0; i < COUNT_OF(run->skeletons); i++)
        p3l_skeleton_free(run->skeletons[i]);
    if (run->fd >= 0)
        close(run->fd);
    pthread_cond_destroy(&run->changed);
    graph_free(&run->graph);
    p3l_error_free(run->error);
    p3l_error_free(run->override);
    free(run->images);
    free(run->directory);
    free(run);
}

p3l_stats *p3l_run_stats(p3l_run *run)
{
    p3l_stats *stats = NEW(p3l_stats);
    pthread_mutex_lock(&run->engine->lock);
    run_stats(run->run, now_ns(), stats);
    stats->drawn += run->inlet.spool.pushed - run->inlet.fed.items;
    pthread_mutex_unlock(&run->engine->lock);
    for (unsigned i = 0; i < stats->stage_count; i++)
        p3l_skeleton_retain((p3l_skeleton *)stats->stages[i].skeleton);
    return stats;
}

void p3l_stats_free(p3l_stats *stats)
{
    if (!stats)
        return;
    for (unsigned i = 0; i < stats->stage_count; i++) {
        p3l_skeleton_free((p3l_skeleton *)stats->stages[i].skeleton);
        free((void *)stats->stages[i].replicas);
    }
    free((void *)stats->stages);
    free(stats);
}
