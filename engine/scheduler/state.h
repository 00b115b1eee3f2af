/*
 * What the scheduler's files share.
 *
 * A flow is a stream on its way through a chain of steps: the run's own, or a loan, which is part
 * of one item that a node has lent to others. Its items are a list of pieces in stream order. A
 * piece keeps its place while it moves from step to step, is split, or fails, so order never has
 * to be restored, and a piece keeps its input until a result replaces it, so recovery from any
 * death is to send it again.
 *
 * Always:
 * - A piece has at most one job. A job whose piece has been taken away is a zombie: it counts
 *   against its nodes, and keeps its memory, until each has acknowledged or died.
 * - A flow ends only when it has no job, zombies included, and no loan under it.
 * - A node that waits for a loan is sent only jobs of that loan and of loans under it.
 * - A flow with no job and nothing for its consumer to take may always send its earliest piece,
 *   whatever the bounds on memory.
 */
#ifndef P3L_SCHEDULER_STATE_H
#define P3L_SCHEDULER_STATE_H

#include "scheduler/scheduler.h"

#include <uthash.h>
#include <utlist.h>

typedef struct flow flow;
typedef struct job job;
typedef struct crew crew;

typedef enum piece_state {
    PIECE_ARRIVED, /* at a step that takes pieces in order, and not yet its turn */
    PIECE_READY,
    PIECE_RUNNING,
    PIECE_SETTLED, /* folded as far as it can be on its own */
    PIECE_FAILED
} piece_state;

typedef struct piece {
    struct piece *prev, *next;
    struct piece *queue_prev, *queue_next; /* while it is ready */
    flow *flow;
    unsigned step;
    piece_state state;
    uint64_t label; /* does not decrease along the list */

    batch batch;
    batch *partials; /* instead, for a fold of several pieces */
    size_t partial_count;
    bool final;
    uint64_t turn; /* its one item is the state of a loop, before this turn */

    batch source;     /* what it came from, to name the item that fails */
    uint64_t weight;  /* source items that count as consumed when it is */
    uint64_t charged; /* bytes, in the flow's total */
    uint64_t cap;     /* on the size of its next batch, after slow items; 0 if none */

    job *job;
    flow *orphans;
    struct suspicion {
        unsigned deaths, deaths_in_all;
        bool traced, located;
        uint64_t key; /* of the call that died */
    } suspicion;
    p3l_error *error;
    bool fatal;
    bool nameless; /* its first item is not the one that failed */
} piece;

/* Why a step last sent nothing. */
typedef enum pace {
    PACE_STARVED,
    PACE_FULL,
    PACE_HELD,
    PACE_DRAINED, /* it has no items, and the source has none left */
    PACES
} pace;

enum { MAX_HOPS = 16 };

typedef struct step {
    work work;
    crew *crews; /* one for each hop; none for the outlet, where results wait to be taken */
    unsigned hops, part;
    bool ordered, closed;
    piece *admitted; /* if ordered: the last piece that has had its turn */
    piece *ready;    /* by label */
    uint64_t ready_count, ready_items, ready_bytes;
    unsigned running;
    uint64_t next_rank; /* fold */
    batch state;        /* scan */

    /* Sums over recent jobs, each worth half the next. */
    double items, slowest_hop, all_hops, bytes_in, bytes_out, used[MAX_HOPS];
    uint64_t largest_batch;
    uint64_t merge_cost; /* fold: nanoseconds for each partial result; 0 until known */

    pace pace;
    uint64_t pace_since, time_in[PACES];
} step;

typedef struct replica {
    uint64_t node; /* 0 while the place is vacant */
    crew *crew;
    unsigned number;
    unsigned load;       /* jobs whose route it is on */
    uint64_t queued;     /* their expected nanoseconds */
    const flow *serving; /* the flow of its latest job; only ever compared */
    flow *awaited;       /* the innermost loan that it waits for */
    bool leaving;        /* it has been killed, or is tearing down */
    bool killed;
    bool moving; /* it is to be dismissed when it has no job */
    uint64_t kill_at;
    unsigned failed_starts; /* in a row */
    uint64_t since;
    uint64_t first_job; /* that its node was sent */
    p3l_replica_stats stats;
    UT_hash_handle hh; /* by node */
} replica;

