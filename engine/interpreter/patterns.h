/* How each pattern is evaluated. Those below `eval_flatmap` take one item at a time. */
#ifndef P3L_INTERPRETER_PATTERNS_H
#define P3L_INTERPRETER_PATTERNS_H

#include "interpreter/frame.h"

evaluator eval_seq, eval_pipe, eval_filter, eval_flatmap;
evaluator eval_fresh, eval_mapvector, eval_reducevector, eval_loop, eval_fddc, eval_stencil;

/* As an evaluator, but with results of type `to`. */
size_t eval_as(frame *self, part *what, const items *in, const p3l_type *to, void *out,
               region *keep);

/* out[i] = body(elements[i]), with as much lent as other nodes want. For maps and maptask. */
bool map_elements(frame *caller, part *body, const items *elements, uint64_t key,
                  const items *task_code, void *out, region *keep);

/* The strips of WORK_CELLS. */
size_t strip_cells(frame *self);

/*
 * Folds parcels that are adjacent by rank into the largest aligned subtrees that they cover, or if
 * `final` into the one result. After a failure, `out` has the subtrees before the one that failed.
 */
void fold_parcels(machine *owner, part *reduction, const parcel *in, size_t count, bool final,
                  parcel *out);

static inline void clear_outputs(const p3l_type *type, void *out, size_t count)
{
    if (type->kind < P3L_T_BYTES)
        return;
    if (count == 1 && type->size == sizeof(vector))
        *(vector *)out = (vector){0};
    else
        memset(out, 0, count * type->size);
}

/* eval_as for the one item that the frame has claimed, with no detour for a kernel that fits. */
static ALWAYS_INLINE bool eval_one(frame *self, part *what, const p3l_type *type, const void *item,
                                   const p3l_type *to, void *out, region *keep)
{
    if (UNLIKELY(!what->ready || what->in != type || what->out != to))
        return eval_as(self, what, &(items){type, item, 1}, to, out, keep) == 1;
    if (to != TYPE(BOOLEAN))
        clear_outputs(to, out, 1);
    /* For one item this is the shorter loop. It returns before the item if the other thread wants
     * attention. */
    self->ctx.careful = 1;
    while (UNLIKELY(call_loop(self, what, item, out, 1, keep) == 0) && !self->machine->error)
        continue;
    return !self->machine->error;
}

#endif
