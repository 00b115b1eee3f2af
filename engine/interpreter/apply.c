/* seq, pipe and fresh. */
#include "interpreter/patterns.h"

/* An error of a later item, set aside while the items before it go on. */
typedef struct deferred {
    p3l_error *error;
    bool fatal;
} deferred;

static deferred defer(machine *owner)
{
    deferred aside = {owner->error, owner->fatal};
    owner->error = NULL;
    owner->fatal = false;
    return aside;
}

/* The error stands only if everything before its item has been finished since. */
static void resume(machine *owner, deferred aside, bool reached)
{
    if (!aside.error)
        return;
    if (!reached || owner->error) {
        p3l_error_free(aside.error);
        return;
    }
    owner->error = aside.error;
    owner->fatal = aside.fatal;
}

static size_t call_strip(frame *self, part *kernel, const char *in, char *out, size_t count,
                         region *keep)
{
    machine *owner = self->machine;
    const kernel_info *info = kernel->kernel.info;
    bool is_batch = info && info->form == P3L_FORM_BATCH;
    size_t done = 0, most = count;
    mark level = region_mark(keep);
    call_choose_loop(self, kernel);
    while (done < min_u64(count, self->limit - self->begin) && !owner->error && !owner->stopped) {
        size_t asked = min_u64(most, min_u64(count, self->limit - self->begin) - done);
        void *results = out ? item_at(kernel->out, out, done) : NULL;
        if (results)
            clear_outputs(kernel->out, results, asked);
        self->cursor = self->begin + done;
        done += call_loop(self, kernel, kernel->in ? item_at(kernel->in, in, done) : NULL, results,
                          asked, keep);
        if (is_batch && asked > 1 && owner->error && !owner->dropped) {
            machine_forgive(owner);
            most = 1;
        }
    }
    kernel->calls_out |= self->ctx.calls_out;
    /* Where results point to nothing, all that the kernel allocated was scratch. */
    if (!region_is_at(keep, level) && self->work != WORK_SCAN && out && kernel->out->flat)
        region_release(keep, level);
    return min_u64(done, self->limit - self->begin);
}

size_t eval_seq(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    if (!what->ready && !part_prepare(self, what))
        return 0;
    if (!what->in || (in->data && in->type == what->in))
        return call_strip(self, what, in->data, out, in->count, keep);

    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    const void *converted = NULL;
    size_t usable = machine_view(owner, what, in, what->in, &converted, temp);
    deferred aside = defer(owner);
    size_t done = call_strip(self, what, converted, out, usable, keep);
    resume(owner, aside, done == usable);
    if (self->work == WORK_SCAN)
        return done; /* the state may point there too; the job's end frees it */
    return machine_rescue(owner, temp, level, what->out, out, out ? done : 0, keep) ? done : 0;
}

size_t eval_pipe(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items current = *in;
    size_t stages = what->entry.is.count;
    for (size_t i = 0; i < stages && current.count > 0; i++) {
        part *stage = what->parts[i];
        bool last = i + 1 == stages;
        deferred aside = defer(owner);
        void *results = last ? out : machine_alloc(owner, temp, current.count, stage->out->size);
        size_t done = 0;
        if (last || results)
            done = stage->eval(self, stage, &current, results, last ? keep : temp);
        resume(owner, aside, done == current.count);
        current = (items){stage->out, results, done};
    }
    size_t done = current.count;
    return machine_rescue(owner, temp, level, what->out, out, out ? done : 0, keep) ? done : 0;
}

size_t eval_as(frame *self, part *what, const items *in, const p3l_type *to, void *out,
               region *keep)
{
    if (what->out == to)
        return what->eval(self, what, in, out, keep);
    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items results = {what->out, machine_alloc(owner, temp, in->count, what->out->size)};
    if (results.data)
        results.count = what->eval(self, what, in, (void *)results.data, temp);
    deferred aside = defer(owner);
    size_t done = machine_convert(owner, what, &results, to, out, keep);
    resume(owner, aside, done == results.count);
    return machine_rescue(owner, temp, level, to, out, done, keep) ? done : 0;
}

/* The item is lent, whoever is idle: only the scheduler can give it a new process. */
size_t eval_fresh(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    origin same = origin_at(&self->lineage, self->begin);
    frame inner;
    frame_enter(&inner, owner, what->parts[0], in, same.key);
    inner.lineage.listed = &same;
    frame_offer(&inner, what->out, out, keep);
    inner.divisible = false;
    if (inner.limit > 0)
        owner->host->lend(owner, 0, true);
    size_t done = frame_join(&inner, 0, collect_in_place);
    frame_leave(&inner);
    return done;
}
