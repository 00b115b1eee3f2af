/* The owner of a run: it feeds, consumes, stalls and cancels, and compares with the oracle. */
#include "sim.h"

#define TIMEOUT (2 * SECOND)
/* More than the scheduler allows a whole flow, and one batch. */
#define FLOW_BOUND (160 * MIB)
#define BATCH_BOUND (4 * MIB)

client *client_of(uint64_t run_id)
{
    client *found;
    LL_SEARCH_SCALAR(sim.clients, found, id, run_id);
    return found;
}

static void compile(client *self)
{
    graph_request request = {NULL,       self->source, self->sink,
                             sim.degree, one_in(12),   self->plan.retries == 0};
    do {
        p3l_skeleton_free(request.skeleton);
        request.skeleton = self->skeleton = random_skeleton();
    } while (!graph_compile(&self->graph, &request, NULL));
}

static batch source_items(const client *self, uint64_t from, uint64_t count)
{
    if (self->ranged)
        return (batch){TYPE(I64), count, 0, (int64_t)from, 1};
    batch items = values_new(count, 0, false);
    for (uint64_t i = 0; i < count; i++)
        values_at(items.data)[i] = source_value(self, from + i);
    items.bytes = count * self->item_bytes;
    return items;
}

static void choose_faults(client *self, uint64_t budget)
{
    uint64_t odds = self->plan.keep_going ? 20 + budget / 8 : budget;
    self->fail_odds = one_in(3) ? odds : 0;
    self->source_fails = self->pushes && one_in(8);
    self->stall_odds = one_in(3) ? 1 + below(20) : 0;
    if (self->graph.sequential)
        return;
    self->plan.timeout = one_in(6) ? TIMEOUT : 0;
    self->crash_odds = one_in(5) ? odds : 0;
    self->hang_odds = self->plan.timeout && one_in(2) ? odds : 0;
    self->breaks_setup = one_in(60);
}

static void cancel(void *subject, message *none)
{
    (void)none;
    client *self = subject;
    if (!self->run)
        return;
    self->cancelled = self->troubled = true;
    run_abort(self->run, error_new("interrupt", "cancelled"));
}

static void describe(const client *self)
{
    char *shape =
        graph_explain(&self->graph, self->skeleton, self->pushes ? "push" : "items", "pull");
    printf("# run %" PRIu64 ": %" PRIu64 " items of %" PRIu64 " bytes, retries %u, window %" PRIu64
           ", keep_going %d\n%s\n",
           self->id, self->length, self->item_bytes, self->plan.retries, self->plan.window,
           self->plan.keep_going, shape);
    free(shape);
}

void client_start(uint64_t budget)
{
    client *self = keepsake(sizeof *self);
    self->salt = below(UINT64_MAX);
    self->source = one_in(5) ? random_kernel(P3L_FORM_SOURCE) : NULL;
    self->sink = one_in(5) ? random_kernel(P3L_FORM_SINK) : NULL;
    self->pushes = !self->source && one_in(3);
    self->ranged = !self->source && one_in(2);
    self->length = one_in(10) ? below(3) : budget;
    self->item_bytes = one_in(5) ? 4 * MIB : 8;
    self->plan = (run_plan){&self->graph, .window = one_in(4) ? 1 + below(40) : 0,
                            .retries = one_in(6) ? 0 : 1 + below(3), .keep_going = one_in(3)};
    compile(self);
    choose_faults(self, budget);
    self->routines = routines_of(self, self->skeleton);
    self->source_routine = routines_of(self, self->source);
    self->sink_routine = routines_of(self, self->sink);
    oracle_run(self, budget);
    for (size_t i = 0; self->graph.unordered && i < self->expected_count; i++)
        if (!self->expected[i].fails)
            *note(RESULTS, mix(self->salt, self->expected[i].value)) = &self->expected[i];

    self->plan.images = keepsake(self->graph.stage_count * sizeof(batch));
    if (!self->source && !self->pushes)
        self->plan.input = source_items(self, 0, self->length);
    self->run = run_new(sim.scheduler, &self->plan, sim.now);
    self->id = run_id(self->run);
    batch_release(&self->plan.input);
    LL_PREPEND(sim.clients, self);
    if (one_in(10))
        schedule(sim.now + below(sim.latency * (20 << below(8))), cancel, self, NULL);
    if (sim.verbose)
        describe(self);
}

