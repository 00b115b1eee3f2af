/*
 * A frame costs several times what a small task does, so a task that only calls itself recurses
 * inside its own kernel, on a list of nests. A nest gets a frame only if it is lent from.
 */
#include "interpreter/patterns.h"

typedef struct stand_in {
    frame frame;
    p3l_nest *nest;
} stand_in;

void nest_allow(frame *self, size_t count)
{
    static p3l_heap no_heap; /* sends p3l_alloc to the engine, and is never written */
    const machine *owner = self->machine;
    const part *task = self->kernel;
    bool allowed = task->library && task->out->flat && !task->needs_frames && !task->in_strips &&
                   count == 1 && !owner->traced && !owner->has_orphans;
    self->ctx.nesting = allowed ? task->kernel.code->function : NULL;
    self->ctx.disturbed = 0;
    self->ctx.stack_floor = (uintptr_t)owner->host->stack_floor;
    if (allowed)
        self->ctx.heap = &no_heap;
}

void nest_forbid(frame *self)
{
    if (!self->ctx.nesting)
        return;
    self->kernel->needs_frames = true;
    self->ctx.nesting = NULL;
    self->ctx.disturbed = 1;
    self->ctx.heap = &self->kernel_keep->heap;
}

/* The key of the task that `nest` is at, or with none that of the frame's item. */
static uint64_t key_at(const frame *self, const p3l_nest *nest)
{
    if (!nest && self->work == WORK_FOLD)
        return key_of_child(self->lineage.parent, self->seam);
    if (!nest)
        return origin_at(&self->lineage, self->cursor + self->ctx.item).key;
    return key_of_child(key_of_child(key_at(self, nest->outer), nest->call), nest->at);
}

uint64_t nest_current_key(const frame *self)
{
    return key_at(self, self->ctx.nest);
}

static size_t first_unstarted(const p3l_nest *nest)
{
    return __atomic_load_n(&nest->at, __ATOMIC_ACQUIRE) + 1;
}

static p3l_nest *outermost_with_tasks(const frame *self)
{
    p3l_nest *found = NULL;
    for (p3l_nest *next = __atomic_load_n(&self->ctx.nest, __ATOMIC_ACQUIRE); next;
         next = next->outer)
        if (!next->lent && first_unstarted(next) < next->limit)
            found = next;
    return found;
}

bool nest_has_tasks(const frame *self)
{
    return outermost_with_tasks(self) != NULL;
}

frame *nest_outermost(frame *self)
{
    /* The kernel may have taken one more step since nest_has_tasks, which leaves nothing. */
    p3l_nest *nest = outermost_with_tasks(self);
    if (!nest)
        return NULL;
    part *task = self->kernel;
    stand_in *made = NEW(stand_in);
    made->nest = nest;
    made->frame = (frame){
        .machine = self->machine,
        .outer = self,
        .end = first_unstarted(nest),
        .limit = nest->limit,
        .work = WORK_TASKS,
        .body = task,
        .in = {task->in, nest->inputs, nest->limit},
        .context = self->context,
        .lineage = {key_of_child(key_at(self, nest->outer), nest->call)},
        .out_type = task->out,
        .out = nest->outputs,
        .keep = self->kernel_keep,
    };
    return &made->frame;
}

void nest_sync(frame *lender)
{
    stand_in *made = lender ? CONTAINER_OF(lender, stand_in, frame) : NULL;
    if (!made || !lender->loans) {
        free(made);
        return;
    }
    made->nest->limit = lender->limit;
    made->nest->lent = made;
}

int nest_heed(p3l_ctx *ctx)
{
    frame *self = CONTAINER_OF(ctx, frame, ctx);
    machine *owner = self->machine;
    host_leave_kernel(owner->host);
    ctx->random_item = SIZE_MAX;
    if (owner->dropped)
        machine_fail(owner, self->kernel, error_new("interrupt", "cancelled"));
    host_enter_kernel(owner->host);
    return owner->dropped ? P3L_ERROR : P3L_OK;
}

int nest_end(p3l_ctx *ctx, p3l_nest *nest, int status)
{
    frame *self = CONTAINER_OF(ctx, frame, ctx);
    machine *owner = self->machine;
    if (status == P3L_OK)
        machine_forgive(owner);
    else if (!owner->error)
        machine_fail(owner, self->kernel, error_new("kernel", "the kernel returned %d", status));
    nest_heed(ctx);
    stand_in *lender = nest->lent;
    if (lender) {
        host_leave_kernel(owner->host);
        owner->frame = &lender->frame;
        frame_join(&lender->frame, 0, collect_in_place);
        frame_leave(&lender->frame);
        free(lender);
        host_enter_kernel(owner->host);
    }
    return owner->error ? P3L_ERROR : P3L_OK;
}
