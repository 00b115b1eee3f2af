/* Random skeletons, and their meaning as a series of moves that nodes and the oracle both make. */
#include "sim.h"

enum { DEPTH_BITS = 3 };

p3l_skeleton *random_kernel(p3l_form form)
{
    static plugin library = {.refs = 1};
    kernel_info *kernel = keepsake(sizeof *kernel);
    *kernel =
        (kernel_info){plugin_retain(&library), form_name(form), form, TYPE(VALUE), TYPE(VALUE),
                      .has_setup = one_in(8)};
    return skeleton_seq(kernel, NULL, NULL);
}

/* Takes the parts. NULL if the checks refuse it, or have refused a part. */
static p3l_skeleton *compose(p3l_shape shape, size_t count, p3l_skeleton **parts)
{
    shape.parts = parts;
    shape.count = count;
    p3l_skeleton *made = p3l_compose(&shape, NULL);
    for (size_t i = 0; i < count; i++)
        p3l_skeleton_free(parts[i]);
    return made;
}

static p3l_skeleton *wrap(p3l_shape shape, p3l_skeleton *part)
{
    return compose(shape, 1, &part);
}

static p3l_shape random_shape(p3l_pattern pattern)
{
    p3l_shape shape = {pattern, .grid = {1}};
    if (pattern == P3L_S_FARM || (pattern >= P3L_S_REDUCE && pattern != P3L_S_LOOP))
        shape.workers = one_in(2) ? 0 : 1 + below(4);
    if (pattern == P3L_S_FARM) {
        shape.batch = one_in(5) ? 1 + below(9) : 0;
        shape.unordered = one_in(6);
        shape.static_schedule = one_in(6);
        shape.fresh = one_in(8);
    }
    if (pattern == P3L_S_SCAN ||
        ((pattern == P3L_S_REDUCE || pattern == P3L_S_REDUCEVECTOR) && one_in(2)))
        shape.init = (p3l_value){.kind = P3L_T_I64};
    return shape;
}

/* Without `streams` it gives one result for each item. */
static p3l_skeleton *random_tree(unsigned depth, bool streams)
{
    static const p3l_pattern patterns[] = {
        P3L_S_SEQ,    P3L_S_PIPE,      P3L_S_FARM, P3L_S_FARM,    P3L_S_FUSE,
        P3L_S_LOOP,   P3L_S_MAPVECTOR, P3L_S_FDDC, P3L_S_STENCIL, P3L_S_REDUCEVECTOR,
        P3L_S_PIPE,   P3L_S_PIPE,      P3L_S_PIPE, P3L_S_FARM,    P3L_S_FARM,
        P3L_S_FILTER, P3L_S_FLATMAP,   P3L_S_SCAN, P3L_S_REDUCE};
    enum { ONE_TO_ONE = 10 };
    p3l_pattern pattern = patterns[below(streams ? COUNT_OF(patterns) : ONE_TO_ONE)];
    if (pattern == P3L_S_SEQ || (depth == 0 && pattern != P3L_S_SCAN && pattern != P3L_S_REDUCE))
        return random_kernel(P3L_FORM_KERNEL);
    p3l_shape shape = random_shape(pattern);
    if (pattern == P3L_S_SCAN)
        return wrap(shape, random_kernel(P3L_FORM_SCAN));
    if (pattern == P3L_S_REDUCE || pattern == P3L_S_REDUCEVECTOR)
        return wrap(shape, random_kernel(P3L_FORM_OPERATOR));
    if (pattern == P3L_S_STENCIL)
        return wrap(shape, random_kernel(P3L_FORM_STENCIL));
    p3l_skeleton *parts[4];
    size_t count = pattern == P3L_S_PIPE ? 2 + below(3) : pattern_of(pattern)->parts;
    for (size_t i = 0; i < count; i++) {
        bool plain = count > 1 && pattern != P3L_S_PIPE && i != 1 && !one_in(8);
        parts[i] = random_tree(plain ? 0 : depth - 1, streams && pattern <= P3L_S_FARM);
    }
    return compose(shape, count, parts);
}

