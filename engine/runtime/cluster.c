/* Agents as they greet the driver, ask for residents, and are lost. */
#include "runtime/cluster_state.h"

#include "base/files.h"
#include "base/staged_file.h"
#include "nodes/protocol.h"

#include <errno.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

static cluster *cluster_of(const host_link *link)
{
    return CONTAINER_OF(link->links, cluster, links);
}

static void tell_all(cluster *self, note_kind kind, uint64_t number)
{
    for (size_t i = 0; i < self->remote_count; i++)
        if (cluster_remote(self, i))
            link_tell(self->remotes[i]->link, kind, number);
}

void remote_lose(cluster *self, remote *agent, const char *reason)
{
    if (!agent->link)
        return;
    link_close(agent->link);
    agent->link = NULL;
    pthread_cond_broadcast(&self->printer.changed);
    if (agent->seat)
        seat_give_up(agent->seat, reason);
    if (!agent->ready)
        return;
    tell_all(self, NOTE_HOST_LOST, agent->number);
    p3l_error *cause = error_new("crash", "lost host %s: %s", remote_name(self, agent), reason);
    error_set_text(&cause->host, remote_name(self, agent));
    char *line = must_format("p3l: %s\n", cause->message);
    printer_add(self, NULL, STDERR_FILENO, line, strlen(line));
    free(line);
    pool_lose_host(&self->engine->pool, agent->number, cause);
}

static void on_failed(host_link *link, const char *reason)
{
    if (link->user)
        remote_lose(cluster_of(link), link->user, reason);
}

static void refuse(host_link *link, const char *reason)
{
    writer note = {0};
    put_number(&note, NOTE_REFUSAL);
    put_text(&note, reason);
    link_note(link, &note, NULL);
    link_close(link);
}

static void refuse_build(host_link *link, seat *place, const char *name, const char *identity)
{
    cluster *self = cluster_of(link);
    char *reason =
        must_format("it has p3l %.200s, but the driver has p3l %s", identity, self->identity);
    char *line = must_format("p3l: refused host %.200s: %s\n", name, reason);
    refuse(link, reason);
    if (place)
        seat_give_up(place, reason);
    else
        printer_add(self, NULL, STDERR_FILENO, line, strlen(line));
    free(line);
    free(reason);
}

/* An agent with a provider can serve a driver that has none. */
static bool can_serve(const char *identity, const char *driver)
{
    size_t len = strlen(driver);
    return strncmp(identity, driver, len) == 0 &&
           (!identity[len] || (identity[len] == ',' && !strchr(driver, ',')));
}

static void admit(cluster *self, host_link *link, seat *place, const char *name, uint64_t slots)
{
    const p3l_config *config = &self->engine->config;
    const cluster_plan *plan = self->plan;
    remote *agent = link->user = *APPEND(self->remotes, self->remote_count) = NEW(remote);
    *agent = (remote){pool_add_host(&self->engine->pool, name), link, place,
                      place && place->listed->slots ? place->listed->slots
                                                    : min_u64(max_u64(slots, 1), P3L_MAX_NODES)};
    if (place)
        place->taken_by = agent;
    welcome terms = {agent->number,      config->stack_bytes, config->bind,
                     plan->host_timeout, plan->ports.low,     plan->ports.high};
    writer note = {0};
    put_number(&note, NOTE_WELCOME);
    put_numbers(&note, &terms, sizeof terms);
    link_note(link, &note, NULL);
}

static void on_greeting(cluster *self, host_link *link, reader *note)
{
    const char *identity = get_text(note), *name = get_text(note);
    uint64_t serial = get_number(note);
    seat *place = seat_find(self, serial);
    if (!identity || !name)
        link_close(link);
    else if (!can_serve(identity, self->identity))
        refuse_build(link, place, name, identity);
    else if (serial && !place)
        refuse(link, "it came too late");
    else
        admit(self, link, place, name, get_number(note));
}

static void introduce(const remote *known, const remote *to)
{
    writer note = note_of(NOTE_HOST, known->number);
    put_text(&note, known->address);
    put_number(&note, known->port);
    link_note(to->link, &note, NULL);
}

static void on_ready(cluster *self, remote *agent, reader *note)
{
    if (agent->ready)
        return;
    agent->address = must_strdup(get_text(note));
    agent->port = (unsigned)get_number(note);
    for (size_t i = 0; i < self->remote_count; i++) {
        const remote *other = cluster_remote(self, i);
        if (other && other->ready) {
            introduce(other, agent);
            introduce(agent, other);
        }
    }
    agent->ready = true;
    if (agent->seat)
        seat_fill(agent->seat);
    pool_open_host(&self->engine->pool, agent->number, agent->slots);
}

static void on_unreachable(cluster *self, const remote *from, reader *note)
{
    remote *agent = cluster_remote(self, get_number(note));
    const char *cause = get_text(note);
    if (!agent || !cause)
        return;
    char *reason = must_format("%.200s, as seen from %s", cause, remote_name(self, from));
    remote_lose(self, agent, reason);
    free(reason);
}

static void on_want(cluster *self, const remote *agent, reader *note)
{
    uint64_t id = get_number(note);
    bool has_looked = get_number(note);
    const unsigned char *plugin_hash = NULL;
    batch content = residents_content(&self->engine->residents, id, &plugin_hash);
    bool offers = plugin_hash && !has_looked;
    writer answer = note_of(!content.type ? NOTE_GONE : offers ? NOTE_OFFER : NOTE_RESIDENT, id);
    if (offers)
        put_bytes(&answer, plugin_hash, HASH_SIZE);
    link_note(agent->link, &answer, content.type && !offers ? &content : NULL);
    batch_release(&content);
}