struct crew {
    const stage *stage;
    const batch *image;
    run *run;
    replica **replicas;
    unsigned count;
    unsigned degree, task_degree; /* those of its stage, unless hosts have joined since */
    unsigned size;                /* the most that it may have now */
    unsigned busy;                /* replicas with any load */
    unsigned turn;                /* of a static schedule */
    bool divisible, careful;
    bool widened; /* a kernel has called maptask */
    uint64_t produced;
    uint64_t passed_alone; /* items of a fold that came one by one, and so needed no job */
};

struct job {
    uint64_t id;
    flow *flow;
    step *step;
    piece *piece;   /* NULL for a zombie */
    flow *guest_of; /* the loan that its node was waiting for */
    flow *loans;
    flow *joined;       /* its last loan, kept in case the lender dies while it uses the results */
    uint64_t delivered; /* items at its start whose results came early */
    bool traced, has_lent, was_queued;
    uint64_t sent, expected;
    uint64_t overdue_at, spare_at, patience; /* see recall.c */
    uint64_t kill_at;                        /* a zombie's time to acknowledge */
    replica *route[MAX_HOPS];                /* a zombie's hop is NULL once it has */
    job *prev, *next;
    UT_hash_handle hh; /* by id */
};

struct flow {
    run *run;
    step *steps; /* and then the outlet */
    unsigned step_count;
    unsigned *ordered_steps, ordered_count;
    piece *pieces;
    batch undrawn;
    bool open;      /* more input may come, other than `undrawn` */
    uint64_t total; /* of the input, if it is known */
    uint64_t bytes, piece_count, next_label;
    unsigned jobs, loans;
    flow *prev, *next; /* in the run */

    /* A loan: */
    flow *parent;
    uint64_t id, key, parent_key, from;
    uint64_t index; /* of the item that it is part of, in the lender's job or in the piece */
    job *lending_job;
    replica *lender; /* NULL once that has died */
    flow *sibling;   /* in the list of its job, or of the piece whose orphan it is */
    flow *outer;     /* what its lender was waiting for before */
    bool awaited, cancelled, orphaned;
    bool is_timed; /* its lender knew what its items cost */
    unsigned guests;
    batch context, target;
    batch *results;
    size_t result_count;
};

typedef enum run_phase { RUN_WORKING, RUN_DRAINING, RUN_DISMISSING, RUN_OVER } run_phase;

struct run {
    scheduler *scheduler;
    run_plan plan;
    uint64_t id;
    run_phase phase;
    bool changed;
    crew *crews; /* one for each stage */
    flow *top;
    flow *flows; /* loans, newest first */
    job *jobs;
    unsigned nodes, busy_nodes;
    uint64_t next_scan, last_scan;
    failure failure, pending;
    bool taking; /* results have been taken and not yet consumed */
    uint64_t taken_weight;
    uint64_t sink_wait, sink_waited_since; /* the second is 0 unless the sink is holding it up */
    uint64_t started, ended, drawn, produced, consumed;
    run *prev, *next;
};

struct scheduler {
    scheduler_io io;
    unsigned cpus;
    uint64_t now, last_id;
    run *runs;
    job *jobs;
    replica *replicas;
};

static inline uint64_t run_now(const run *self)
{
    return self->scheduler->now;
}

static inline void run_send(const run *self, const message *command)
{
    self->scheduler->io.send(self->scheduler->io.user, command);
}

static inline step *flow_outlet(const flow *self)
{
    return &self->steps[self->step_count];
}

static inline step *piece_step(const piece *self)
{
    return &self->flow->steps[self->step];
}

/* flow.c: the list of pieces */

