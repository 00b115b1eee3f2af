/* A node's threads, its socket and its inbox. */
#include "nodes/node.h"

#include "base/poller.h"
#include "base/process.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Left for kernels and the engine below the deepest recursion. */
#define STACK_MARGIN (128 * KIB)

node *node_new(const node_config *config, post listening, p3l_error **error)
{
    node *self = NEW(node);
    self->config = *config;
    self->post = listening;
    self->loader = loader_new();
    self->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&self->lock, NULL);
    host_init(self);
    if (self->wake >= 0)
        return self;
    fail_for_descriptor(error, "an eventfd");
    node_free(self);
    return NULL;
}

void letter_free(letter *self)
{
    message_free(&self->message);
    free(self);
}

void number_set_add(number_set **set, uint64_t number, uint64_t address)
{
    number_set *added = NEW(number_set);
    *added = (number_set){number, address};
    HASH_ADD(hh, *set, number, sizeof number, added);
}

static number_set *number_set_find(number_set *set, uint64_t number)
{
    number_set *found;
    HASH_FIND(hh, set, &number, sizeof number, found);
    return found;
}

static void number_set_free(number_set *set)
{
    number_set *next = set;
    HASH_CLEAR(hh, set);
    while (next) {
        number_set *freed = next;
        next = next->hh.next;
        free(freed);
    }
}

