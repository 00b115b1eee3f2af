/*
 * A node: a worker that keeps nothing that matters. It is a process, or for sequential mode a
 * thread of the driver. One thread runs the jobs; a second, the watcher, answers pokes.
 *
 * `lock` guards the socket, the inbox, the stack of activations and their shared memory. The
 * kernels' thread takes it through node_lock, which tells the watcher that frames may be cut.
 */
#ifndef P3L_NODES_NODE_H
#define P3L_NODES_NODE_H

#include "channels/note.h"
#include "interpreter/assignment.h"
#include "nodes/protocol.h"
#include "nodes/seat.h"
#include "transport/post.h"

#include <pthread.h>
#include <utlist.h>

typedef struct node node;

typedef struct letter {
    message message;
    struct letter *prev, *next;
} letter;

/* A virtual machine of the provider, for runs that see the same files. */
typedef struct guest {
    void *machine;
    uint64_t epoch;
    unsigned users;
    struct guest *next;
} guest;

/* What a higher layer keeps for the length of a session. */
typedef struct visitor {
    void (*dismiss)(struct visitor *self);
} visitor;

/* One image of one run. */
typedef struct session {
    uint64_t run, image;
    program program;
    guest *guest;
    holding *shares;
    region memory;
    bool sink_failed;
    visitor *visitor; /* or NULL */
    struct session *next;
} session;

enum { SPACE_CLASSES = 64 };

/* A job that has begun. It has others above it only while it waits for a loan. */
typedef struct activation {
    machine machine;
    supply supply;
    node *node;
    struct activation *outer;
    message *job;
    session *session;
    uint64_t self; /* the number under which the node got the job */

    holding *visible; /* all blocks that its pointers may lead to */
    holding *lasting; /* those that it does not write */
    block *carving;   /* the block that new space is cut from */
    uint64_t carved, used;
    chunk *unused[SPACE_CLASSES];

    uint64_t published; /* results that the watcher has sent ahead */
    uint64_t nested_cpu;
} activation;

typedef struct number_set {
    uint64_t number, address;
    UT_hash_handle hh;
} number_set;

typedef struct node_config {
    uint64_t number; /* a thread goes by several, and has none here */
    arena *arena;
    node_slot *slot;
    const p3l_provider *provider;
    size_t stack_bytes;
    int lifeline;
    bool in_process;
    char *title; /* TITLE_SIZE bytes, or NULL */
} node_config;

struct node {
    host host;
    shares shares;
    node_config config;
    pthread_mutex_t lock;
    pthread_t kernels, watcher;
    pid_t kernels_id;
    post post;
    int wake; /* an eventfd: another thread has news for the kernels' */
    bool greeted;
    atomic_bool orphaned;

    seat seat;
    letter *inbox;
    letter *answer;
    kept_note *notes; /* for the ports of its sessions */
    number_set *dropped, *peers;
    activation *top;
    uint64_t last_loan;

    loader *loader;
    session *sessions;
    guest *guests;
    unsigned char verified[8][HASH_SIZE];
    unsigned next_verified;
    chunk *spare_chunks;
};

/* node.c */

/* Takes the post and the lifeline. */
node *node_new(const node_config *config, post listening, p3l_error **error);
/* Starts the kernels' thread. */
bool node_start(node *self, p3l_error **error);
/* Is the watcher until the hub is gone. A process ends then; a thread returns once its kernel has.
 */
void node_serve(node *self);
void node_free(node *self);
/* The hub is gone. */
void node_orphan(node *self);

/* For the kernels' thread. node_lock returns what node_unlock needs. */
int node_lock(node *self);
void node_unlock(node *self, int stance);

/* All of these need the lock. */
void node_send(node *self, const message *letter);
void node_forward(node *self, const message *job);
/* Moves what has arrived to the inbox. */
void node_collect(node *self);
/* Sleeps, without the lock, until something may have arrived. False if the hub is gone. */
bool node_sleep(node *self);
bool node_sleep_until(node *self, uint64_t deadline);
/* As node_collect, but not before the hub has spoken: until then it cannot be sent anything. */
void node_await_hub(node *self);
/* Sends a question and waits for its M_ANSWER. The batch is none if the answer is no. */
batch node_ask(node *self, const message *question);
void node_return_job(node *self, letter *unwanted);
void letter_free(letter *self);
void number_set_add(number_set **set, uint64_t number, uint64_t address);

/* watcher.c */

void watcher_run(node *self);

/* session.c */

session *session_for(node *self, const message *job, p3l_error **error);
/* Closes those of a run, or with 0 all of them. */
void sessions_end(node *self, uint64_t run);

/* activation.c */

/* Runs a job and answers it. Called with the lock, which it releases meanwhile. */
void activation_run(node *owner, letter *job);
/* Tells the hub that this is the job under way. */
void activation_show(activation *self);
/* A message about the job, with its header filled in. */
message activation_message(const activation *self, message_kind kind);

static inline activation *activation_of(machine *running)
{
    return CONTAINER_OF(running, activation, machine);
}

/* space.c: an activation's shared memory */

void space_open(activation *self, const batch *grant);
void space_close(activation *self);
/* These two need the lock. *used, if set, is the space that the batch took, to give back. */
bool space_pack(activation *self, const parcel *what, batch *out, chunk **used, p3l_error **error);
void space_give(activation *self, chunk *used);

/* lending.c */

/* Needs the lock. Gives away the frame's items from `from` on. `cost` is the picoseconds that one
 * takes, or 0 if that is not known. */
bool lend_items(activation *self, frame *lender, size_t from, uint64_t flags, uint64_t cost,
                p3l_error **error);
void host_init(node *self);

#endif
