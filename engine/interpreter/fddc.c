/* Divide and conquer, as plain recursion with a frame for the parts of each split. */
#include "interpreter/patterns.h"

#include <inttypes.h>

enum { ATOMIC, SOLVE, SPLIT, JOIN };

static bool conquer(frame *self, part *what, const p3l_type *type, const void *item, void *out,
                    region *keep);

static bool divide(frame *self, part *what, const p3l_type *type, const void *item, items *parts,
                   region *temp)
{
    machine *owner = self->machine;
    part *split = what->parts[SPLIT];
    union {
        vector list;
        p3l_value value;
    } result;
    const p3l_type *to = split->out->element ? split->out : TYPE(VALUE);
    uint64_t degree = self->ctx.degree = what->entry.is.degree;
    if (!eval_one(self, split, type, item, to, &result, temp))
        return false;
    if (LIKELY(to->element))
        *parts = (items){to->element, result.list.data, result.list.len};
    else if (!machine_elements(owner, split, "the result of split", &(items){to, &result, 1}, parts,
                               temp) ||
             machine_view(owner, split, parts, parts->type, &parts->data, temp) != parts->count)
        return false;
    return LIKELY(!degree || parts->count == degree) ||
           machine_fail(owner, split,
                        error_new("kernel",
                                  "split returned %" PRIu64 " parts, but the degree is %" PRIu64,
                                  parts->count, degree));
}

static bool conquer_parts(frame *self, part *what, const items *parts, char *results, region *keep)
{
    frame inner;
    frame_enter(&inner, self->machine, what, parts, frame_key(self));
    frame_offer(&inner, what->out, results, keep);
    size_t done = 0;
    for (; done < inner.limit; done++) {
        frame_claim(&inner, done, 1);
        if (!conquer(&inner, what, parts->type, item_at(parts->type, parts->data, done),
                     item_at(what->out, results, done), keep))
            break;
    }
    if (UNLIKELY(inner.loans))
        frame_join(&inner, done, collect_in_place);
    frame_leave(&inner);
    return !self->machine->error;
}

static bool conquer(frame *self, part *what, const p3l_type *type, const void *item, void *out,
                    region *keep)
{
    bool atomic = false;
    if (!eval_one(self, what->parts[ATOMIC], type, item, TYPE(BOOLEAN), &atomic, keep))
        return false;
    if (atomic)
        return eval_one(self, what->parts[SOLVE], type, item, what->out, out, keep);

    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items parts;
    void *results = NULL;
    bool solved = machine_check_stack(owner, what) &&
                  divide(self, what, type, item, &parts, temp) &&
                  (results = machine_alloc(owner, temp, parts.count, what->out->size)) &&
                  conquer_parts(self, what, &parts, results, temp) &&
                  eval_one(self, what->parts[JOIN], what->list_of_out,
                           &(vector){results, parts.count}, what->out, out, keep);
    return machine_rescue(owner, temp, level, what->out, out, solved, keep) && solved;
}

size_t eval_fddc(frame *self, part *what, const items *in, void *out, region *keep)
{
    return conquer(self, what, in->type, in->data ? in->data : &in->first, out, keep);
}
