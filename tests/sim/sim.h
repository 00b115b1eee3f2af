/*
 * The real compiler and scheduler in a simulated world. A seed fixes the programs, the time that
 * everything takes, and every fault, so a failure can be replayed.
 *
 * Items are 64-bit hashes of all that has happened to them, and no operator is associative, so an
 * item that is lost, repeated, misplaced or folded in the wrong tree changes a result.
 */
#ifndef P3L_TESTS_SIM_H
#define P3L_TESTS_SIM_H

#include "scheduler/scheduler.h"

#include <inttypes.h>
#include <utlist.h>

typedef struct client client;
typedef struct worker worker;
typedef struct errand errand;

/* main.c */

__attribute__((noreturn, format(printf, 1, 2))) void violation(const char *format, ...);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

/* Rare paths. A long run of seeds that never takes one of them has failed. */
// clang-format off
#define FEATS(X) \
    X(success) X(first_error) X(stand_in) X(cancellation) X(timeout) X(crash) X(lost_host) \
    X(hand_back) X(early_results) X(returned_job) X(loan) X(guest_job) X(fresh_loan) X(reclaim) \
    X(pause) X(stuck_loop) X(widening) X(kill_order) X(redone_call) X(full_window) \
    X(vacated_node) X(thousand_nodes)
// clang-format on
#define FEAT_NUMBER(name) FEAT_##name,
enum { FEATS(FEAT_NUMBER) FEAT_COUNT };
extern uint64_t feats[FEAT_COUNT];

/* world.c: time, chance and memory */

typedef void handler(void *subject, message *letter);

typedef struct world {
    bool verbose;
    uint64_t random, now;
    uint64_t latency;
    unsigned degree, hosts;
    uint64_t fault_odds, faults_left; /* of a fault on the heels of a node's message */
    arena *arena;
    scheduler *scheduler;
    client *clients;
    worker **workers;
    size_t worker_count;
} world;

extern world sim;

void simulate(uint64_t seed);
uint64_t below(uint64_t bound);
bool one_in(uint64_t odds);
/* Mostly near `typical`, and now and then far more. */
uint64_t about(uint64_t typical);
/* Takes the letter, which may be NULL. */
void schedule(uint64_t time, handler *handle, void *subject, message *letter);
/* Sends a copy. Letters on one lane keep their order. */
void post(uint64_t *lane, handler *handle, void *subject, const message *letter);
message *letter_copy(const message *original);
void letter_free(message *letter);

/* Zeroed memory, and notes, that last until the seed is over. */
void *keepsake(size_t size);
typedef enum topic { TICKETS, WORKERS, CALLS, DROPPED, DEBT_AT, DEBT_FOR, SESSIONS, RESULTS } topic;
void **note(topic about, uint64_t key);

uint64_t *values_at(uint64_t offset);
/* Room for `count` values, and with `listed` for their origins. */
batch values_new(uint64_t count, uint64_t position, bool listed);
uint64_t value_in(const batch *items, uint64_t index);
uint64_t position_in(const batch *items, uint64_t index);
void set_position(const batch *items, uint64_t index, uint64_t position);

static inline uint64_t mix(uint64_t left, uint64_t right)
{
    return key_of_child(p3l_scramble_(left), right);
}

/* programs.c: random skeletons, and what they mean */

typedef enum fate { SUCCEEDS, FAILS, CRASHES, HANGS } fate;

/* A skeleton of the tree, with its parts after it. */
typedef struct routine {
    const p3l_skeleton *skeleton;
    unsigned index;
    uint64_t salt, cost;
    bool spawns; /* it calls maptask */
    /* One call in so many has that fate; 0 for none. */
    uint64_t odds[HANGS + 1], slow_odds;
} routine;

/* One item on its way through a routine. */
typedef struct evaluation {
    const routine *routine;
    uint64_t value, step;
    unsigned depth; /* of the recursion that is left */
} evaluation;

typedef struct move {
    enum { MOVE_DONE, MOVE_CALL, MOVE_PASS, MOVE_FRESH, MOVE_SPREAD } kind;
    const routine *body;
    work work;
    uint64_t count;
} move;

typedef struct forest {
    const routine *op;
    size_t count;
    struct subtree {
        uint64_t rank, size, value;
    } trees[2 * 64];
    uint64_t failed; /* the key of the call, or 0 */
    void (*on_call)(void *user, uint64_t key);
    void *user;
} forest;

p3l_skeleton *random_skeleton(void);
p3l_skeleton *random_kernel(p3l_form form);
routine *routines_of(const client *owner, const p3l_skeleton *tree);

evaluation evaluation_of(const routine *what, uint64_t value);
move next_move(const evaluation *self);
/* Of the call or the elements that come next. It is also the call's result. */
uint64_t key_of(const evaluation *self);
uint64_t element_of(const evaluation *self, const move *spread, uint64_t index);
void evaluation_resume(evaluation *self, const move *made, const uint64_t *results);
fate fate_of(const routine *kernel, uint64_t key);
/* How many items the result of a stage becomes, and each of them. */
uint64_t yield_count(const routine *stage, uint64_t result);
uint64_t yielded(const routine *stage, uint64_t result, uint64_t index);
bool forest_plant(forest *self, struct subtree tree);
bool forest_plant_partials(forest *self, const batch *partials);
bool forest_finish(forest *self);