/* Steps get their work and crews from the caller, before flow_begin. */
flow *flow_new(run *owner, unsigned step_count);
void flow_begin(flow *self, bool unordered);
void flow_free(flow *self);
/* A piece at the end of the list, not yet at any step. Takes `items`. */
piece *flow_append(flow *self, batch items);
/* Drops the rest of the input and the pieces after `last`; all of them if it is NULL. */
void flow_truncate(flow *self, piece *last);
void piece_free(piece *self);
void piece_set_batch(piece *self, batch items);
/* Brings its bytes in the flow's total up to date. Not while it is ready. */
void piece_recharge(piece *self);
/* Leaves it the first `count` items, and returns the rest in the same state, but in no queue. */
piece *piece_split(piece *self, uint64_t count);
void piece_enqueue(piece *self);
/* Back into its queue, ahead of its equals. */
void piece_requeue(piece *self);
void piece_dequeue(piece *self);
/* It has reached a step; if it has no items, that is the end of it. */
void piece_arrive(piece *self, unsigned step_index);
/* Its weight counts as consumed from now on. */
void piece_consume(piece *self);
/* Takes `error`. */
void piece_fail(piece *self, p3l_error *error, bool fatal);

/* order.c: steps that take pieces in order */

void piece_settle(piece *self);
/* Moves on all that needs no node. */
void flow_advance(flow *self);
/* The failure that nothing comes before any more, or NULL. */
piece *flow_failure(const flow *self);
bool flow_is_finished(const flow *self);

/* dispatch.c: batches and jobs */

void flow_dispatch(flow *self);
uint64_t flow_room(const flow *self);
void step_learn(step *self, const message *result, const batch *input, uint64_t items);
void step_set_pace(step *self, pace next, uint64_t now);

/* crew.c: nodes */

/* The least loaded place that can serve the flow, with a load below `depth`; it may be vacant. */
replica *crew_pick(crew *self, const flow *work, unsigned depth, const replica *near);
bool crew_has_idle(const crew *self, const flow *work);
void replica_hire(replica *self, uint64_t near);
void replica_load(replica *self, int change, uint64_t expected);
/* Tells it that its work is over, and lets it go when it has torn down. */
void replica_dismiss(replica *self);
void replica_release(replica *self);
void replica_vacate(replica *self);
void replica_kill(replica *self);

/* job.c */

void job_send(piece *work, replica *const *route, bool last_of_its_step);
void job_on_result(job *self, const message *result);
void job_on_partial(job *self, const message *partial);
/* Makes it a zombie, and leaves its piece in no queue. A zombie that is `unwanted` has little
 * time to stop. */
void job_abandon(job *self, bool unwanted);
void job_on_dropped(job *self, const replica *node);
void job_retire(job *self);

/* recall.c */

void job_set_deadlines(job *self, uint64_t ahead);
/* It has shown that it has parts to lend, and may soon have more. */
void job_restart_patience(job *self, uint64_t delay);
/* Looks for work to take back, and for nodes to kill, if that is due. */
void run_scan(run *self);
void run_scan_by(run *self, uint64_t deadline);

/* loan.c */

void loan_on_lend(job *lending, replica *lender, const message *lend);
void loan_on_wait(job *lending, const message *wait);
void loan_cancel(flow *self);
/* Cancels the orphans that nobody has reclaimed. */
void piece_cancel_orphans(piece *self);
/* The job's node has died. Its loans go on as orphans of `heir`, or are cancelled if it is NULL. */
void job_orphan_loans(job *self, const replica *dead, piece *heir);
/* Hands over its results if it has ended, and then frees it. */
bool loan_try_join(flow *self);

/* death.c */

void replica_on_death(replica *self, const message *death);

/* run.c */

/* As run_abort, but the results so far are kept. */
void run_fail(run *self, p3l_error *error);
void run_step(run *self);

/* stats.c */

/* After each round: counts the time for which only the consumer kept the run from going on. */
void run_account(run *self);
void job_account(const job *self, const message *result, uint64_t produced);

#endif
