/* A port's mail, and its waiting. */
#include "processes/port.h"

#include "runtime/run.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How long a wait lasts before its caller can look for Ctrl-C. A node is woken when it must end. */
#define SLICE (50 * MILLISECOND)
#define NODE_SLICE (10 * SECOND)

void port_init(p3l_port *self, const port_link *link, const arena *memory, int bell)
{
    self->link = link;
    self->arena = memory;
    self->bell = bell;
    self->signal = self->mail_fd = -1;
    self->last_serial = INPUT_CHANNEL;
}

void port_send(p3l_port *self, note letter)
{
    if (letter.kind >= N_SPAWN)
        letter.from = self->number;
    else
        letter.party = self->number;
    self->link->send(self, &letter);
}

static void signal_watchers(p3l_port *self)
{
    int signal = self->signal;
    if (signal >= 0)
        eventfd_write(signal, 1);
}

void port_wake(p3l_port *self, bool is_event)
{
    if (atomic_exchange(&self->sleeping, false))
        eventfd_write(self->bell, 1);
    if (is_event)
        signal_watchers(self);
}

void port_ring(p3l_port *self)
{
    self->rings++;
    port_wake(self, true);
}

static void hear_welcome(p3l_port *self, const note *welcome)
{
    self->number = welcome->party;
    if (welcome->error)
        self->trouble = p3l_error_copy(welcome->error);
    else if (!welcome->items.type)
        self->trouble = error_new("limit", "out of shared memory for a port");
    else
        self->desk = (desk *)(self->arena->writable + welcome->items.data);
    if (!self->is_process)
        return;
    self->takes_turns = self->yielded = welcome->flags & NF_SEQUENTIAL;
    self->input = reader_new(self, INPUT_CHANNEL, welcome->count);
    self->output = writer_new(self, &welcome->channel);
    self->output->attached = self->output->asking = true;
}

static void hear(p3l_port *self, kept_note *kept)
{
    const note *letter = &kept->note;
    self->heard += letter->kind != N_GO;
    if (letter->kind == N_ITEMS || letter->kind == N_ENDED) {
        reader_hear(self, kept);
        return;
    }
    if (letter->kind == N_TALLY && letter->ticket == self->ticket) {
        DL_APPEND(self->tallies, kept);
        return;
    }
    if (letter->kind == N_ANSWER && letter->ticket == self->ticket && !self->answer) {
        self->answer = kept;
        return;
    }
    if (letter->kind == N_WELCOME) {
        hear_welcome(self, letter);
    } else if (letter->kind == N_GO) {
        self->yielded = false;
        /* An event loop must come back, or the others would never get their turn. */
        if (letter->flags & NF_READY)
            signal_watchers(self);
    } else if (letter->kind == N_DEADLOCK && !self->trouble) {
        self->trouble = p3l_error_copy(letter->error);
    } else if (letter->kind == N_SPACE || letter->kind == N_CREDIT || letter->kind == N_SEAL) {
        writer_hear(self, letter);
    }
    kept_note_free(kept);
}

void port_collect(p3l_port *self)
{
    kept_note *mail = self->link->collect(self), *kept, *next;
    uint64_t heard = self->heard;
    DL_FOREACH_SAFE (mail, kept, next) {
        kept->prev = kept->next = NULL;
        hear(self, kept);
    }
    if (self->heard != heard && !self->is_driver)
        signal_watchers(self);
}

static bool sleep_until(p3l_port *self, uint64_t rings, uint64_t deadline)
{
    self->sleeping = true;
    bool alive = self->link->sleep(self, self->rings == rings ? deadline : 0);
    self->sleeping = false;
    return alive;
}

bool port_await(p3l_port *self, uint64_t deadline)
{
    bool alive = sleep_until(self, self->rings, deadline);
    port_collect(self);
    return alive;
}

static bool fail_for_interrupt(p3l_error **error)
{
    return fail(error, "interrupt", "interrupted");
}

static bool fail_with_trouble(p3l_port *self, p3l_error **error)
{
    p3l_error *trouble = self->trouble;
    self->trouble = NULL;
    return fail_with(error, trouble);
}

bool port_await_welcome(p3l_port *self, p3l_error **error)
{
    bool alive = true;
    while (alive && (!self->number || self->yielded))
        alive = port_await(self, NEVER);
    if (alive && !self->trouble)
        return true;
    if (alive)
        fail_with_trouble(self, error);
    else
        fail_for_interrupt(error);
    p3l_port_close(self);
    return false;
}

const note *port_ask(p3l_port *self, note question, p3l_error **error)
{
    kept_note_free(self->answer);
    self->answer = NULL;
    question.ticket = ++self->ticket;
    port_send(self, question);
    while (!self->answer)
        if (!port_await(self, NEVER))
            return fail_for_interrupt(error), NULL;
    const note *answer = &self->answer->note;
    return !answer->error || fail_with(error, p3l_error_copy(answer->error)) ? answer : NULL;
}

