#include "interpreter/assignment.h"

#include "interpreter/patterns.h"

static bool emits(const part *root)
{
    while (root->eval == eval_pipe)
        root = root->parts[root->entry.is.count - 1];
    return root->eval == eval_filter || root->eval == eval_flatmap;
}

bool frame_finished_results(const frame *top, items *results)
{
    if (!top->out || top->work == WORK_SCAN)
        return false;
    size_t count = top->begin;
    if (top->body->eval == eval_seq && top->ctx.careful && top->end > top->begin)
        count = frame_first_unstarted(top) - 1;
    *results = (items){top->out_type, top->out, count};
    return true;
}

/* Runs the outermost frame. `carry` is the state of a scan. */
static void run_items(machine *owner, const assignment *job, part *body, void *carry, outcome *out)
{
    const parcel *in = job->inputs;
    bool is_cells = job->work == WORK_CELLS;
    const p3l_type *type = is_cells ? job->context.type : body->out;
    void *results = job->target;
    if (!results && job->work != WORK_SINK && !emits(body) &&
        !(results = machine_alloc(owner, &owner->results, in->items.count, type->size)))
        return;
    frame top;
    frame_enter(&top, owner, body, &in->items, 0);
    top.work = job->work;
    top.context = job->context;
    top.lineage = in->lineage;
    top.ctx.carry = carry;
    frame_offer(&top, type, results, &owner->results);
    top.divisible = job->work != WORK_SCAN && job->work != WORK_SINK;
    out->done = frame_run(&top, is_cells ? strip_cells : strip_apply);
    frame_leave(&top);

    const emitted *passed = &owner->emitted;
    if (results)
        out->results = (parcel){{type, results, out->done}, in->lineage};
    else if (passed->count)
        out->results = (parcel){{passed->type, passed->items, passed->count},
                                {.first = in->lineage.first, .listed = passed->origins}};
    if (owner->stopped && owner->turn)
        out->state = (items){type, item_at(type, results, out->done), 1};
}

static void run_scan(machine *owner, const assignment *job, outcome *out)
{
    part *kernel = job->part->parts[0];
    const p3l_type *type = kernel->library ? kernel->kernel.info->state : TYPE(VALUE);
    items before =
        job->context.type ? job->context : (items){TYPE(VALUE), &job->part->entry.constant, 1};
    void *state = machine_alloc(owner, &owner->results, 1, type->size);
    if (!state || machine_convert(owner, job->part, &before, type, state, &owner->results) != 1) {
        owner->fatal = true;
        return;
    }
    /* Foreign code unpacks and packs its state at each call, so it gets the batch whole. */
    if (!kernel->library) {
        kernel->strip = job->inputs->items.count;
        kernel->untimed = 1;
    }
    run_items(owner, job, kernel, state, out);
    out->state = (items){type, state, 1};
}

/* Has the form of a kernel's loop, so that it is called, watched and failed like one. */
static size_t run_finish(p3l_ctx *ctx, const void *in, void *out, size_t count)
{
    (void)in;
    ctx->status = CONTAINER_OF(ctx, frame, ctx)->body->kernel.code->finish(ctx, out);
    return count;
}

static void finish_sink(machine *owner, part *sink, outcome *out)
{
    frame top;
    frame_enter(&top, owner, sink, &(items){TYPE(I64)}, 0);
    void *result = machine_alloc(owner, &owner->results, 1, sink->out->size);
    if (result && (sink->ready || part_prepare(&top, sink))) {
        part finish = *sink;
        finish.run[0] = run_finish;
        memset(result, 0, sink->out->size);
        call_loop(&top, &finish, NULL, result, 1, &owner->results);
        out->results.items = (items){sink->out, result, !owner->error};
    }
    frame_leave(&top);
}

static void run_tasks(machine *owner, const assignment *job, outcome *out)
{
    p3l_error *error = NULL;
    part *task =
        task_find(owner->program, job->part, job->context.data, job->context.count, &error);
    if (!task) {
        machine_fail(owner, job->part, error);
        return;
    }
    owner->task_depth = 1;
    run_items(owner, job, task, NULL, out);
    task_done(owner->program, task);
}

void assignment_run(machine *owner, const assignment *job, outcome *out)
{
    *out = (outcome){0};
    if (job->work == WORK_FOLD) {
        /* In preorder, a reduction comes just before its operator. */
        fold_parcels(owner, job->part - 1, job->inputs, job->input_count, job->final,
                     &out->results);
        out->done = out->results.span;
    } else if (job->work == WORK_SCAN) {
        run_scan(owner, job, out);
    } else if (job->work == WORK_TASKS) {
        run_tasks(owner, job, out);
    } else if (job->final) {
        finish_sink(owner, job->part, out);
    } else {
        owner->resumable = job->part->eval == eval_loop ? job->part : NULL;
        run_items(owner, job, job->part, NULL, out);
    }
}
