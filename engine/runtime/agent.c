/* An agent's life, and its link to the driver. */
#include "runtime/agent.h"

#include "base/process.h"

#include <errno.h>
#include <unistd.h>

static agent *agent_of(const host_link *link)
{
    return CONTAINER_OF(link->links, agent, links);
}

void agent_stop(agent *self, p3l_error *failure)
{
    if (self->stopping)
        p3l_error_free(failure);
    else
        self->failure = failure;
    self->stopping = true;
    pthread_cond_broadcast(&self->changed);
}

/* From the hub */

static bool answer_for_share(agent *self, const message *question)
{
    const batch *share = agent_resident(self, question->key);
    if (share)
        hub_send(self->hub, &(message){M_ANSWER, .node = question->node, .job = question->job,
                                       .batches = (batch *)share, .batch_count = 1});
    return share;
}

static void deliver(void *user, const message *event)
{
    agent *self = user;
    if (event->error && !event->error->host)
        error_set_text(&event->error->host, self->options->name);
    if (event->kind == M_JOB || event->kind == M_PEER)
        peers_send(self, event);
    else if (self->driver && !(event->kind == M_FIND_SHARE && answer_for_share(self, event)))
        link_send(self->driver, event);
}

static void send_output(agent *self, int stream, const char *lines, size_t len)
{
    writer note = note_of(NOTE_OUTPUT, (uint64_t)stream);
    put_bytes(&note, lines, len);
    self->unprinted += len;
    link_note(self->driver, &note, NULL);
}

/* On the relay's thread. */
static void on_output(void *user, int stream, const char *lines, size_t len)
{
    agent *self = user;
    pthread_mutex_lock(&self->lock);
    while (self->unprinted > OUTPUT_WINDOW && !self->stopping)
        pthread_cond_wait(&self->changed, &self->lock);
    if (!self->stopping)
        send_output(self, stream, lines, len);
    poller_wake_by(&self->poller, 0);
    pthread_mutex_unlock(&self->lock);
}

/* From the links */

/* With no port to be had, other agents reach this one through the driver. */
static void report_ready(agent *self)
{
    const key_pair *member = &self->options->ticket.member;
    port_range ports = {(unsigned)self->terms.lowest_port, (unsigned)self->terms.highest_port};
    char *address = address_towards(self->driver_address);
    unsigned port = address ? network_listen(&self->links.network, address, ports, member,
                                             member->public_key, NULL)
                            : 0;
    writer note = {0};
    put_number(&note, NOTE_READY);
    put_text(&note, port ? address : NULL);
    put_number(&note, port);
    link_note(self->driver, &note, NULL);
    free(address);
}

static void on_welcome(agent *self, reader *note)
{
    get_numbers(note, &self->terms, sizeof self->terms);
    self->links.network.patience = self->driver->connection->patience = self->terms.timeout;
    hub_config config = {.poller = &self->poller,
                         .arena = self->arena,
                         .node_program = self->program,
                         .provider = self->provider,
                         .stack_bytes = self->terms.stack_bytes,
                         .bind = self->terms.bind,
                         .output = {on_output, self},
                         .deliver = deliver,
                         .user = self};
    p3l_error *error = NULL;
    if ((self->hub = hub_new(&config, &error)))
        report_ready(self);
    else
        agent_stop(self, error);
}

static void on_opened(host_link *link)
{
    if (link->user)
        peers_on_opened(agent_of(link), link);
}

static void on_failed(host_link *link, const char *reason)
{
    agent *self = agent_of(link);
    if (link == self->driver) {
        self->driver = NULL;
        agent_stop(self, error_new("launch", "lost the driver: %s", reason));
    } else if (!link->user) {
        calls_on_failed(self, link, reason);
    } else if (!self->stopping) {
        peers_on_failed(self, link, reason);
    }
}

static void on_note(host_link *link, reader *note, const batch *enclosure)
{
    agent *self = agent_of(link);
    uint64_t kind = get_number(note);
    if (link != self->driver || self->stopping)
        return;
    if (kind == NOTE_REFUSAL) {
        const char *reason = get_text(note);
        agent_stop(self, error_new("launch", "the driver refused host %s: %s", self->options->name,
                                   reason ? reason : ""));
    } else if (kind == NOTE_WELCOME && !self->hub) {
        on_welcome(self, note);
    } else if (kind == NOTE_FAREWELL) {
        agent_stop(self, NULL);
    } else if (kind == NOTE_HOST || kind == NOTE_HOST_LOST) {
        peers_note(self, (note_kind)kind, note);
    } else if (kind >= NOTE_OFFER && kind <= NOTE_FORGET) {
        agent_residents_note(self, (note_kind)kind, note, enclosure);
    } else if (kind == NOTE_PRINTED) {
        self->unprinted -= min_u64(get_number(note), self->unprinted);
        pthread_cond_broadcast(&self->changed);
    } else if (kind == NOTE_FLUSH && self->hub) {
        self->flushes_asked = get_number(note);
        pthread_cond_broadcast(&self->changed);
    }
}

