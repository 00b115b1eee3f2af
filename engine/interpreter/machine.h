/*
 * The interpreter, which runs one job on the thread of a node's kernels.
 *
 * Every loop over items is a frame. A frame claims a strip of its items at a time, and what it has
 * not claimed can be given to other nodes by lowering its limit. That one move carries farms, maps,
 * reductions and recursion, so work stays in one process for as long as no other is idle.
 *
 * The node's second thread makes such a cut, even while a kernel is stuck in an item. It takes the
 * node's lock, sets `attention`, and waits for a stance other than STANCE_ENGINE. The kernels'
 * thread looks at `attention` whenever it leaves a kernel, before it touches a frame, so the common
 * path needs no lock and no fence. Frames are whole, and any limit may drop, wherever the lock is
 * taken: in a park, a large allocation, or a call of the host.
 */
#ifndef P3L_INTERPRETER_MACHINE_H
#define P3L_INTERPRETER_MACHINE_H

#include "interpreter/program.h"
#include "values/arena.h"

#include <stdatomic.h>

/* What a job or a frame does with its items. */
typedef enum work {
    WORK_APPLY,
    WORK_TASKS, /* the context is the task's name or code */
    WORK_CELLS, /* the items are cell numbers, and the context is the grid */
    WORK_FOLD,
    WORK_SCAN, /* the context is the state */
    WORK_SOURCE,
    WORK_SINK
} work;

typedef enum phase { PHASE_STARTING, PHASE_IDLE, PHASE_SETUP, PHASE_RUNNING } phase;

/* Where a node is, in memory that its hub can read when it hangs or has died. */
typedef struct trace {
    _Atomic uint64_t phase, job, part;
    /* Only for a traced job: its item, the path of the innermost call, and a count of calls. */
    _Atomic uint64_t index, key, calls;
} trace;

enum { STANCE_ENGINE, STANCE_KERNEL, STANCE_WAITING };

typedef struct machine machine;
typedef struct loan loan;

/* Items with their place in a stream, and in a reduction (see batch.h). */
typedef struct parcel {
    items items;
    lineage lineage;
    uint64_t rank, span;
} parcel;

/* Takes some results of a loan. They last only for the call. */
typedef bool collector(frame *self, const parcel *results);

/* What the interpreter needs of its node. A function that fails sets the machine's error. */
typedef struct host {
    int attention;
    atomic_int stance;
    trace *trace;
    const char *stack_floor; /* recursion must stay above it */
    shares *shares;
    const arena *arena;
    /* Returns once the other thread has finished. */
    void (*park)(struct host *self);
    /* Gives away the innermost frame's items from `from` on. */
    bool (*lend)(machine *self, size_t from, bool fresh);
    /* Takes over what a dead node had lent from this frame, if anything. */
    void (*reclaim)(machine *self);
    /* Waits for a loan, and ends it. On failure, *failed_at is the frame's item that failed. */
    bool (*join)(machine *self, loan *lent, collector *collect, size_t *failed_at);
    /* Asks for more nodes, because a kernel has turned out to call maptask. */
    void (*widen)(machine *self);
    /* Whether a span outlasts the job. */
    bool (*lasts)(machine *self, const void *data, size_t size);
    bool (*fetch)(machine *self, const char *path, region *memory, p3l_bytes *content);
} host;

struct loan {
    loan *next; /* holds later items */
    size_t from, count;
};

struct frame {
    p3l_ctx ctx;
    machine *machine;
    frame *outer;

    /* Items before `begin` are finished, [begin, end) is claimed, and those from `limit` on are
     * someone else's. ctx.item counts from `cursor`. */
    size_t begin, end, limit, cursor;
    loan *loans;
    bool divisible;
    bool careful;

    work work;
    part *body;
    items in, context;
    lineage lineage;
    const p3l_type *out_type;
    void *out;
    region *keep;

    /* The call under way. */
    part *kernel;
    region *kernel_keep;
    uint64_t seam; /* in a fold: the rank where the right operand begins, which names the call */
    bool made_tasks;
    struct {
        mark level;
        size_t item;
    } tasks;
};

/* What a filter or flatmap has let through. */
typedef struct emitted {
    const p3l_type *type;
    char *items;
    origin *origins; /* only if they are wanted */
    size_t count, capacity;
} emitted;

struct machine {
    host *host;
    program *program;
    frame *frame; /* the innermost */
    /* Results go to one region and temporaries to another; each level of nesting swaps the two. */
    region results, stacks[2];

    p3l_error *error;
    bool fatal;   /* the error is not the item's fault */
    bool stopped; /* the job ends early, with no error */

    bool traced;  /* publish each kernel call, one item at a time */
    bool careful; /* never use a loop that cannot be left */
    bool narrow;  /* the stage has no nodes for tasks yet */
    bool has_orphans, wants_origins;
    /* These two are also set by the other thread. */
    atomic_bool eager;   /* other nodes are idle: lend without being asked */
    atomic_bool dropped; /* nobody wants the result */

    uint64_t team; /* nodes that could share the job, this one included */
    unsigned task_depth;
    uint64_t started, idle; /* `idle` is time spent in set-up or waiting for loans */
    emitted emitted;
    part *resumable; /* a loop that may return between turns */
    uint64_t turn;   /* at which its first item resumes; afterwards, at which the last one paused */
};

/* Takes `error`, blames `where` unless a stage is named already, and returns false. */
bool machine_fail(machine *self, const part *where, p3l_error *error);
void machine_forgive(machine *self);
/* NULL, with the error set, when memory has run out. */
void *machine_alloc_failed(machine *self, size_t count, size_t size);

static inline void *machine_alloc(machine *self, region *memory, size_t count, size_t size)
{
    size_t total;
    void *data = __builtin_mul_overflow(count, size, &total) ? NULL : region_alloc(memory, total);
    return LIKELY(data) ? data : machine_alloc_failed(self, count, size);
}

static inline void machine_prefault(const machine *self, const void *data, size_t size)
{
    if (size >= PREFAULT_BYTES)
        arena_prefault(self->host->arena, arena_offset(self->host->arena, data), size);
}

static inline region *machine_temp(machine *self, const region *keep)
{
    return &self->stacks[keep == &self->stacks[0]];
}

/* region_rescue that sets the error. */
static inline bool machine_rescue(machine *self, region *temp, mark level, const p3l_type *type,
                                  void *data, size_t count, region *keep)
{
    /* Most results point to nothing, or to one span that is not about to be freed. */
    if (type->flat || (count == 1 && type->element && type->element->flat &&
                       region_surely_keeps(temp, level, ((const vector *)data)->data))) {
        region_release(temp, level);
        return true;
    }
    return region_rescue(temp, level, type, data, count, keep) ||
           machine_alloc_failed(self, count, type->size);
}

/* Copies into `keep` what the items point to, except what outlasts the job. */
bool machine_adopt(machine *self, const p3l_type *type, void *data, size_t count, region *keep);
/* These convert, and on failure set the error. */
size_t machine_convert(machine *self, const part *where, const items *in, const p3l_type *to,
                       void *out, region *memory);
size_t machine_view(machine *self, const part *where, const items *in, const p3l_type *to,
                    const void **out, region *memory);
/* `what` says what the item is, such as "the result of split". */
bool machine_elements(machine *self, const part *where, const char *what, const items *one,
                      items *elements, region *memory);
bool machine_stack_exhausted(machine *self, const part *where);

static inline bool machine_check_stack(machine *self, const part *where)
{
    return LIKELY((const char *)__builtin_frame_address(0) > self->host->stack_floor) ||
           machine_stack_exhausted(self, where);
}

#endif
