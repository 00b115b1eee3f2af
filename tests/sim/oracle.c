/* What a run must give: each item is taken through the whole skeleton before the next is drawn. */
#include "sim.h"

typedef struct station {
    const routine *routine;
    uint64_t state, rank;
    forest *forest;
} station;

typedef struct oracle {
    client *client;
    station *stations;
    size_t count;
    uint64_t calls, sink_sum;
    uint64_t failed; /* the key of the latest call that did */
    bool ended;
} oracle;

uint64_t source_value(const client *self, uint64_t position)
{
    return self->ranged ? position : mix(self->salt, position);
}

uint64_t sink_add(const client *self, uint64_t sum, uint64_t value)
{
    return self->graph.unordered ? sum + value : mix(sum, value);
}

uint64_t stand_in_for(uint64_t key)
{
    return key % 2 ? mix(key, key) : 0;
}

static bool evaluate(oracle *self, const routine *what, uint64_t *value);

static bool spread(oracle *self, evaluation *item, const move *next)
{
    uint64_t *results = NEW_ARRAY(uint64_t, next->count + 1);
    forest *trees = next->work == WORK_FOLD ? NEW(forest) : NULL;
    bool going = true;
    if (trees)
        trees->op = next->body;
    for (uint64_t i = 0; going && i < next->count; i++) {
        results[i] = element_of(item, next, i);
        self->calls += trees != NULL;
        going = trees ? forest_plant(trees, (struct subtree){i, 1, results[i]})
                      : evaluate(self, next->body, &results[i]);
    }
    if (trees && !(going = going && forest_finish(trees)))
        self->failed = trees->failed;
    evaluation_resume(item, next, trees ? &trees->trees->value : results);
    free(trees);
    free(results);
    return going;
}

static bool evaluate(oracle *self, const routine *what, uint64_t *value)
{
    evaluation item = evaluation_of(what, *value);
    for (move next; (next = next_move(&item)).kind != MOVE_DONE;) {
        if (next.kind != MOVE_CALL) {
            if (!spread(self, &item, &next))
                return false;
            continue;
        }
        self->calls++;
        if (fate_of(what, key_of(&item)) != SUCCEEDS) {
            self->failed = key_of(&item);
            return false;
        }
        evaluation_resume(&item, &next, NULL);
    }
    *value = item.value;
    return true;
}

static void expect(oracle *self, expectation next)
{
    if (!self->ended)
        *APPEND(self->client->expected, self->client->expected_count) = next;
}

static void expect_failure(oracle *self, uint64_t key, uint64_t position, bool fatal)
{
    fatal |= !self->client->plan.keep_going;
    expect(self, (expectation){key, position, true, fatal});
    /* Results that are out of order may overtake a failure. */
    self->ended |= fatal && !self->client->graph.unordered;
}

static void deliver(oracle *self, uint64_t value, uint64_t position)
{
    uint64_t unused = value;
    if (!self->client->sink)
        expect(self, (expectation){value});
    else if (evaluate(self, self->client->sink_routine, &unused))
        self->sink_sum = sink_add(self->client, self->sink_sum, value);
    else
        expect_failure(self, self->failed, position, true);
}

static void push(oracle *self, size_t index, uint64_t value, uint64_t position)
{
    if (index == self->count) {
        deliver(self, value, position);
        return;
    }
    station *at = &self->stations[index];
    if (at->forest) {
        self->calls++;
        if (!at->forest->failed &&
            !forest_plant(at->forest, (struct subtree){at->rank++, 1, value}))
            expect_failure(self, at->forest->failed, NO_POSITION, true);
        return;
    }
    bool scans = at->routine->skeleton->shape.pattern == P3L_S_SCAN;
    value = scans ? mix(at->state, value) : value;
    if (evaluate(self, at->routine + scans, &value)) {
        at->state = value;
        for (uint64_t i = 0; i < yield_count(at->routine, value); i++)
            push(self, index + 1, yielded(at->routine, value, i), position);
        return;
    }
    expect_failure(self, self->failed, position, false);
    while (index < self->count && !self->stations[index].forest)
        index++;
    if (self->client->plan.keep_going && stand_in_for(self->failed))
        push(self, index, stand_in_for(self->failed), position);
}

static void add_stations(oracle *self, const routine *what)
{
    const p3l_shape *shape = &what->skeleton->shape;
    if (shape->pattern == P3L_S_PIPE || shape->pattern == P3L_S_FARM) {
        const routine *next = what + 1;
        for (size_t i = 0; i < shape->count; i++, next += next->skeleton->size)
            add_stations(self, next);
        return;
    }
    station *added = APPEND(self->stations, self->count);
    added->routine = what;
    if (shape->pattern == P3L_S_REDUCE) {
        added->forest = keepsake(sizeof(forest));
        added->forest->op = what + 1;
    }
}

void oracle_run(client *owner, uint64_t budget)
{
    oracle self = {owner};
    add_stations(&self, owner->routines);
    uint64_t drawn = 0;
    for (; drawn < owner->length && self.calls < budget; drawn++) {
        uint64_t value = source_value(owner, drawn);
        if (!owner->source || evaluate(&self, owner->source_routine, &value))
            push(&self, 0, value, drawn);
        else
            expect_failure(&self, self.failed, NO_POSITION, true);
    }
    owner->length = drawn;
    if (owner->source_fails)
        expect_failure(&self, owner->salt, NO_POSITION, true);
    for (size_t i = 0; i < self.count; i++) {
        forest *trees = self.stations[i].forest;
        if (!trees || trees->failed)
            continue;
        if (!forest_finish(trees))
            expect_failure(&self, trees->failed, NO_POSITION, true);
        else if (trees->count > 0)
            push(&self, i + 1, trees->trees->value, NO_POSITION);
    }
    if (owner->sink)
        expect(&self, (expectation){self.sink_sum});
    free(self.stations);
}
