/* What a kernel can ask of the engine, and what follows a call that did not go plainly. */
#include "interpreter/patterns.h"

static frame *frame_of(p3l_ctx *ctx)
{
    return CONTAINER_OF(ctx, frame, ctx);
}

void call_publish(frame *self)
{
    trace *where = self->machine->host->trace;
    atomic_store_explicit(&where->part, self->kernel->index, memory_order_relaxed);
    atomic_store_explicit(&where->key, nest_current_key(self), memory_order_relaxed);
    if (!self->outer)
        atomic_store_explicit(&where->index, self->begin, memory_order_relaxed);
    uint64_t calls = atomic_load_explicit(&where->calls, memory_order_relaxed);
    atomic_store_explicit(&where->calls, calls + 1, memory_order_release);
}

void call_settle(frame *self, void *out, size_t done)
{
    machine *owner = self->machine;
    part *kernel = self->kernel;
    int status = self->ctx.status;
    if (owner->dropped)
        machine_fail(owner, kernel, error_new("interrupt", "cancelled"));
    else if (status == P3L_OK)
        machine_forgive(owner);
    else if (status == P3L_END && self->work == WORK_SOURCE)
        owner->stopped = true;
    else if (!owner->error)
        machine_fail(owner, kernel, error_new("kernel", "the kernel returned %d", status));

    if (self->made_tasks) {
        self->made_tasks = false;
        region *keep = self->kernel_keep;
        /* The state of a scan may point to what its tasks returned. */
        if (self->work != WORK_SCAN)
            machine_rescue(owner, machine_temp(owner, keep), self->tasks.level,
                           kernel->out ? kernel->out : TYPE(I64), out,
                           self->work == WORK_FOLD ? done > 0
                           : out                   ? done
                                                   : 0,
                           keep);
    }
}

static void service_fail(p3l_ctx *ctx, const char *format, va_list arguments)
{
    frame *self = frame_of(ctx);
    char *message = must_vformat(format, arguments);
    machine_fail(self->machine, self->kernel, error_new("kernel", "%s", message));
    free(message);
}

static void *service_alloc(p3l_ctx *ctx, size_t size)
{
    frame *self = frame_of(ctx);
    nest_forbid(self);
    if (size > P3L_MAX_ITEM_BYTES) {
        machine_fail(self->machine, self->kernel,
                     error_new("limit", "an item of %zu bytes is past the limit of 4 GiB", size));
        return NULL;
    }
    void *memory = machine_alloc(self->machine, self->kernel_keep, 1, size);
    /* A kernel that asks for much more may well use only part of it. */
    if (size <= 256 * MIB)
        machine_prefault(self->machine, memory, size);
    return memory;
}

/* The key of the call under way. The calls inside a subtree have none: see strip_fold. */
static uint64_t claim_key(frame *self)
{
    self->kernel->pairwise |= self->work == WORK_FOLD;
    return nest_current_key(self);
}

static uint64_t service_seed(p3l_ctx *ctx)
{
    frame *self = frame_of(ctx);
    nest_forbid(self);
    return key_of_child(key_of_child(self->machine->program->seed, self->kernel->entry.is.salt),
                        claim_key(self));
}

/* The key under which the tasks of this call of maptask are children. */
static uint64_t begin_tasks(frame *self, region *temp)
{
    if (!self->made_tasks) {
        self->made_tasks = true;
        self->tasks.level = region_mark(temp);
        self->tasks.item = self->ctx.item;
    } else if (!self->kernel->library) {
        region_release(temp, self->tasks.level); /* foreign code has copied the last results */
    }
    if (self->tasks.item != self->ctx.item) {
        self->tasks.item = self->ctx.item;
        self->ctx.calls = 0;
    }
    /* Their results are freed after the strip, so strips had better be short. */
    self->kernel->in_strips = self->body->in_strips = false;
    return key_of_child(claim_key(self), self->ctx.calls++);
}

static bool run_tasks(frame *self, const items *code, const void *inputs, void *outputs,
                      size_t count)
{
    machine *owner = self->machine;
    if (self->kernel_keep == &owner->program->memory)
        return machine_fail(owner, self->kernel,
                            error_new("usage", "maptask cannot be called during set-up"));
    p3l_error *error = NULL;
    part *task = task_find(owner->program, self->kernel, code->data, code->count, &error);
    if (!task)
        return machine_fail(owner, self->kernel, error);
    if (owner->narrow) {
        owner->narrow = false;
        owner->host->widen(owner);
    }
    region *temp = machine_temp(owner, self->kernel_keep);
    owner->task_depth++;
    bool mapped = machine_check_stack(owner, task) &&
                  map_elements(self, task, &(items){task->in, inputs, count},
                               begin_tasks(self, temp), code, outputs, temp);
    owner->task_depth--;
    task_done(owner->program, task);
    return mapped;
}

static int service_maptask(p3l_ctx *ctx, const char *code, size_t code_len, const void *inputs,
                           void *outputs, size_t count)
{
    frame *self = frame_of(ctx);
    machine *owner = self->machine;
    host_leave_kernel(owner->host);
    machine_forgive(owner);
    nest_forbid(self);
    if (owner->dropped)
        machine_fail(owner, self->kernel, error_new("interrupt", "cancelled"));
    else
        run_tasks(self, &(items){TYPE(U8), code, code_len}, inputs, outputs, count);
    if (owner->traced)
        call_publish(self);
    host_enter_kernel(owner->host);
    return owner->error ? P3L_ERROR : P3L_OK;
}

const p3l_services kernel_services = {service_fail,    service_alloc, service_seed,
                                      service_maptask, nest_heed,     nest_end};

int p3l_maptask_foreign(p3l_ctx *ctx, const char *code, size_t code_len, const p3l_value *inputs,
                        p3l_value *outputs, size_t count)
{
    return service_maptask(ctx, code, code_len, inputs, outputs, count);
}

int p3l_raise(p3l_ctx *ctx, const p3l_error *error)
{
    frame *self = frame_of(ctx);
    machine_fail(self->machine, self->kernel, p3l_error_copy(error));
    return P3L_ERROR;
}

const p3l_error *p3l_failure(p3l_ctx *ctx)
{
    return frame_of(ctx)->machine->error;
}

void p3l_forgive(p3l_ctx *ctx)
{
    machine_forgive(frame_of(ctx)->machine);
}

bool p3l_fetch(p3l_ctx *ctx, const char *path, p3l_bytes *content)
{
    frame *self = frame_of(ctx);
    return self->machine->host->fetch(self->machine, path, self->kernel_keep, content);
}

const void *p3l_shared_data(p3l_ctx *ctx, const p3l_shared *shared)
{
    shares *known = frame_of(ctx)->machine->host->shares;
    return known->locate(known, shared);
}
