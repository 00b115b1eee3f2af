#include "interpreter/patterns.h"

/* A loop at the top of a job reports its state this often, so a death costs only that much. */
#define CHECKPOINT_NS (100 * MILLISECOND)

/* `turns` have been made in this job. Most turns are too quick to read the clock in. */
static bool should_pause(const machine *owner, const part *what, uint64_t turns)
{
    bool is_brief = what->nanoseconds < (double)MILLISECOND * what->items;
    return owner->resumable == what &&
           (turns % 64 == 0 || (!is_brief && (turns < 16 || turns % 8 == 0))) &&
           now_ns() - owner->started > CHECKPOINT_NS;
}

/* The level of a region that has a chunk, so that going back to it is quick. */
static mark first_level(region *self)
{
    region_alloc(self, 0);
    return region_mark(self);
}

size_t eval_loop(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    part *condition = what->parts[0], *body = what->parts[1];
    const p3l_type *type = body->out;
    /* Each turn builds its state in one region, and then frees the other. */
    region turns[2] = {{.supply = keep->supply}, {.supply = keep->supply}};
    mark levels[2] = {first_level(&turns[0]), first_level(&turns[1])};
    items state = {in->type, in->data ? in->data : &in->first, 1};
    frame inner;
    frame_enter(&inner, owner, body, &state, frame_key(self));
    frame_claim(&inner, 0, 1);
    uint64_t turn = 0;
    if (owner->resumable == what) {
        turn = owner->turn;
        owner->turn = 0;
    }
    bool again = true;
    for (uint64_t made = 1; again; turn++, made++) {
        region *next = &turns[turn % 2], *last = &turns[(turn + 1) % 2];
        void *result = machine_alloc(owner, next, 1, type->size);
        inner.lineage.first = turn;
        if (!result || !eval_one(&inner, body, state.type, state.data, type, result, next) ||
            !machine_rescue(owner, last, levels[(turn + 1) % 2], type, result, 1, next) ||
            !eval_one(&inner, condition, type, result, TYPE(BOOLEAN), &again, next))
            break;
        state = (items){type, result, 1};
        if (again && should_pause(owner, what, made)) {
            owner->stopped = true;
            owner->turn = turn + 1;
            again = false;
        }
    }
    frame_leave(&inner);
    size_t results = owner->error ? 0 : 1;
    if (results)
        memcpy(out, state.data, type->size);
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        machine_rescue(owner, &turns[i], (mark){0}, type, out, results, keep);
    region_clear(&turns[0]);
    region_clear(&turns[1]);
    return !owner->error && !owner->stopped;
}
