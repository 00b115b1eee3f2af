/* Reading a channel's batches in place, and saying how far that has come. */
#include "processes/port.h"

#define REPORTED_BYTES (256 * KIB)

/* Opened items stay in the cache. */
enum { OPENED_AT_ONCE = 1024, REPORTED_BATCHES = MOST_UNREAD_BATCHES / 4 };

static void plan_report(p3l_reader *self)
{
    uint64_t capacity = self->address.capacity;
    self->report_at = capacity ? self->taken + max_u64(capacity / 8, 1) : UINT64_MAX;
}

p3l_reader *reader_new(p3l_port *port, uint64_t serial, uint64_t capacity)
{
    p3l_reader *self = NEW(p3l_reader);
    self->port = port;
    self->address = (p3l_address){port->number, serial, capacity};
    self->memory.supply = &self->supply;
    plan_report(self);
    HASH_ADD(hh, port->readers, address.serial, sizeof serial, self);
    return self;
}

p3l_reader *reader_find(const p3l_port *port, uint64_t serial)
{
    p3l_reader *found;
    HASH_FIND(hh, port->readers, &serial, sizeof serial, found);
    return found;
}

p3l_reader *p3l_channel(p3l_port *port, uint64_t capacity, const char *name)
{
    p3l_reader *self = reader_new(port, ++port->last_serial, capacity);
    port_send(port, (note){N_OPEN, .channel = self->address, .text = name});
    return self;
}

const p3l_address *p3l_reader_address(const p3l_reader *reader)
{
    return &reader->address;
}

const p3l_error *p3l_reader_error(const p3l_reader *reader)
{
    return reader->error;
}

void reader_hear(p3l_port *port, kept_note *heard)
{
    p3l_reader *self = reader_find(port, heard->note.channel.serial);
    if (self && !self->drained && heard->note.kind == N_ITEMS) {
        DL_APPEND(self->unread, heard);
        return;
    }
    if (self && !self->ended) {
        self->ended = true;
        self->error = heard->note.error;
        heard->note.error = NULL;
    }
    kept_note_free(heard);
}

void reader_report(p3l_reader *self)
{
    if (self->drained || self->reported == self->taken)
        return;
    self->reported = self->taken;
    plan_report(self);
    self->port->unsettled |= writer_find(self->port, &self->address) != NULL;
    port_send(self->port, (note){N_TAKEN, .channel = self->address, .count = self->taken});
}

static void drain(p3l_reader *self)
{
    self->next = self->end = NULL;
    self->ended = self->drained = true;
    kept_notes_free(&self->unread);
    region_clear(&self->memory);
    supply_free(&self->supply);
}

static void close_channel(p3l_reader *self)
{
    if (self->port && (!self->drained || self->spliced)) {
        self->port->unsettled = true;
        port_send(self->port, (note){N_CLOSE, .channel = self->address});
    }
    self->spliced = false;
    drain(self);
}

void reader_detach(p3l_reader *self)
{
    drain(self);
    HASH_DEL(self->port->readers, self);
    self->port = NULL;
}

static bool open_next(p3l_reader *self)
{
    const note *first = &self->unread->note;
    uint64_t count = min_u64(first->items.count - self->opened, OPENED_AT_ONCE);
    batch part = batch_view(&first->items, self->opened, count);
    items opened;
    p3l_error *error = NULL;
    region_clear(&self->memory);
    if (!batch_open(self->port->arena, &part, &self->memory, &opened, &error)) {
        p3l_error_free(self->error);
        self->error = error;
        return false;
    }
    self->next = opened.data;
    self->end = self->next + count;
    self->opened += count;
    if (self->opened < first->items.count)
        return true;
    /* The writer gets its room back as the last item is taken, not when the next is asked for. */
    self->unreported_bytes += first->size;
    if (self->unreported_bytes >= REPORTED_BYTES ||
        ++self->unreported_batches >= REPORTED_BATCHES) {
        self->report_at = min_u64(self->report_at, self->taken + count);
        self->unreported_bytes = self->unreported_batches = 0;
    }
    kept_note *finished = self->unread;
    DL_DELETE(self->unread, finished);
    kept_note_free(finished);
    self->opened = 0;
    return true;
}

bool p3l_reader_is_ready(p3l_reader *reader)
{
    if (reader->next == reader->end && !reader->unread && !reader->ended)
        port_settle(reader->port, &reader->address);
    return reader->next < reader->end || reader->unread || reader->ended;
}

static p3l_status refill(p3l_reader *self)
{
    if (!p3l_reader_is_ready(self)) {
        port_miss(self->port, &self->address, 0);
        return P3L_AGAIN;
    }
    if (self->unread && open_next(self))
        return P3L_READY;
    if (!self->spliced)
        close_channel(self);
    return self->error ? P3L_FAILED : P3L_CLOSED;
}

p3l_status p3l_receive(p3l_reader *reader, const p3l_value **item)
{
    p3l_status status = LIKELY(reader->next < reader->end) ? P3L_READY : refill(reader);
    if (UNLIKELY(status != P3L_READY))
        return status;
    *item = reader->next++;
    if (UNLIKELY(++reader->taken == reader->report_at))
        reader_report(reader);
    return P3L_READY;
}

bool p3l_splice(p3l_reader *reader, const p3l_address *to)
{
    if (reader->drained)
        return false;
    port_send(reader->port, (note){N_SPLICE, .from = to->port, .channel = reader->address,
                                   .count = reader->taken, .size = to->serial});
    drain(reader);
    reader->spliced = true;
    p3l_error_free(reader->error);
    reader->error = NULL;
    return true;
}

void p3l_reader_free(p3l_reader *reader, bool wait)
{
    if (!reader)
        return;
    p3l_port *port = reader->port;
    /* First, so that the process is not blamed for what it makes of its closed output. */
    note cancel = {N_CANCEL, .size = reader->process};
    if (port && reader->process && wait)
        port_ask(port, cancel, NULL);
    else if (port && reader->process)
        port_send(port, cancel);
    close_channel(reader);
    if (port)
        reader_detach(reader);
    p3l_error_free(reader->error);
    free(reader);
}