static void on_output(cluster *self, remote *agent, reader *note)
{
    int stream = get_number(note) == STDOUT_FILENO ? STDOUT_FILENO : STDERR_FILENO;
    size_t len;
    const char *lines = get_bytes(note, &len);
    if (len > 0)
        printer_add(self, agent, stream, lines, len);
}

static void on_note(host_link *link, reader *note, const batch *enclosure)
{
    (void)enclosure;
    cluster *self = cluster_of(link);
    remote *agent = link->user;
    uint64_t kind = get_number(note);
    if (!agent && kind == NOTE_GREETING) {
        on_greeting(self, link, note);
    } else if (!agent) {
        link_close(link);
    } else if (kind == NOTE_READY) {
        on_ready(self, agent, note);
    } else if (kind == NOTE_UNREACHABLE) {
        on_unreachable(self, agent, note);
    } else if (kind == NOTE_WANT) {
        on_want(self, agent, note);
    } else if (kind == NOTE_OUTPUT) {
        on_output(self, agent, note);
    } else if (kind == NOTE_FLUSHED) {
        agent->flushes_done = get_number(note);
        pthread_cond_broadcast(&self->printer.changed);
    } else {
        note->failed = true;
    }
}

static void on_message(host_link *link, const message *letter)
{
    const remote *agent = link->user;
    if (!agent)
        link_close(link);
    else if (agent->ready)
        routing_receive(cluster_of(link), agent, letter);
}

/* It would be replaced, and then removed. */
static bool holds_something_else(const char *path)
{
    size_t len;
    char *found = file_read(path, LONGEST_TICKET, &len);
    if (!found)
        return errno == EFBIG;
    ticket old;
    bool is_other = !ticket_parse(&old, found, NULL) && len > 0;
    ticket_free(&old);
    free(found);
    return is_other;
}

static bool write_ticket(const cluster *self, p3l_error **error)
{
    const char *path = self->plan->ticket_path;
    if (holds_something_else(path))
        return fail(error, "launch", "will not write the ticket over %s, which is not one", path);
    staged_file file;
    bool opened = staged_file_open(&file, path, S_IRUSR | S_IWUSR);
    bool written = opened &&
                   file_write_all(file.fd, self->ticket_line, strlen(self->ticket_line)) &&
                   staged_file_commit(&file);
    if (opened)
        staged_file_close(&file);
    return written ||
           fail(error, "launch", "cannot write the ticket %s: %s", path, file_failure(errno));
}

/* Unless another driver has put its own there since. */
static void remove_ticket(const cluster *self)
{
    size_t len;
    char *found = file_read(self->plan->ticket_path, LONGEST_TICKET, &len);
    if (found && strcmp(found, self->ticket_line) == 0)
        unlink(self->plan->ticket_path);
    free(found);
}

static bool start_listening(cluster *self, p3l_error **error)
{
    const cluster_plan *plan = self->plan;
    ticket issued;
    key_pair own;
    if (!ticket_issue(&issued, &own, error))
        return false;
    issued.port = network_listen(&self->links.network, plan->address, plan->ports, &own,
                                 issued.member.public_key, error);
    if (strcmp(plan->address, ADDRESS_ANY) == 0)
        addresses_of_machine(&issued.addresses);
    else
        words_add(&issued.addresses, plan->address);
    if (issued.port)
        self->ticket_line = ticket_spell(&issued);
    sodium_memzero(&own, sizeof own);
    ticket_free(&issued);
    return self->ticket_line && (!plan->ticket_path || write_ticket(self, error));
}

cluster *cluster_new(p3l_engine *engine, p3l_error **error)
{
    static const link_events events = {NULL, on_note, on_message, on_failed};
    cluster *self = NEW(cluster);
    *self = (cluster){engine, &engine->plan};
    if (!links_open(&self->links, &engine->poller, engine->arena, &engine->residents.store, &events,
                    engine->plan.host_timeout, error)) {
        free(self);
        return NULL;
    }
    if (!start_listening(self, error) || !printer_start(self, error)) {
        links_close(&self->links);
        free(self->ticket_line);
        free(self);
        return NULL;
    }
    self->identity = node_identity(engine->config.provider);
    *APPEND(self->remotes, self->remote_count) = NULL;
    seats_open(self);
    return self;
}

void cluster_free(cluster *self)
{
    if (!self)
        return;
    if (self->plan->ticket_path)
        remove_ticket(self);
    printer_stop(self);
    tell_all(self, NOTE_FAREWELL, 0);
    links_close(&self->links);
    seats_close(self);
    routing_close(self);
    for (size_t i = 1; i < self->remote_count; i++) {
        free(self->remotes[i]->address);
        free(self->remotes[i]);
    }
    free(self->remotes);
    free(self->identity);
    free(self->ticket_line);
    free(self);
}

void cluster_forget(cluster *self, uint64_t id)
{
    tell_all(self, NOTE_FORGET, id);
    poller_wake_by(&self->engine->poller, now_ns() + MILLISECOND);
}

void cluster_turn(cluster *self, uint64_t now)
{
    links_turn(&self->links, now);
    seats_turn(self, now);
}

uint64_t cluster_flush(cluster *self)
{
    return min_u64(links_flush(&self->links), self->awaited ? self->join_deadline : NEVER);
}