/* Its workers then stay where they are. */
static void check_directory(agent *self, const char *wanted)
{
    if (!wanted || (self->directory && strcmp(self->directory, wanted) == 0))
        return;
    free(self->directory);
    self->directory = must_strdup(wanted);
    if (access(wanted, F_OK) == 0 || errno != ENOENT)
        return;
    char *line = must_format("p3l: host %s has no folder %s, so relative paths differ there\n",
                             self->options->name, wanted);
    send_output(self, STDERR_FILENO, line, strlen(line));
    free(line);
}

static void on_message(host_link *link, const message *letter)
{
    agent *self = agent_of(link);
    if (!self->hub || self->stopping)
        return;
    if (letter->kind == M_JOB)
        check_directory(self, letter->text);
    if (link == self->driver) {
        hub_send(self->hub, letter);
        peers_watch(self, letter);
    } else {
        peers_receive(self, letter);
    }
}

static void on_lifeline(watch *event)
{
    agent *self = CONTAINER_OF(event, agent, lifeline);
    char ignored[256];
    if (read(STDIN_FILENO, ignored, sizeof ignored) <= 0)
        agent_stop(self, error_new("launch", "lost the driver: its launcher has gone"));
}

/* The threads */

static void *drive(void *argument)
{
    agent *self = argument;
    uint64_t next_trim = 0;
    pthread_mutex_lock(&self->lock);
    while (!self->stopping) {
        uint64_t now = now_ns(), deadline = NEVER;
        links_turn(&self->links, now);
        if (!self->driver_address)
            deadline = calls_turn(self, now);
        if (self->hub) {
            deadline = hub_tick(self->hub, now);
            while (hub_receive(self->hub))
                continue;
        }
        if (now >= next_trim || next_trim == NEVER)
            next_trim = arena_trim(self->arena, now);
        deadline = min_u64(min_u64(deadline, next_trim), links_flush(&self->links));
        poller_wake_by(&self->poller, self->stopping ? 0 : deadline);
        poller_wait(&self->poller);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* A flush can wait for the driver's stdout, and heartbeats must go on meanwhile. */
static void serve_flushes(agent *self)
{
    pthread_mutex_lock(&self->lock);
    for (uint64_t done = 0; !self->stopping;) {
        if (done == self->flushes_asked) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        done = self->flushes_asked;
        pthread_mutex_unlock(&self->lock);
        hub_flush_output(self->hub);
        pthread_mutex_lock(&self->lock);
        if (!self->stopping)
            link_tell(self->driver, NOTE_FLUSHED, done);
        poller_wake_by(&self->poller, 0);
    }
    pthread_mutex_unlock(&self->lock);
}

static bool serve(agent *self, p3l_error **error)
{
    static const link_events events = {on_opened, on_note, on_message, on_failed};
    agent_residents_open(self);
    if (!links_open(&self->links, &self->poller, self->arena, &self->store, &events,
                    self->options->join_timeout, error))
        return false;
    if (self->options->ends_with_stdin)
        poller_add(&self->poller, STDIN_FILENO, &self->lifeline);
    pthread_t thread;
    bool started = calls_start(self, error) && thread_start(&thread, drive, self, 0, error);
    if (started) {
        serve_flushes(self);
        pthread_join(thread, NULL);
    }
    hub_free(self->hub);
    peers_close(self);
    links_close(&self->links);
    agent_residents_close(self);
    calls_close(self);
    free(self->directory);
    return started && (!self->failure || fail_with(error, self->failure));
}

bool agent_run(const agent_options *options, const p3l_provider *provider, p3l_error **error)
{
    agent self = {options, provider, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                  .lifeline = {on_lifeline}};
    if (!(self.program = realpath("/proc/self/exe", NULL)))
        return fail(error, "launch", "cannot find its own program: %s", strerror(errno));
    bool served = false;
    if ((self.arena = arena_create(error)) && poller_open(&self.poller, &self.lock, error)) {
        served = serve(&self, error);
        poller_close(&self.poller);
    }
    arena_free(self.arena);
    free(self.program);
    return served;
}
