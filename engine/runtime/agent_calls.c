/*
 * An agent calls all of the driver's addresses at once. So that hosts agree on a network, it takes
 * the one that ssh came from, or else the first in the ticket, unless that is slow to answer.
 */
#include "runtime/agent.h"

#include "nodes/protocol.h"

#define HEAD_START (300 * MILLISECOND)

typedef struct call {
    const char *address;
    host_link *link; /* NULL once it has failed */
    char *failure;
} call;

static bool is_ssh_client(const char *address)
{
    const char *login = getenv("SSH_CONNECTION");
    size_t len = strlen(address);
    return login && strncmp(login, address, len) == 0 && login[len] == ' ';
}

bool calls_start(agent *self, p3l_error **error)
{
    const ticket *held = &self->options->ticket;
    for (int preferred = 1; preferred >= 0; preferred--)
        for (size_t i = 0; i < held->addresses.count; i++) {
            const char *address = held->addresses.items[i];
            if (is_ssh_client(address) != preferred)
                continue;
            host_link *link = link_dial(&self->links, address, held->port, &held->member,
                                        held->driver_key, error);
            if (!link)
                return false;
            *APPEND(self->calls, self->call_count) = (call){address, link};
        }
    return true;
}

void calls_on_failed(agent *self, const host_link *link, const char *reason)
{
    for (call *each = self->calls; each < self->calls + self->call_count; each++)
        if (each->link == link)
            *each = (call){each->address, NULL, must_strdup(reason)};
}

static void greet(agent *self, const call *chosen)
{
    self->driver = chosen->link;
    self->driver_address = chosen->address;
    for (call *each = self->calls; each < self->calls + self->call_count; each++) {
        if (each->link && each != chosen)
            link_close(each->link);
        each->link = NULL;
    }
    char *identity = node_identity(self->provider);
    writer note = {0};
    put_number(&note, NOTE_GREETING);
    put_text(&note, identity);
    put_text(&note, self->options->name);
    put_number(&note, self->options->launched);
    put_number(&note, self->options->slots);
    link_note(self->driver, &note, NULL);
    free(identity);
}

static void give_up(agent *self)
{
    char *attempts;
    size_t len;
    FILE *out = must_open_text(&attempts, &len);
    for (const call *each = self->calls; each < self->calls + self->call_count; each++)
        fprintf(out, "\n  at %s port %u: %s", each->address, self->options->ticket.port,
                each->failure);
    fclose(out);
    agent_stop(self,
               error_new("launch", "cannot reach the driver (see its --interface and --ports)%s",
                         attempts));
    free(attempts);
}

uint64_t calls_turn(agent *self, uint64_t now)
{
    bool better_may_come = false;
    for (const call *each = self->calls; each < self->calls + self->call_count; each++) {
        if (!each->link || !each->link->connection->open) {
            better_may_come |= each->link != NULL;
            continue;
        }
        self->first_answer = self->first_answer ? self->first_answer : now;
        if (better_may_come && now < self->first_answer + HEAD_START)
            return self->first_answer + HEAD_START;
        greet(self, each);
        return NEVER;
    }
    if (!better_may_come)
        give_up(self);
    return NEVER;
}

void calls_close(agent *self)
{
    for (size_t i = 0; i < self->call_count; i++)
        free(self->calls[i].failure);
    free(self->calls);
}
