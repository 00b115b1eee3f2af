/* Loops over items, and the calls of kernels inside them. */
#ifndef P3L_INTERPRETER_FRAME_H
#define P3L_INTERPRETER_FRAME_H

#include "interpreter/machine.h"

extern const p3l_services kernel_services;

/* Makes `self` the innermost frame. Field by field: recursion pays for this at every level. */
static inline void frame_enter(frame *self, machine *owner, part *body, const items *in,
                               uint64_t parent_key)
{
    self->ctx.attention = &owner->host->attention;
    self->ctx.services = &kernel_services;
    self->ctx.careful = 0;
    self->ctx.degree = 0;
    self->ctx.nesting = NULL;
    self->ctx.nest = NULL;
    self->machine = owner;
    self->outer = owner->frame;
    self->begin = self->end = self->cursor = 0;
    self->limit = in->count;
    self->loans = NULL;
    self->divisible = self->careful = self->made_tasks = false;
    self->work = WORK_APPLY;
    self->body = body;
    self->in = *in;
    self->context.type = NULL;
    self->lineage = (lineage){parent_key};
    self->out = NULL;
    owner->frame = self;
}

/* Says where results go, after which the frame's items may be lent. */
static inline void frame_offer(frame *self, const p3l_type *out_type, void *out, region *keep)
{
    self->out_type = out_type;
    self->out = out;
    self->keep = keep;
    self->divisible = true;
    if (UNLIKELY(self->machine->has_orphans) && self->outer)
        self->machine->host->reclaim(self->machine);
}

static inline void frame_leave(frame *self)
{
    self->machine->frame = self->outer;
}

static inline void frame_claim(frame *self, size_t begin, size_t count)
{
    self->begin = self->cursor = begin;
    self->end = begin + count;
    self->ctx.item = 0;
}

/* The key of the claimed item, where the strip has only one. */
static inline uint64_t frame_key(const frame *self)
{
    return origin_at(&self->lineage, self->begin).key;
}

/* The first item that can still be given away. For the other thread. */
size_t frame_first_unstarted(const frame *self);

/* Works on the claimed strip, and returns how many of its items it finished. */
typedef size_t strip_runner(frame *self);

/* Runs strips up to the limit or a failure, and returns how many items are finished. */
size_t frame_run(frame *self, strip_runner *run);
/* Waits for all that was lent. Returns the frame's first item that has no result. */
size_t frame_join(frame *self, size_t done, collector *collect);

/* For frames that have a result for each item. */
size_t strip_apply(frame *self);
bool collect_in_place(frame *self, const parcel *results);

/* nest.c: tasks that recurse inside their kernel (see abi.h) */

/* Before a call of a task: lets it recurse by itself, if it can. */
void nest_allow(frame *self, size_t count);
/* The task has done something that needs a frame for each call. */
void nest_forbid(frame *self);
/* The key of the item or task that a kernel of this frame is working on. */
uint64_t nest_current_key(const frame *self);
/* For the other thread. nest_outermost gives a frame that stands for the outermost nest that has
 * tasks left; after lending from that, call nest_sync. */
bool nest_has_tasks(const frame *self);
frame *nest_outermost(frame *self);
void nest_sync(frame *lender);
int nest_heed(p3l_ctx *ctx);
int nest_end(p3l_ctx *ctx, p3l_nest *nest, int status);

void call_publish(frame *self);
void call_settle(frame *self, void *out, size_t done);

static inline void host_leave_kernel(host *node)
{
    atomic_store_explicit(&node->stance, STANCE_ENGINE, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    if (UNLIKELY(__atomic_load_n(&node->attention, __ATOMIC_ACQUIRE)))
        node->park(node);
}

static inline void host_enter_kernel(host *node)
{
    atomic_store_explicit(&node->stance, STANCE_KERNEL, memory_order_release);
}

/* A batch kernel has only its own loop, and foreign code only the careful one. */
static inline void call_choose_loop(frame *self, const part *kernel)
{
    const kernel_info *info = kernel->kernel.info;
    self->ctx.careful =
        !info || (info->form != P3L_FORM_BATCH &&
                  (self->careful || kernel->calls_out || self->work == WORK_SOURCE));
    self->ctx.calls_out = 0;
}

/* One call of a prepared kernel's loop, for the frame's items from `cursor` on. */
static ALWAYS_INLINE size_t call_loop(frame *self, part *kernel, const void *in, void *out,
                                      size_t count, region *keep)
{
    machine *owner = self->machine;
    self->kernel = kernel;
    self->kernel_keep = keep;
    self->ctx.params = kernel->params;
    self->ctx.state = kernel->state;
    self->ctx.heap = &keep->heap;
    self->ctx.item = 0;
    self->ctx.status = P3L_OK;
    self->ctx.random_item = SIZE_MAX;
    self->ctx.calls = 0;
    if (UNLIKELY(self->work == WORK_TASKS))
        nest_allow(self, count);
    if (UNLIKELY(owner->traced))
        call_publish(self);
    host_enter_kernel(owner->host);
    size_t done = kernel->run[self->ctx.careful](&self->ctx, in, out, count);
    host_leave_kernel(owner->host);
    if (UNLIKELY(self->ctx.status | self->made_tasks | owner->dropped | (owner->error != NULL)))
        call_settle(self, out, done);
    return done;
}

#endif