/* oracle.c: the sequential run */

#define NO_POSITION UINT64_MAX

typedef struct expectation {
    uint64_t value; /* a result, or the key of the call that fails */
    uint64_t position;
    bool fails, fatal, seen;
} expectation;

/* Fills in what the client expects, and shortens its source to about `budget` calls. */
void oracle_run(client *owner, uint64_t budget);
uint64_t source_value(const client *self, uint64_t position);
uint64_t sink_add(const client *self, uint64_t sum, uint64_t value);
/* 0 drops the item. */
uint64_t stand_in_for(uint64_t key);

/* client.c: the owner of a run */

struct client {
    p3l_skeleton *skeleton, *source, *sink;
    routine *routines, *source_routine, *sink_routine;
    graph graph;
    run_plan plan;
    run *run;
    uint64_t id, salt, length, item_bytes;
    bool pushes, ranged, source_fails, breaks_setup;
    uint64_t crash_odds, hang_odds, fail_odds;

    expectation *expected;
    size_t expected_count, next_result, next_failure;
    uint64_t fed, drawn, taken, consumed, stall_odds;
    bool feeding, consuming, cancelled;

    unsigned nodes, most_nodes;
    bool troubled;   /* something has failed or died */
    unsigned kills;  /* from outside, that could be put down to an item */
    bool may_perish; /* a node died that cannot be replaced */
    bool bereaved;   /* any node was killed from outside */
    client *next;
};

void client_start(uint64_t budget);
/* Schedules whatever it can do now. */
void client_look(client *self);
void client_free(client *self);
client *client_of(uint64_t run_id);
/* Checks the bounds, now that this many items of the source exist. */
void client_drew(client *self, uint64_t drawn);

/* hub.c: the pool, the scheduler's commands, and deaths */

/* What is known of a job. */
typedef struct ticket {
    struct debt *debt; /* the loan that it is part of */
    unsigned hops, users;
    bool answered, dropped, retired;
} ticket;

typedef struct debt {
    ticket *lender;
    unsigned users;
} debt;

struct worker {
    uint64_t number;
    client *client; /* NULL while it is in the pool */
    const stage *role;
    bool dead, buried, ending;
    uint64_t mail_lane, poke_lane, reply_lane, forward_lane;
    uint64_t silent_from; /* what it sent that is due after this was lost with it */

    phase phase;
    bool asleep;
    message **inbox;
    size_t inbox_count;
    errand *top;
    uint64_t last_loan, jobs_run;
    uint64_t trace_job, trace_index, trace_key;
    uint64_t source_position, sink_sum;
    bool sink_failed;
};

extern const scheduler_io hub_io;
ticket *ticket_of(uint64_t job);
worker *worker_of(uint64_t number);
void hub_report(worker *from, const message *event);
void hub_forward(worker *from, const message *job);
/* Takes `cause`. */
void worker_die(worker *self, uint64_t flags, p3l_error *cause);
void random_fault(void *unused, message *none);
void hub_check_end(void);

/* worker.c: a node's inbox and its watcher */

void worker_on_mail(void *subject, message *letter);
void worker_on_poke(void *subject, message *order);
void worker_sleep(worker *self, uint64_t time);
void worker_clear(worker *self);

/* errand.c: a job that has begun */

typedef struct level level;

struct errand {
    worker *worker;
    client *client;
    errand *outer;
    message *job;
    ticket *ticket;
    level *top, *bottom;
    uint64_t awaited; /* the loan, or 0 */
    uint64_t started, idle, waiting_since, call_ends;
    uint64_t state, turn, published;
    p3l_error *error;
    bool in_call, fatal, stopped, dropped, eager, narrow;
};

typedef struct lent {
    struct lent *next;
    uint64_t id, from, count;
    debt *debt;
    bool awaited, reclaimed;
} lent;

/* The interpreter's frame. */
struct level {
    level *outer;
    move move;
    batch in, out;
    uint64_t key;
    uint64_t next, strip_end, limit;
    bool divisible, active;
    evaluation item;
    forest *forest;
    lent *loans;
};

/* Takes the job. */
void errand_begin(worker *owner, message *job);
/* Goes on until it sleeps, waits for a loan, or has ended. */
void errand_advance(errand *self);
void errand_free(errand *self);
void errand_fail(errand *self, p3l_error *error);
p3l_error *error_of_call(const char *kind, uint64_t key);

/* replies.c: what an errand tells the scheduler */

message errand_message(const errand *self, message_kind kind);
void errand_reply(errand *self);
void errand_recall(errand *self, bool wanted);
void errand_lend(errand *self, level *lender, uint64_t from, uint64_t flags);
void errand_reclaim(errand *self, level *lender);
void errand_wait(errand *self);
void errand_join(errand *self, const message *join);

#endif
