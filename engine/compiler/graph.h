/*
 * The process graph of a run. A stage is a set of interchangeable nodes that run one part of the
 * skeleton. A segment is a chain of stages that pass batches straight to each other; between
 * segments, batches return to the scheduler, which keeps each one until its result is back.
 */
#ifndef P3L_COMPILER_GRAPH_H
#define P3L_COMPILER_GRAPH_H

#include "interpreter/machine.h"

typedef struct stage {
    const p3l_skeleton *skeleton;
    p3l_skeleton *root; /* whose image holds it */
    unsigned part;      /* the number in that image of what its jobs run */
    work work;
    unsigned degree;
    unsigned task_degree; /* what the degree grows to if a kernel calls maptask */
    bool by_default;      /* the default degree is a factor of `degree` */
    uint64_t batch;       /* 0: automatic */
    bool divisible;       /* its nodes share the work of single items */
    bool fresh, static_schedule;
    bool in_process;
    uint64_t node; /* of a process: chosen beforehand for its first replica; otherwise 0 */
} stage;

typedef struct segment {
    unsigned first, count; /* stages */
    const char *cut;       /* why it does not go on into the next; NULL for the last */
} segment;

typedef struct graph {
    /* Those of the segments, in order, then one for each fresh farm inside another stage. */
    stage *stages;
    unsigned stage_count;
    segment *segments;
    unsigned segment_count;
    unsigned nodes, default_degree;
    bool sequential, unordered;
} graph;

typedef struct graph_request {
    p3l_skeleton *skeleton, *source, *sink; /* the last two are kernels, or NULL */
    unsigned default_degree;
    bool sequential;
    bool never_repeat; /* so no batch may pass through two stages before it is reported */
} graph_request;

/* The graph borrows the skeletons. */
bool graph_compile(graph *self, const graph_request *request, p3l_error **error);
void graph_free(graph *self);

/* `source` and `sink` describe the ends that are not kernels. */
char *graph_explain(const graph *self, const p3l_skeleton *skeleton, const char *source,
                    const char *sink);

#endif
