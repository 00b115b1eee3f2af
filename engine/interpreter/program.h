/* An image made runnable on one node for one run. Kernels are set up at their first item. */
#ifndef P3L_INTERPRETER_PROGRAM_H
#define P3L_INTERPRETER_PROGRAM_H

#include "image/loader.h"
#include "skeletons/image.h"
#include "values/convert.h"

#include <uthash.h>

typedef struct frame frame;
typedef struct part part;
typedef struct task task;

/*
 * Applies a part to the strip that the frame has claimed, and returns how many items it finished.
 * That is fewer than in->count if the next one failed or the strip was cut short. `out` has room
 * for results of type part->out, and what they point to goes in `keep`.
 */
typedef size_t evaluator(frame *self, part *what, const items *in, void *out, region *keep);

struct part {
    evaluator *eval;
    const p3l_type *in, *out;    /* `in` is set only for a seq */
    const p3l_type *list_of_out; /* what the join of an fddc is given */
    bool in_strips;              /* it takes many items a call, not just one */
    bool calls_out;              /* see abi.h */
    bool needs_frames;           /* a task that cannot recurse inside its kernel */
    bool pairwise;               /* an operator whose calls each need a key of their own */
    bool ready;                  /* a seq whose kernel has been set up */

    p3l_loop *run[2]; /* by ctx->careful */
    const void *params;
    void *state;

    /* What the items have cost lately, which sizes the strips. */
    double nanoseconds, items;
    size_t strip;
    unsigned untimed; /* strips to run before the clock is read again */

    unsigned index; /* in the image; a task has that of the kernel that it descends from */
    image_entry entry;
    p3l_value aligned; /* owns entry.constant, unless that is a table */
    part **parts;
    library *library;
    loaded_kernel kernel;
    task *tasks;
};

typedef struct program {
    part *parts; /* in preorder */
    size_t count;
    loader *loader;
    const p3l_provider *provider;
    void *foreign_machine;
    uint64_t seed;
    supply supply;
    region memory; /* for parameters and set-up */
} program;

/* `image` is the tree, then each plugin's bytes. They must last until the program is closed. */
bool program_open(program *self, const vector *image, size_t count, p3l_error **error);
/* Runs the kernels' tear-down. */
void program_close(program *self);

/* Sets up the kernel of a seq. */
bool part_prepare(frame *caller, part *seq);

/* The task with that name or code, for a kernel that calls maptask. Pair with task_done. */
part *task_find(program *self, part *caller, const char *code, size_t len, p3l_error **error);
void task_done(program *self, part *finished);

#endif
