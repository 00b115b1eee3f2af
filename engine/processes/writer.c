/* Filling the blocks of a lane, within its credit. */
#include "processes/port.h"

#include <inttypes.h>

#define UNREAD_BYTES (4 * MIB) /* for a channel with no capacity of its own */
#define LARGEST_BLOCK (512 * KIB)
#define LARGEST_SPARE (8 * MIB)

/* In sequential mode a process yields after 1, 3, 7, ... items, and then after this many more. */
enum { LONGEST_TURN = 4096 };

p3l_writer *writer_find(const p3l_port *port, const p3l_address *address)
{
    p3l_writer *found;
    HASH_FIND(hh, port->writers, address, ADDRESS_KEY_BYTES, found);
    return found;
}

p3l_writer *writer_new(p3l_port *port, const p3l_address *address)
{
    p3l_writer *self = NEW(p3l_writer);
    *self = (p3l_writer){.arena = port->arena,
                         .allowed = address->capacity ? address->capacity : UINT64_MAX,
                         .yield_at = port->takes_turns && port->is_process,
                         .port = port,
                         .address = *address,
                         .refs = 1};
    HASH_ADD(hh, port->writers, address, ADDRESS_KEY_BYTES, self);
    return self;
}

void writer_detach(p3l_writer *self)
{
    HASH_DEL(self->port->writers, self);
    self->port = NULL;
    self->head = NULL;
    self->allowed = 0;
    if (self->refs == 0)
        free(self);
}

static void end(p3l_writer *self, uint64_t flags, const p3l_error *failure)
{
    p3l_port *port = self->port;
    note ending = {N_END, .flags = flags, .channel = self->address, .error = (p3l_error *)failure};
    port->unsettled |= self->address.port == port->number;
    writer_detach(self);
    port_send(port, ending);
}

void writer_hear(p3l_port *port, const note *heard)
{
    p3l_writer *self = writer_find(port, &heard->channel);
    if (!self || (heard->kind == N_SPACE && heard->ticket != self->ticket))
        return;
    if (heard->kind == N_SEAL) {
        end(self, 0, NULL);
    } else if (heard->kind == N_SPACE) {
        self->asking = false;
        self->spare = (block){heard->items.data, heard->items.count};
    } else {
        self->credited += heard->count;
        self->credited_bytes += heard->size;
        if (self->address.capacity)
            self->allowed = self->credited + self->address.capacity;
    }
}

static void ask_for_block(p3l_writer *self, uint64_t size)
{
    self->attached = self->asking = true;
    self->spare.size = 0;
    self->ticket = ++self->port->last_need;
    port_send(self->port,
              (note){N_NEED, .channel = self->address, .size = size, .ticket = self->ticket});
}

/* False if it is closed, or its holder must end. */
static bool await_block(p3l_writer *self)
{
    while (self->port && self->asking)
        if (!port_await(self->port, NEVER))
            return false;
    return self->port != NULL;
}

p3l_writer *p3l_writer_open(p3l_port *port, const p3l_address *address)
{
    p3l_writer *self = writer_find(port, address);
    if (self) {
        self->refs++;
        return self;
    }
    self = writer_new(port, address);
    /* It waits, since a crash could lose the note that makes the channel hear of the crash. */
    if (port->is_process && address->port != port->number) {
        ask_for_block(self, FIRST_LANE_BLOCK);
        await_block(self);
    }
    return self;
}

const p3l_address *p3l_writer_address(const p3l_writer *writer)
{
    return &writer->address;
}

p3l_port *p3l_writer_port(const p3l_writer *writer)
{
    return writer->port;
}

void writer_flush(p3l_writer *self)
{
    if (self->announced == self->sent)
        return;
    self->announced = self->sent;
    self->head->spool.paused = false;
    self->port->unsettled |= self->address.port == self->port->number;
    port_send(self->port, (note){N_FLUSH, .channel = self->address});
}

static uint64_t bytes_in_block(const p3l_writer *self)
{
    return self->head ? self->head->spool.pushed * sizeof(p3l_value) + self->current.offset +
                            self->current.size - self->head->spool.payload
                      : 0;
}