p3l_skeleton *random_skeleton(void)
{
    p3l_skeleton *made = NULL;
    while (!made)
        made = random_tree(1 + below(3), true);
    return made;
}

static void describe(const client *owner, routine *self, const p3l_skeleton *tree, unsigned index)
{
    static const uint64_t costs[] = {20, MICROSECOND, 100 * MICROSECOND, 3 * MILLISECOND};
    p3l_form form = tree->kernel ? tree->kernel->form : P3L_FORM_KERNEL;
    *self = (routine){tree,
                      index,
                      below(UINT64_MAX),
                      costs[below(COUNT_OF(costs))],
                      form == P3L_FORM_KERNEL && one_in(8),
                      .slow_odds = one_in(3) ? 60 : 0};
    /* Which item fails a sink depends on their order. */
    if (form != P3L_FORM_SINK || !owner->graph.unordered)
        self->odds[FAILS] = owner->fail_odds;
    if (form == P3L_FORM_KERNEL || form == P3L_FORM_SCAN || form == P3L_FORM_STENCIL) {
        self->odds[CRASHES] = owner->crash_odds;
        self->odds[HANGS] = owner->hang_odds;
    }
    for (size_t i = 0, next = 1; i < tree->shape.count; next += tree->shape.parts[i++]->size)
        describe(owner, self + next, tree->shape.parts[i], index + next);
}

routine *routines_of(const client *owner, const p3l_skeleton *tree)
{
    routine *all = tree ? keepsake(tree->size * sizeof *all) : NULL;
    if (tree)
        describe(owner, all, tree, 0);
    return all;
}

evaluation evaluation_of(const routine *what, uint64_t value)
{
    return (evaluation){what, value, 0, value & DEPTH_BITS};
}

uint64_t key_of(const evaluation *self)
{
    return mix(mix(self->routine->salt, self->step), self->value);
}

static move pass(const routine *self, uint64_t number)
{
    const routine *body = self + 1;
    for (; number > 0; number--)
        body += body->skeleton->size;
    return (move){self->skeleton->shape.fresh ? MOVE_FRESH : MOVE_PASS, body, WORK_APPLY, 1};
}

static move divide_and_conquer(const evaluation *self)
{
    enum { ATOMIC, SOLVE, SPLIT, JOIN };
    const routine *what = self->routine;
    if (self->step < 2)
        return pass(what, self->step == 0 ? ATOMIC : self->depth ? SPLIT : SOLVE);
    if (self->depth == 0 || self->step > 3)
        return (move){MOVE_DONE};
    return self->step == 3 ? pass(what, JOIN)
                           : (move){MOVE_SPREAD, what, WORK_APPLY, 2 + key_of(self) % 2};
}

move next_move(const evaluation *self)
{
    const routine *what = self->routine;
    const p3l_shape *shape = &what->skeleton->shape;
    uint64_t step = self->step, key = key_of(self);
    uint64_t elements = 1 + (key >> 8) % (key % 8 ? 8 : 60);
    move done = {MOVE_DONE};
    switch (shape->pattern) {
    case P3L_S_SEQ:
        if (step > (what->spawns && self->depth ? 2 : 0))
            return done;
        return step == 1 ? (move){MOVE_SPREAD, what, WORK_TASKS, 1 + key % 3} : (move){MOVE_CALL};
    case P3L_S_LOOP:
        return step > 0 && step % 2 == 0 && key % 3 == 0 ? done : pass(what, 1 - step % 2);
    case P3L_S_FDDC:
        return divide_and_conquer(self);
    case P3L_S_MAPVECTOR:
        return step ? done : (move){MOVE_SPREAD, what + 1, WORK_APPLY, elements - 1};
    case P3L_S_STENCIL:
        return step ? done : (move){MOVE_SPREAD, what + 1, WORK_CELLS, elements};
    case P3L_S_REDUCEVECTOR:
        return step ? done : (move){MOVE_SPREAD, what + 1, WORK_FOLD, 3 * elements};
    default:
        return step < shape->count ? pass(what, step) : done;
    }
}

