/* One job, from its items to its results. */
#ifndef P3L_INTERPRETER_ASSIGNMENT_H
#define P3L_INTERPRETER_ASSIGNMENT_H

#include "interpreter/machine.h"

typedef struct assignment {
    work work;
    part *part;           /* the kernel itself for WORK_CELLS and WORK_FOLD */
    bool final;           /* the stream has ended: a fold or a sink gives its one result */
    const parcel *inputs; /* one, but for a fold, and for a sink that is final */
    size_t input_count;
    items context;
    void *target; /* where the results belong, or NULL */
} assignment;

typedef struct outcome {
    parcel results;
    size_t done; /* items of the input; the machine's error, if any, is the next one's */
    items state; /* of a scan, or of the loop that paused on the next item */
} outcome;

/* What the outcome points to lasts until the machine's regions are cleared. */
void assignment_run(machine *owner, const assignment *job, outcome *out);

/* The results that the outermost frame has finished so far, if they can be told. */
bool frame_finished_results(const frame *top, items *results);

#endif