void client_free(client *self)
{
    graph_free(&self->graph);
    p3l_skeleton_free(self->skeleton);
    p3l_skeleton_free(self->source);
    p3l_skeleton_free(self->sink);
    free(self->expected);
}

void client_drew(client *self, uint64_t drawn)
{
    self->drawn = max_u64(self->drawn, drawn);
    /* Only then can results be counted against items from outside. */
    if (self->sink || self->skeleton->changes_count)
        return;
    uint64_t held = self->drawn - self->consumed, window = self->plan.window, batch_size = 1;
    REQUIRE(!window || held <= window, "%" PRIu64 " items are in a window of %" PRIu64, held,
            window);
    feats[FEAT_full_window] += held == window;
    for (unsigned i = 0; i < self->graph.stage_count; i++)
        batch_size = max_u64(batch_size, self->graph.stages[i].batch);
    uint64_t batches = 4 * (uint64_t)max_u64(self->most_nodes, self->graph.nodes) + 4;
    /* A range takes no memory, and with retries=0 a source is asked for many items at once. */
    if (!(self->pushes && self->ranged) && !(self->source && self->plan.retries == 0))
        REQUIRE(held * self->item_bytes <= FLOW_BOUND + batches * batch_size * BATCH_BOUND,
                "%" PRIu64 " items of %" PRIu64 " bytes are in flight", held, self->item_bytes);
}

static void feed(void *subject, message *none)
{
    (void)none;
    client *self = subject;
    self->feeding = false;
    if (!self->run || !run_is_open(self->run))
        return;
    if (self->fed == self->length) {
        self->troubled |= self->source_fails;
        run_close(self->run, self->source_fails ? error_of_call("source", self->salt) : NULL);
        return;
    }
    /* The inlet's ring holds only so many bytes. */
    uint64_t most = self->item_bytes > MIB ? 1 : 1 + below(one_in(2) ? 3 : 100);
    uint64_t count = min_u64(min_u64(run_room(self->run), self->length - self->fed), most);
    if (count == 0)
        return;
    run_feed(self->run, source_items(self, self->fed, count));
    client_drew(self, self->fed += count);
}

static expectation *next_expected(client *self, size_t *cursor, bool fails)
{
    while (*cursor < self->expected_count && self->expected[*cursor].fails != fails)
        ++*cursor;
    return *cursor < self->expected_count ? &self->expected[*cursor] : NULL;
}

static void check_result(client *self, uint64_t value)
{
    expectation *wanted = next_expected(self, &self->next_result, false);
    const expectation *failing = next_expected(self, &self->next_failure, true);
    if (self->graph.unordered)
        wanted = *note(RESULTS, mix(self->salt, value));
    else
        REQUIRE(!failing || !wanted || wanted < failing, "a result has overtaken a failure");
    REQUIRE(wanted && wanted->value == value, "result %" PRIu64 " of run %" PRIu64 " is wrong",
            self->taken, self->id);
    REQUIRE(!wanted->seen, "a result came twice");
    wanted->seen = true;
    self->next_result += !self->graph.unordered;
    self->taken++;
}

/* Whether a death, other than by an item's own fault, may have caused the error. */
static bool is_excused(const client *self, const p3l_error *error)
{
    if (strcmp(error->kind, "interrupt") == 0)
        return self->cancelled;
    if (strcmp(error->kind, "kernel") == 0 || strcmp(error->kind, "source") == 0)
        return false;
    if (self->may_perish || self->breaks_setup)
        return true;
    /* To stop the slow part of an item that has failed, its lender may be killed, error and all. */
    bool lost_its_error =
        strcmp(error->message, "given up") == 0 && self->next_failure < self->expected_count;
    if (self->plan.retries == 0)
        return self->bereaved || self->crash_odds || self->hang_odds || lost_its_error;
    return strcmp(error->message, "killed") == 0 &&
           (self->kills > self->plan.retries || (self->kills > 0 && self->crash_odds));
}

