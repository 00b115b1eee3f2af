/*
 * An agent dials another when it first has something for it. If that fails, nothing has been lost,
 * and all goes through the driver from then on. If the link breaks later, something may have been,
 * so the driver is told to give that host up.
 */
#include "runtime/agent.h"

#define DIAL_PATIENCE (2 * SECOND)
/* A job that comes later than this after it was dropped keeps its memory until the agent ends. */
#define DROPS_REMEMBERED (600 * SECOND)

typedef enum peer_state {
    PEER_UNKNOWN, /* the driver has yet to introduce it */
    PEER_KNOWN,
    PEER_DIALLED,
    PEER_DIRECT,
    PEER_RELAYED,
    PEER_LOST
} peer_state;

typedef struct peer {
    uint64_t host;
    peer_state state;
    char *address;
    unsigned port;
    host_link *link;
    postponed *waiting;
    UT_hash_handle hh;
} peer;

typedef struct dropped_job {
    uint64_t id, at;
    UT_hash_handle hh;
} dropped_job;

static void postpone(agent *self, postponed **list, const message *letter)
{
    local_codec offsets = local_codec_for(self->arena);
    writer bytes = {0};
    message_encode(letter, &offsets.codec, &bytes);
    postponed *copy = NEW(postponed);
    if (message_decode(&copy->message, &offsets.codec, bytes.data, bytes.len))
        DL_APPEND(*list, copy);
    else
        free(copy);
    free(bytes.data);
}

/* Empties the list. `retry`, which may be NULL, may postpone a message again. */
static void take_up(agent *self, postponed **list, void (*retry)(agent *, const message *))
{
    postponed *all = *list, *each, *next;
    *list = NULL;
    DL_FOREACH_SAFE (all, each, next) {
        if (retry)
            retry(self, &each->message);
        message_free(&each->message);
        free(each);
    }
}

static peer *peer_for(agent *self, uint64_t host)
{
    peer *found;
    HASH_FIND(hh, self->peers, &host, sizeof host, found);
    if (!found) {
        found = NEW(peer);
        *found = (peer){host, host == 0 ? PEER_RELAYED : PEER_UNKNOWN};
        HASH_ADD(hh, self->peers, host, sizeof host, found);
    }
    return found;
}

static void become(agent *self, peer *other, peer_state state)
{
    other->state = state;
    if (other->link && state != PEER_DIRECT) {
        link_close(other->link);
        other->link = NULL;
    }
    take_up(self, &other->waiting, peers_send);
}

static void dial(agent *self, peer *other)
{
    const key_pair *member = &self->options->ticket.member;
    other->link =
        link_dial(&self->links, other->address, other->port, member, member->public_key, NULL);
    other->state = other->link ? PEER_DIALLED : PEER_RELAYED;
    if (other->link) {
        other->link->user = other;
        other->link->connection->patience = min_u64(DIAL_PATIENCE, self->terms.timeout);
    }
}

void peers_send(agent *self, const message *letter)
{
    unsigned host = host_of_receiver(letter);
    if (host == self->terms.host || !self->driver)
        return; /* its node has died */
    peer *other = peer_for(self, host);
    if (other->state == PEER_KNOWN)
        dial(self, other);
    if (other->state == PEER_DIRECT)
        link_send(other->link, letter);
    else if (other->state == PEER_RELAYED)
        link_send(self->driver, letter);
    else if (other->state != PEER_LOST)
        postpone(self, &other->waiting, letter);
}

void peers_on_opened(agent *self, host_link *link)
{
    link->connection->patience = self->terms.timeout;
    become(self, link->user, PEER_DIRECT);
}

void peers_on_failed(agent *self, host_link *link, const char *reason)
{
    peer *other = link->user;
    if (other->state == PEER_DIALLED) {
        become(self, other, PEER_RELAYED);
        return;
    }
    writer note = note_of(NOTE_UNREACHABLE, other->host);
    put_text(&note, reason);
    link_note(self->driver, &note, NULL);
    become(self, other, PEER_LOST);
}

void peers_note(agent *self, note_kind kind, reader *note)
{
    peer *other = peer_for(self, get_number(note));
    if (kind == NOTE_HOST_LOST) {
        become(self, other, PEER_LOST);
    } else if (other->state == PEER_UNKNOWN) {
        const char *address = get_text(note);
        other->port = (unsigned)get_number(note);
        other->address = must_strdup(address);
        become(self, other, address && address_is_numeric(address) ? PEER_KNOWN : PEER_RELAYED);
    }
}

/* What comes from another agent can overtake the driver's commands, or fall behind them. */

static bool was_dropped(const agent *self, uint64_t id)
{
    dropped_job *found;
    HASH_FIND(hh, self->dropped, &id, sizeof id, found);
    return found;
}

static void forget_drop(agent *self)
{
    dropped_job *oldest = self->dropped;
    HASH_DEL(self->dropped, oldest);
    free(oldest);
}

static void remember_drop(agent *self, uint64_t id)
{
    uint64_t now = now_ns();
    while (self->dropped && self->dropped->at + DROPS_REMEMBERED < now)
        forget_drop(self);
    if (was_dropped(self, id))
        return;
    dropped_job *added = NEW(dropped_job);
    *added = (dropped_job){id, now};
    HASH_ADD(hh, self->dropped, id, sizeof id, added);
}

static bool is_early(const agent *self, const message *job)
{
    bool early = false;
    for (const hop *next = job->hops + job->hop; next < job->hops + job->hop_count; next++)
        early |= NODE_HOST(next->node) == self->terms.host &&
                 NODE_SERIAL(next->node) > self->last_started;
    return early;
}

/* A job that is retired on its way has been dropped at each of its living nodes first. */
void peers_receive(agent *self, const message *letter)
{
    bool is_job = letter->kind == M_JOB && letter->hop > 0;
    if ((!is_job && letter->kind != M_PEER) || host_of_receiver(letter) != self->terms.host)
        return;
    uint64_t sender = is_job ? letter->hops[letter->hop - 1].node : letter->node;
    if (peer_for(self, NODE_HOST(sender))->state == PEER_LOST ||
        (is_job && was_dropped(self, letter->job)))
        return;
    if (is_job && is_early(self, letter))
        postpone(self, &self->early, letter);
    else
        hub_send(self->hub, letter);
}

void peers_watch(agent *self, const message *command)
{
    if (command->kind == M_DROP)
        remember_drop(self, command->job);
    if (command->kind == M_START) {
        self->last_started = NODE_SERIAL(command->node);
        take_up(self, &self->early, peers_receive);
    }
}

void peers_close(agent *self)
{
    take_up(self, &self->early, NULL);
    while (self->dropped)
        forget_drop(self);
    while (self->peers) {
        peer *other = self->peers;
        HASH_DEL(self->peers, other);
        take_up(self, &other->waiting, NULL);
        free(other->address);
        free(other);
    }
}
