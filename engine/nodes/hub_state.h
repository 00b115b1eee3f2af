/* What the hub's files share. */
#ifndef P3L_NODES_HUB_STATE_H
#define P3L_NODES_HUB_STATE_H

#include "base/process.h"
#include "channels/exchange.h"
#include "nodes/hub.h"
#include "nodes/protocol.h"
#include "transport/post.h"

#include <utlist.h>

typedef struct inline_node inline_node;

/* A node, from M_START until its death has been delivered. */
typedef struct member {
    watch exit;
    hub *hub;
    uint64_t number;
    uint64_t post_name;  /* the same for all numbers of a thread */
    inline_node *thread; /* that it is a name of, until that is given up */
    address address;
    int lifeline, far_lifeline;
    block *slot;
    process process;
    bool queued, spawned, ending;
    bool takes_input; /* from other nodes */

    uint64_t death_flags;
    p3l_error *cause; /* of a death that the hub brought about, or foresaw */

    trace timed_out;
    uint64_t last_calls, in_call, stopped, starting; /* the last three are durations */
    struct member *next_unspawned;
    UT_hash_handle hh;
} member;

/* The blocks that a job may be reading or writing. */
typedef struct held_job {
    uint64_t id, timeout;
    holding *blocks;
    struct joined {
        uint64_t node;
        holding *blocks;
    } * joins; /* results of loans, until the node that copies them moves on */
    size_t join_count;
    UT_hash_handle hh;
} held_job;

struct hub {
    hub_config config;
    void *context;
    post post;
    relay *relay;
    exchange *exchange;
    char *identity;
    member *members, *unspawned;
    size_t unspawned_count;
    watch spawn;
    int spawn_signal; /* an eventfd that counts `unspawned` */
    unsigned next_cpu;
    held_job *jobs;
    unsigned ending; /* nodes whose M_ENDED is due */
    uint64_t last_tick, next_tick;
    inline_node *thread; /* that the skeletons of sequential mode share */
    inline_node *abandoned;
};

/* members.c */

void members_open(hub *self);
void member_start(hub *self, const message *start);
member *member_find(const hub *self, uint64_t number);
/* Its death will be reported with these flags and, unless that is NULL, this cause, which it takes.
 * member_kill also gives up the thread that the member is a name of. */
void member_condemn(member *self, uint64_t flags, p3l_error *cause);
void member_kill(member *self, uint64_t flags, p3l_error *cause);
void members_close(hub *self);

static inline node_slot *slot_at(const hub *self, const block *slot)
{
    return (node_slot *)(self->config.arena->writable + slot->offset);
}

/* A zeroed slot and a lifeline. */
bool member_equip(hub *self, block **slot, int lifeline[2], p3l_error **error);

/* patrol.c */

/* There is work under way, whose kernels have this timeout, or none. */
void hub_watch(hub *self, uint64_t timeout);

/* inline_node.c: the threads of sequential mode */

/* Makes the member a name of the shared thread or of its own, which it starts if need be. */
bool inline_node_attach(member *alias, p3l_error **error);
/* A thread cannot be killed, but it can be left to itself, and another started. */
void inline_node_abandon(hub *self, inline_node *left);
/* Frees the abandoned threads that end within that time. Returns whether that is all. */
bool inline_nodes_reap(hub *self, uint64_t patience);

#endif