uint64_t element_of(const evaluation *self, const move *spread, uint64_t index)
{
    if (spread->kind != MOVE_SPREAD)
        return self->value;
    uint64_t value = mix(key_of(self), index);
    if (spread->body != self->routine)
        return value;
    return (value & ~(uint64_t)DEPTH_BITS) | min_u64(value & DEPTH_BITS, self->depth - 1);
}

void evaluation_resume(evaluation *self, const move *made, const uint64_t *results)
{
    uint64_t value = key_of(self);
    for (uint64_t i = 0; i < (made->work == WORK_FOLD ? 1 : made->count); i++)
        value = mix(value, results[i]);
    self->value = value;
    self->step++;
}

fate fate_of(const routine *kernel, uint64_t key)
{
    for (fate next = FAILS; next <= HANGS; next++)
        if (kernel->odds[next] && mix(key, next) % kernel->odds[next] == 0)
            return next;
    return SUCCEEDS;
}

uint64_t yield_count(const routine *stage, uint64_t result)
{
    const p3l_skeleton *changer = stage->skeleton->changes_count;
    if (!changer)
        return 1;
    if (changer->shape.pattern == P3L_S_FILTER)
        return result % 3 != 0;
    return result % 32 ? result % 4 : 50;
}

uint64_t yielded(const routine *stage, uint64_t result, uint64_t index)
{
    return stage->skeleton->changes_count ? mix(result, index) : result;
}

static bool operate(forest *self, uint64_t left, uint64_t right, uint64_t *result)
{
    *result = mix(mix(self->op->salt, left), right);
    if (self->on_call)
        self->on_call(self->user, *result);
    self->failed = fate_of(self->op, *result) == SUCCEEDS ? 0 : *result;
    return !self->failed;
}

static bool combine_last_two(forest *self)
{
    struct subtree *left = &self->trees[self->count - 2];
    left->size += left[1].size;
    bool combined = operate(self, left->value, left[1].value, &left->value);
    self->count -= combined ? 1 : 2;
    return combined;
}

bool forest_plant(forest *self, struct subtree tree)
{
    const struct subtree *last = self->count ? &self->trees[self->count - 1] : NULL;
    REQUIRE(!last || last->rank + last->size == tree.rank, "a fold has a gap in its ranks");
    self->trees[self->count++] = tree;
    while (self->count > 1) {
        const struct subtree *left = &self->trees[self->count - 2];
        if (left[0].size != left[1].size || left->rank % (2 * left->size) != 0)
            break;
        if (!combine_last_two(self))
            return false;
    }
    return true;
}

bool forest_plant_partials(forest *self, const batch *partials)
{
    uint64_t rank = partials->rank, end = rank + partials->span;
    for (uint64_t i = 0; i < partials->count; i++) {
        REQUIRE(rank < end, "partial results have too short a span");
        uint64_t size = 1;
        while (rank % (2 * size) == 0 && rank + 2 * size <= end)
            size *= 2;
        if (!forest_plant(self, (struct subtree){rank, size, value_in(partials, i)}))
            return false;
        rank += size;
    }
    return true;
}

bool forest_finish(forest *self)
{
    while (self->count > 1)
        if (!combine_last_two(self))
            return false;
    if (self->op[-1].skeleton->shape.init.kind == P3L_T_NONE)
        return true;
    if (self->count == 1)
        return operate(self, 0, self->trees->value, &self->trees->value);
    self->trees[self->count++] = (struct subtree){.value = self->op->salt};
    return true;
}
