/* Messages between the driver and the other hosts. */
#include "runtime/cluster_state.h"

/* A job with a hop on another host, until it is retired. */
typedef struct spread_job {
    uint64_t id;
    unsigned *hosts;
    size_t host_count;
    UT_hash_handle hh;
} spread_job;

static spread_job *find_job(const cluster *self, uint64_t id)
{
    spread_job *found;
    HASH_FIND(hh, self->jobs, &id, sizeof id, found);
    return found;
}

static void add_host(cluster *self, uint64_t id, unsigned host)
{
    spread_job *job = find_job(self, id);
    if (!job) {
        job = NEW(spread_job);
        job->id = id;
        HASH_ADD(hh, self->jobs, id, sizeof id, job);
    }
    for (size_t i = 0; i < job->host_count; i++)
        if (job->hosts[i] == host)
            return;
    *APPEND(job->hosts, job->host_count) = host;
}

static void free_job(cluster *self, spread_job *job)
{
    HASH_DEL(self->jobs, job);
    free(job->hosts);
    free(job);
}

static void send_to(cluster *self, unsigned host, const message *letter)
{
    remote *agent = cluster_remote(self, host);
    if (agent) {
        agent->may_have_printed = true;
        link_send(agent->link, letter);
    }
}

static void retire(cluster *self, const message *command)
{
    spread_job *job = find_job(self, command->job);
    for (size_t i = 0; job && i < job->host_count; i++)
        send_to(self, job->hosts[i], command);
    if (job)
        free_job(self, job);
}

bool cluster_send(cluster *self, const message *command)
{
    if (command->kind == M_RETIRE) {
        retire(self, command);
        return true;
    }
    for (size_t i = 0; command->kind == M_JOB && i < command->hop_count; i++)
        if (NODE_HOST(command->hops[i].node) != 0)
            add_host(self, command->job, NODE_HOST(command->hops[i].node));
    unsigned host = host_of_receiver(command);
    send_to(self, host, command);
    return host == 0;
}

/* A job that has been retired would be held for ever. */
void cluster_forward(cluster *self, const message *letter)
{
    if (letter->kind == M_JOB && !find_job(self, letter->job))
        return;
    if (host_of_receiver(letter) == 0)
        hub_send(self->engine->hub, letter);
    else
        send_to(self, host_of_receiver(letter), letter);
}

void routing_receive(cluster *self, const remote *from, const message *letter)
{
    if (letter->kind == M_JOB || letter->kind == M_PEER)
        cluster_forward(self, letter);
    else if (NODE_HOST(letter->node) == from->number)
        engine_deliver(self->engine, letter);
}

void routing_close(cluster *self)
{
    while (self->jobs)
        free_job(self, self->jobs);
}