/* Bytes are reckoned only when a block is full. */
static bool is_full(const p3l_writer *self)
{
    if (self->address.capacity)
        return self->sent >= self->allowed;
    return self->filled_bytes + bytes_in_block(self) >= self->credited_bytes + UNREAD_BYTES;
}

static inline bool stow(p3l_writer *self, const p3l_value *item)
{
    return self->head &&
           (spool_stow_number(&self->head->spool, self->arena, &self->next, item) ||
            spool_stow(&self->head->spool, self->arena, &self->next, TYPE(VALUE), item, 1));
}

static uint64_t next_block_size(const p3l_writer *self, uint64_t needed)
{
    return max_u64(needed,
                   min_u64(max_u64(4 * self->current.size, FIRST_LANE_BLOCK), LARGEST_BLOCK));
}

static p3l_status start_block(p3l_writer *self, uint64_t needed, p3l_error **error)
{
    if (!await_block(self))
        return P3L_CLOSED;
    if (self->spare.size < needed) {
        ask_for_block(self, next_block_size(self, needed));
        if (!await_block(self))
            return P3L_CLOSED;
    }
    if (self->spare.size < needed)
        return fail(error, "limit", "out of shared memory for %" PRIu64 " bytes", needed),
               P3L_FAILED;
    self->filled_bytes += bytes_in_block(self);
    self->current = self->spare;
    self->spare.size = 0;
    self->head = (lane_head *)(self->arena->writable + self->current.offset);
    self->next = self->current.offset + sizeof(lane_head);
    return P3L_READY;
}

static void yield(p3l_writer *self)
{
    self->yield_at = self->sent + min_u64(self->sent + 1, LONGEST_TURN);
    for (p3l_port *port = self->port; p3l_port_wait(port, 0, 0, NULL) == P3L_STILL_WAITING;)
        continue;
}

/* False if the channel turns out to have ended. */
static inline bool publish(p3l_writer *self)
{
    self->sent++;
    if (LIKELY(!spool_publish(&self->head->spool, 1)))
        return true;
    if (self->head->sealed) {
        end(self, 0, NULL);
        return false;
    }
    writer_flush(self);
    return true;
}

bool p3l_writer_is_ready(p3l_writer *writer)
{
    if (writer->port && is_full(writer))
        port_settle(writer->port, &writer->address);
    if (!writer->port || !is_full(writer))
        return true;
    writer_flush(writer);
    port_miss(writer->port, &writer->address, NF_SENDING);
    return false;
}

static p3l_status send_slowly(p3l_writer *self, const p3l_value *item, p3l_error **error)
{
    if (!p3l_writer_is_ready(self))
        return P3L_AGAIN;
    if (!self->port)
        return P3L_CLOSED;
    if (stow(self, item))
        return publish(self) ? P3L_READY : P3L_CLOSED;

    uint64_t needed = 0;
    if (!batch_measure(&(packing){self->arena, NULL, {TYPE(VALUE), item, 1}}, &needed, error))
        return P3L_FAILED;
    needed += sizeof(lane_head);
    bool is_streaming = self->head != NULL;
    p3l_status status = start_block(self, needed, error);
    if (status != P3L_READY)
        return status;
    stow(self, item);
    if (!publish(self))
        return P3L_CLOSED;
    if (is_streaming && needed <= LARGEST_SPARE)
        ask_for_block(self, next_block_size(self, needed));
    return P3L_READY;
}

p3l_status p3l_send(p3l_writer *writer, const p3l_value *item, p3l_error **error)
{
    p3l_status status;
    if (LIKELY(writer->sent < writer->allowed && stow(writer, item)))
        status = publish(writer) ? P3L_READY : P3L_CLOSED;
    else
        status = send_slowly(writer, item, error);
    if (UNLIKELY(writer->sent == writer->yield_at) && status == P3L_READY)
        yield(writer);
    return status;
}

void p3l_writer_close(p3l_writer *writer, const p3l_error *failure)
{
    if (writer->port)
        end(writer, NF_CLOSE, failure);
}

void p3l_writer_free(p3l_writer *writer)
{
    /* One with a lane stays until that is sealed, so that a port never has two to one channel. */
    if (!writer || --writer->refs > 0 || (writer->port && writer->attached))
        return;
    if (writer->port)
        writer_detach(writer);
    else
        free(writer);
}