void port_settle(p3l_port *self, const p3l_address *wanted)
{
    if (wanted->port == self->number) {
        p3l_writer *writer = writer_find(self, wanted);
        p3l_reader *reader = reader_find(self, wanted->serial);
        if (writer)
            writer_flush(writer);
        if (writer && reader)
            reader_report(reader);
        /* The driver's notes have been dealt with by the time they are sent. */
        if (self->unsettled && !self->is_driver)
            port_ask(self, (note){N_PING}, NULL);
        self->unsettled = false;
    }
    port_collect(self);
}

void port_miss(p3l_port *self, const p3l_address *wanted, uint64_t flags)
{
    if (!self->takes_turns || self->miss_count == MOST_MISSES)
        return;
    for (size_t i = 0; i < self->miss_count; i++)
        if (self->misses[i].flags == flags && self->misses[i].channel.port == wanted->port &&
            self->misses[i].channel.serial == wanted->serial)
            return;
    self->misses[self->miss_count++] = (note){N_MISS, .flags = flags, .channel = *wanted};
}

uint64_t p3l_port_events(p3l_port *port)
{
    port->miss_count = 0;
    port_collect(port);
    return port->heard + port->rings;
}

/* Nothing that others may be waiting for stays behind while the port sleeps. */
static void announce(p3l_port *self)
{
    for (p3l_writer *writer = self->writers; writer; writer = writer->hh.next)
        writer_flush(writer);
    for (p3l_reader *reader = self->readers; reader; reader = reader->hh.next)
        if (reader->address.capacity)
            reader_report(reader);
    if (self->engine)
        runs_flush(self->engine);
}

static void yield(p3l_port *self, uint64_t rings, uint64_t flags)
{
    self->yielded = true;
    self->rings_at_yield = rings;
    port_send(self, (note){N_YIELD, .flags = flags, .count = self->heard});
}

/* A process keeps its turn while it waits for a skeleton that is working for it. */
static bool is_at_work(const p3l_port *self)
{
    return self->is_process && self->engine && !runs_are_quiet(self->engine);
}

static void report_if_stuck(p3l_port *self)
{
    if ((self->engine && !runs_are_quiet(self->engine)) || self->rings != self->rings_at_yield)
        return;
    for (size_t i = 0; i < self->miss_count; i++)
        port_send(self, self->misses[i]);
    port_send(self, (note){N_STUCK});
}

p3l_wake p3l_port_wait(p3l_port *port, uint64_t since, double timeout, p3l_error **error)
{
    uint64_t deadline = deadline_after(timeout);
    uint64_t slice_end = now_ns() + (port->is_driver || port->takes_turns ? SLICE : NODE_SLICE);
    bool asked_for_turn = false;
    if (timeout != 0 || port->takes_turns)
        announce(port);
    if (port->takes_turns && !port->yielded && timeout == 0) {
        yield(port, port->rings, NF_READY);
        asked_for_turn = true;
    }
    for (;;) {
        port_collect(port);
        if (port->trouble)
            return fail_with_trouble(port, error), P3L_BROKEN;
        uint64_t rings = port->rings, now = now_ns();
        bool changed = port->heard + rings != since, late = now >= deadline;
        if (!port->yielded && (changed || late))
            return changed ? P3L_WOKEN : P3L_TIMED_OUT;
        if (port->takes_turns && !port->yielded && !is_at_work(port)) {
            yield(port, rings, 0);
            asked_for_turn = false;
        } else if (port->yielded && !asked_for_turn && (late || rings != port->rings_at_yield)) {
            port_send(port, (note){N_WAKE});
            asked_for_turn = true;
        }
        if (now >= slice_end) {
            /* A process that never waits must not defeat the driver's timeout. */
            if (late && port->is_driver)
                return P3L_TIMED_OUT;
            if (port->yielded && deadline == NEVER && !changed)
                report_if_stuck(port);
            return port->takes_turns ? P3L_STILL_WAITING : P3L_WOKEN;
        }
        if (!sleep_until(port, rings, late ? slice_end : min_u64(slice_end, deadline)))
            return fail_for_interrupt(error), P3L_BROKEN;
    }
}

void p3l_port_take_turns(p3l_port *port)
{
    if (!port->takes_turns)
        port_send(port, (note){N_JOIN});
    port->takes_turns = true;
}

bool p3l_port_watch(p3l_port *port, int epoll)
{
    if (port->signal < 0)
        port->signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, port->signal, &edge) == 0 &&
           (port->mail_fd < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, port->mail_fd, &edge) == 0);
}

static void forget_names(p3l_port *self)
{
    known_kernel *kernel, *next_kernel;
    LL_FOREACH_SAFE (self->kernels, kernel, next_kernel) {
        plugin_release(kernel->info->plugin);
        free(kernel);
    }
    known_counter *next = self->counters;
    HASH_CLEAR(hh, self->counters);
    while (next) {
        known_counter *freed = next;
        next = next->hh.next;
        free(freed);
    }
}

void p3l_port_close(p3l_port *port)
{
    if (!port)
        return;
    while (port->readers)
        reader_detach(port->readers);
    while (port->writers)
        writer_detach(port->writers);
    p3l_reader_free(port->input, false);
    p3l_writer_free(port->output);
    forget_names(port);
    kept_note_free(port->answer);
    kept_notes_free(&port->tallies);
    p3l_error_free(port->trouble);
    int signal = port->signal;
    port->link->leave(port);
    if (signal >= 0)
        close(signal);
}