void node_free(node *self)
{
    letter *unread, *next;
    DL_FOREACH_SAFE (self->inbox, unread, next)
        letter_free(unread);
    kept_notes_free(&self->notes);
    number_set_free(self->dropped);
    number_set_free(self->peers);
    supply_free(&(supply){.spare = self->spare_chunks});
    loader_free(self->loader);
    post_close(&self->post);
    if (self->wake >= 0)
        close(self->wake);
    close(self->config.lifeline);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

int node_lock(node *self)
{
    int stance = atomic_exchange(&self->host.stance, STANCE_WAITING);
    pthread_mutex_lock(&self->lock);
    return stance;
}

void node_unlock(node *self, int stance)
{
    atomic_store_explicit(&self->host.stance, stance, memory_order_release);
    pthread_mutex_unlock(&self->lock);
}

void node_send(node *self, const message *letter)
{
    post_send(&self->post, POST_HUB, letter);
}

/* A dead peer stays in the set with no address: ZeroMQ aborts if a name is connected again before
 * it has finished with the old connection, and jobs routed before the death may still come. */
static void forget_peer(node *self, uint64_t number)
{
    number_set *peer = number_set_find(self->peers, number);
    if (!peer) {
        number_set_add(&self->peers, number, 0);
    } else if (peer->address) {
        post_disconnect(&self->post, peer->address);
        peer->address = 0;
    }
}

static void meet_peer(node *self, const hop *next)
{
    const number_set *rival = self->peers;
    while (rival && rival->address != next->address)
        rival = rival->hh.next;
    /* An address passes only from a dead node to a later one. */
    if (rival)
        forget_peer(self, min_u64(rival->number, next->node));
    if (!number_set_find(self->peers, next->node)) {
        post_connect(&self->post, next->node, next->address);
        number_set_add(&self->peers, next->node, next->address);
    }
}

void node_forward(node *self, const message *job)
{
    const hop *next = &job->hops[job->hop];
    if (!next->address) {
        node_send(self, job); /* it is on another host, or dead */
        return;
    }
    if (!number_set_find(self->peers, next->node))
        meet_peer(self, next);
    post_send(&self->post, next->node, job);
}

/* A job sent to a dead node can reach the one that has its address now. */
static bool is_stray(const node *self, const message *job)
{
    return number_set_find(self->dropped, job->job) ||
           (!self->config.in_process && job->hops[job->hop].node != self->config.number);
}

void node_collect(node *self)
{
    message received;
    while (post_receive(&self->post, &received)) {
        if (received.kind == M_HELLO)
            self->greeted = true;
        if (received.kind == M_FORGET)
            forget_peer(self, received.key);
        if (received.kind == M_PEER) {
            note opened = note_unwrap(&received);
            kept_note *kept = note_keep(&opened);
            DL_APPEND(self->notes, kept);
        }
        if (received.kind == M_HELLO || received.kind == M_FORGET || received.kind == M_PEER ||
            (received.kind == M_JOB && is_stray(self, &received))) {
            message_free(&received);
            continue;
        }
        letter *kept = NEW(letter);
        kept->message = received;
        if (received.kind == M_ANSWER)
            self->answer = kept;
        else
            DL_APPEND(self->inbox, kept);
    }
}

/* `wake` is -1 to leave that to the thread that it is meant for. */
static bool wait_for_mail(node *self, int wake, uint64_t deadline)
{
    struct pollfd sources[] = {{self->post.fd, POLLIN}, {wake, POLLIN}, {self->config.lifeline}};
    eventfd_t count;
    if (poll_until(sources, COUNT_OF(sources), deadline) && sources[1].revents)
        eventfd_read(wake, &count);
    if (sources[2].revents)
        node_orphan(self);
    return !self->orphaned;
}

void node_orphan(node *self)
{
    /* The process group holds the kernels' children too. */
    if (!self->config.in_process)
        kill(0, SIGKILL);
    self->orphaned = true;
}

bool node_sleep(node *self)
{
    /* A lender keeps its seat: a borrower that was queued behind it runs only now. */
    if (!self->top)
        seat_leave(&self->seat, self->config.number);
    return node_sleep_until(self, NEVER);
}

bool node_sleep_until(node *self, uint64_t deadline)
{
    pthread_mutex_unlock(&self->lock);
    bool alive = wait_for_mail(self, self->wake, deadline);
    pthread_mutex_lock(&self->lock);
    return alive;
}

void node_await_hub(node *self)
{
    do
        node_collect(self);
    while (!self->greeted && wait_for_mail(self, -1, NEVER));
}

batch node_ask(node *self, const message *question)
{
    node_send(self, question);
    do
        node_collect(self);
    while (!self->answer && wait_for_mail(self, -1, NEVER));
    batch answer = {0};
    if (self->answer) {
        if (self->answer->message.batch_count)
            answer = batch_share(self->answer->message.batches);
        letter_free(self->answer);
        self->answer = NULL;
    }
    return answer;
}

void node_return_job(node *self, letter *unwanted)
{
    const message *job = &unwanted->message;
    DL_DELETE(self->inbox, unwanted);
    node_send(self, &(message){M_RESULT, F_RETURNED, job->hops[job->hop].node, .run = job->run,
                               .job = job->job});
    letter_free(unwanted);
}

/* Notes can come before their run's first job, but never before an older run has ended here. */
static void drop_late_notes(node *self, uint64_t ended)
{
    kept_note *late, *next;
    DL_FOREACH_SAFE (self->notes, late, next) {
        const session *open;
        LL_SEARCH_SCALAR(self->sessions, open, run, late->note.run);
        if (!open && late->note.run <= ended) {
            DL_DELETE(self->notes, late);
            kept_note_free(late);
        }
    }
}

static void end_run(node *self, letter *end)
{
    DL_DELETE(self->inbox, end);
    node_unlock(self, STANCE_ENGINE);
    sessions_end(self, end->message.run);
    fflush(stdout);
    node_lock(self);
    drop_late_notes(self, end->message.run);
    if (end->message.flags & F_ACKNOWLEDGE)
        node_send(self, &(message){M_ENDED, .node = end->message.node, .run = end->message.run});
    letter_free(end);
}

static void *run_kernels(void *argument)
{
    node *self = argument;
    size_t stack = self->config.stack_bytes;
    self->host.stack_floor =
        (char *)__builtin_frame_address(0) - stack + min_u64(STACK_MARGIN + stack / 64, stack / 2);
    if (!self->config.in_process) {
        /* Kernels see the signals of an ordinary program. */
        sigset_t none;
        sigemptyset(&none);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
        crash_watch(&self->config.slot->crash);
    }
    node_lock(self);
    self->kernels_id = gettid();
    node_await_hub(self);
    self->host.trace->phase = PHASE_IDLE;
    while (!self->orphaned) {
        node_collect(self);
        letter *next = self->inbox;
        if (!next)
            node_sleep(self);
        else if (next->message.kind == M_JOB)
            activation_run(self, next);
        else if (next->message.kind == M_END)
            end_run(self, next);
        else {
            DL_DELETE(self->inbox, next);
            letter_free(next);
        }
    }
    node_unlock(self, STANCE_ENGINE);
    sessions_end(self, 0);
    return NULL;
}

bool node_start(node *self, p3l_error **error)
{
    self->watcher = pthread_self();
    return thread_start(&self->kernels, run_kernels, self, self->config.stack_bytes, error);
}

void node_serve(node *self)
{
    watcher_run(self);
    pthread_join(self->kernels, NULL);
}