/* NULL if it is not the oracle's, and excused. */
static const expectation *check_failure(client *self, const failure *found)
{
    const expectation *wanted = next_expected(self, &self->next_failure, true);
    if (!wanted || wanted->value != strtoull(found->error->message, NULL, 10)) {
        REQUIRE(is_excused(self, found->error), "run %" PRIu64 " has the wrong error: %s %s",
                self->id, found->error->kind, found->error->message);
        return NULL;
    }
    for (const expectation *earlier = self->expected; earlier < wanted; earlier++)
        REQUIRE(earlier->seen || earlier->fails, "a result before the failure is missing");
    if (wanted->position != NO_POSITION && found->item.type && !self->sink)
        REQUIRE(position_in(&found->item, 0) == wanted->position,
                "item %" PRIu64 " is blamed for item %" PRIu64, position_in(&found->item, 0),
                wanted->position);
    self->next_failure++;
    return wanted;
}

static void resolve(client *self, const failure *pending)
{
    const expectation *wanted = check_failure(self, pending);
    if (!wanted) {
        cancel(self, NULL);
        return;
    }
    REQUIRE(!wanted->fatal, "a failure that ends the run was offered to be resolved");
    batch stand_in = {0};
    if (stand_in_for(wanted->value)) {
        stand_in = values_new(1, position_in(&pending->item, 0), false);
        *values_at(stand_in.data) = stand_in_for(wanted->value);
        feats[FEAT_stand_in]++;
    }
    self->taken += !stand_in.type;
    self->consumed = self->taken;
    run_resolve(self->run, stand_in);
}

static void conclude(client *self)
{
    const failure *end = run_failure(self->run);
    REQUIRE(self->nodes == 0, "a run that is over holds %u nodes", self->nodes);
    if (end->error) {
        const expectation *wanted = check_failure(self, end);
        REQUIRE(!wanted || wanted->fatal || self->may_perish, "keep_going did not keep going");
        feats[FEAT_first_error] += wanted != NULL;
        feats[FEAT_cancellation] += self->cancelled;
    } else {
        REQUIRE(!next_expected(self, &self->next_failure, true), "a failure was not reported");
        for (size_t i = 0; i < self->expected_count; i++)
            REQUIRE(self->expected[i].seen || self->expected[i].fails, "a result is missing");
        feats[FEAT_success]++;
    }
    p3l_stats stats;
    run_stats(self->run, sim.now, &stats);
    REQUIRE(end->error || (stats.drawn == self->length && stats.consumed == self->length),
            "of %" PRIu64 " items, %" PRIu64 " count as drawn and %" PRIu64 " as consumed",
            self->length, stats.drawn, stats.consumed);
    for (unsigned i = 0; i < stats.stage_count; i++)
        free((void *)stats.stages[i].replicas);
    free((void *)stats.stages);
    run_free(self->run);
    self->run = NULL;
}

static void consume(void *subject, message *none)
{
    (void)none;
    client *self = subject;
    self->consuming = false;
    run_consumed(self->run);
    self->consumed = self->taken;
    if (run_has_results(self->run)) {
        batch results = run_take(self->run);
        for (uint64_t i = 0; i < results.count; i++)
            check_result(self, value_in(&results, i));
        batch_release(&results);
    } else if (run_pending(self->run)) {
        resolve(self, run_pending(self->run));
    } else if (run_is_over(self->run)) {
        conclude(self);
    }
}

static uint64_t after_a_while(const client *self)
{
    return sim.now + about(one_in(self->stall_odds * 4) ? SECOND : 10 * MICROSECOND);
}

void client_look(client *self)
{
    run *live = self->run;
    if (!live)
        return;
    if (!self->feeding && run_is_open(live) && (self->fed == self->length || run_room(live))) {
        self->feeding = true;
        schedule(after_a_while(self), feed, self, NULL);
    }
    if (!self->consuming && (self->consumed < self->taken || run_has_results(live) ||
                             run_pending(live) || run_is_over(live))) {
        self->consuming = true;
        schedule(after_a_while(self), consume, self, NULL);
    }
}
