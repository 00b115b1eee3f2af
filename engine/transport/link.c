#include "transport/link.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <time.h>
#include <utlist.h>

#define MAGIC UINT32_C(0x316c3370) /* also tells the byte order */
#define LARGEST_HEAD (2 * P3L_MAX_ITEM_BYTES)
#define SMALLEST_UNCOPIED (16 * KIB)
#define SWEEP_INTERVAL (50 * MILLISECOND)

/* RECORD_RELEASE names a context's slot. The numbers of the first two never change, so that two
 * builds can tell each other that they differ. */
enum { RECORD_NOTE, RECORD_END, RECORD_MESSAGE, RECORD_RELEASE, RECORD_KINDS };

/* Blocks that libzmq's threads are still reading. */
typedef struct in_flight {
    atomic_size_t frames;
    holding *blocks;
    struct in_flight *next;
} in_flight;

/* Sending */

static void free_frame(void *data, void *hint)
{
    (void)hint;
    free(data);
}

static void land_frame(void *data, void *flight)
{
    (void)data;
    ((in_flight *)flight)->frames--;
}

static void send_frame(host_link *self, void *data, size_t len, zmq_free_fn *done, void *hint)
{
    zmq_msg_t frame;
    if (zmq_msg_init_data(&frame, data, len, done, hint) == 0) {
        connection_send(self->connection, &frame);
        return;
    }
    done(data, hint);
    connection_fail(self->connection, "out of memory");
}

static void flush(host_link *self)
{
    if (self->frame_len == 0)
        return;
    send_frame(self, self->frame, self->frame_len, free_frame, NULL);
    self->frame = NULL;
    self->frame_len = self->frame_capacity = 0;
}

static void write_copy(host_link *self, const void *data, size_t len)
{
    for (const char *next = data; len > 0;) {
        size_t part = min_u64(len, LARGEST_FRAME - self->frame_len);
        if (self->frame_len + part > self->frame_capacity) {
            self->frame_capacity = min_u64(2 * (self->frame_len + part) + 512, LARGEST_FRAME);
            self->frame = must_realloc(self->frame, self->frame_capacity);
        }
        memcpy(self->frame + self->frame_len, next, part);
        self->frame_len += part;
        next += part;
        len -= part;
        if (self->frame_len == LARGEST_FRAME)
            flush(self);
    }
}

static void write_body(host_link *self, const shipment *what)
{
    in_flight *flight = NULL;
    for (const extent *next = what->body; next < what->body + what->extent_count; next++) {
        char *data = self->links->arena->writable + next->offset;
        if (next->size < SMALLEST_UNCOPIED) {
            write_copy(self, data, next->size);
            continue;
        }
        if (!flight) {
            flight = NEW(in_flight);
            flight->blocks = what->blocks;
            flight->blocks->refs++;
            LL_PREPEND(self->links->in_flight, flight);
        }
        flush(self);
        for (uint64_t done = 0; done < next->size; done += LARGEST_FRAME) {
            flight->frames++;
            send_frame(self, data + done, min_u64(next->size - done, LARGEST_FRAME), land_frame,
                       flight);
        }
    }
}

static void write_record(host_link *self, uint32_t kind, const shipment *what)
{
    if (!self->connection)
        return;
    record_header header = {MAGIC, kind, self->records_sent++, what->head.len, what->body_size};
    write_copy(self, &header, sizeof header);
    write_copy(self, what->head.data, what->head.len);
    if (what->body)
        write_body(self, what);
    if (!self->is_unflushed)
        LL_PREPEND2(self->links->unflushed, self, next_unflushed);
    self->is_unflushed = true;
}

void link_send(host_link *self, const message *letter)
{
    shipment packed =
        shipment_of(letter, self->links->arena, self->links->residents, &self->contexts_sent);
    write_record(self, RECORD_MESSAGE, &packed);
    shipment_free(&packed);
}

void link_note(host_link *self, writer *note, const batch *enclosure)
{
    shipment packed = {*note};
    extent bytes = {0};
    if (enclosure) {
        bytes = (extent){enclosure->data, enclosure->count};
        packed = (shipment){*note, &bytes, 1, bytes.size, enclosure->holding};
    }
    write_record(self, RECORD_NOTE, &packed);
    free(note->data);
    *note = (writer){0};
}

/* Receiving */

static void record_clear(record *self)
{
    free(self->head);
    batch_release(&self->body);
    *self = (record){0};
}

static void refuse(host_link *self, const char *reason)
{
    self->is_deaf = true;
    connection_fail(self->connection, "%s", reason);
}

static reader head_of(const record *self)
{
    return (reader){self->head, self->head + self->header.head_size};
}

/* False if it must wait. */
static bool act_in_order(host_link *self, const record *next)
{
    links *owner = self->links;
    reader head = head_of(next);
    if (next->header.kind == RECORD_RELEASE) {
        batch_release(&self->contexts_arrived.slots[get_number(&head) % CONTEXT_SLOTS]);
        return true;
    }
    if (!arrival_is_ready(head, owner->residents))
        return false;
    message letter;
    arrival state = arrival_decode(&letter, head, &next->body, owner->arena, owner->residents,
                                   &self->contexts_arrived);
    if (state == ARRIVAL_DAMAGED)
        refuse(self, "it sent a damaged message");
    if (state == ARRIVAL_WHOLE) {
        owner->events->received(self, &letter);
        message_free(&letter);
    }
    return true;
}

static void drop_waiting(host_link *self)
{
    record *first = self->waiting;
    DL_DELETE(self->waiting, first);
    record_clear(first);
    free(first);
}

static void take_record(host_link *self)
{
    record whole = self->arriving;
    self->arriving = (record){0};
    self->bytes_arrived = 0;
    reader head = head_of(&whole);
    if (whole.header.kind == RECORD_END) {
        refuse(self, "it ended the connection");
    } else if (whole.header.kind == RECORD_NOTE) {
        self->links->events->noted(self, &head, &whole.body);
        if (head.failed && self->connection)
            refuse(self, "it sent a damaged note");
    } else if (self->waiting || !act_in_order(self, &whole)) {
        record *kept = must_copy(&whole, sizeof whole);
        DL_APPEND(self->waiting, kept);
        return;
    }
    record_clear(&whole);
}

static void make_room(host_link *self)
{
    record *next = &self->arriving;
    const record_header *header = &next->header;
    if (header->magic != MAGIC || header->kind >= RECORD_KINDS ||
        header->number != self->records_arrived++ || header->head_size > LARGEST_HEAD) {
        refuse(self, "it sent something other than the next record");
        return;
    }
    next->head = malloc(header->head_size + 1);
    block *home = header->body_size ? arena_alloc(self->links->arena, header->body_size) : NULL;
    if (home) {
        next->body = batch_of_block(home);
        next->body.count = header->body_size;
    }
    if (!next->head || (header->body_size && !home))
        refuse(self, "there is no memory left for what it sent");
}

/* Copies into the record's header, head or body, whichever is next. Returns how much. */
static size_t take_bytes(host_link *self, const char *data, size_t len)
{
    record *next = &self->arriving;
    char *parts[] = {(char *)&next->header, next->head,
                     self->links->arena->writable + next->body.data};
    uint64_t sizes[] = {sizeof next->header, next->header.head_size, next->header.body_size};
    uint64_t at = self->bytes_arrived;
    size_t part = 0;
    while (part + 1 < COUNT_OF(sizes) && at >= sizes[part])
        at -= sizes[part++];
    len = min_u64(len, sizes[part] - at);
    memcpy(parts[part] + at, data, len);
    self->bytes_arrived += len;
    return len;
}

static void on_frame(connection *over, const char *data, size_t len)
{
    host_link *self = over->user;
    const record_header *header = &self->arriving.header;
    while (len > 0 && !self->is_deaf) {
        size_t taken = take_bytes(self, data, len);
        data += taken;
        len -= taken;
        if (self->bytes_arrived == sizeof *header)
            make_room(self);
        if (!self->is_deaf && self->bytes_arrived >= sizeof *header &&
            self->bytes_arrived == sizeof *header + header->head_size + header->body_size)
            take_record(self);
    }
}

/* The life of a link */

static host_link *link_new(links *owner, connection *over)
{
    host_link *self = NEW(host_link);
    *self = (host_link){owner, over};
    over->user = self;
    DL_APPEND(owner->all, self);
    return self;
}

host_link *link_dial(links *owner, const char *address, unsigned port, const key_pair *own,
                     const unsigned char called[KEY_SIZE], p3l_error **error)
{
    connection *over = network_dial(&owner->network, address, port, own, called, error);
    return over ? link_new(owner, over) : NULL;
}

static void on_opened(connection *over)
{
    links *owner = CONTAINER_OF(over->network, links, network);
    if (over->user)
        owner->events->opened(over->user);
    else
        link_new(owner, over);
}

/* It may be in the middle of a record, so it is freed later. */
void link_close(host_link *self)
{
    if (!self->connection)
        return;
    if (self->connection->open)
        write_record(self, RECORD_END, &(shipment){0});
    flush(self);
    connection_close(self->connection);
    self->connection = NULL;
    self->is_deaf = true;
    DL_DELETE(self->links->all, self);
    DL_APPEND(self->links->closed, self);
}

static void on_failed(connection *over, const char *reason)
{
    host_link *self = over->user;
    self->links->events->failed(self, reason);
    link_close(self);
}

static void link_free(host_link *self)
{
    DL_DELETE(self->links->closed, self);
    record_clear(&self->arriving);
    while (self->waiting)
        drop_waiting(self);
    for (size_t i = 0; i < CONTEXT_SLOTS; i++) {
        batch_release(&self->contexts_sent.slots[i]);
        batch_release(&self->contexts_arrived.slots[i]);
    }
    free(self);
}

bool links_open(links *self, poller *loop, arena *memory, resident_store *residents,
                const link_events *events, uint64_t patience, p3l_error **error)
{
    static const network_events from_network = {on_opened, on_frame, on_failed};
    *self = (links){.arena = memory, .residents = residents, .events = events};
    return network_open(&self->network, loop, &from_network, patience, error);
}

void links_resume(links *self)
{
    self->resumed = true;
}

static void resume(links *self)
{
    self->resumed = false;
    for (host_link *each = self->all; each;) {
        while (each->waiting && !each->is_deaf && act_in_order(each, each->waiting))
            drop_waiting(each);
        each = each->connection ? each->next : self->all;
    }
}

static void count_kept_contexts(links *self, int change)
{
    for (host_link *each = self->all; each; each = each->next)
        for (unsigned i = 0; i < CONTEXT_SLOTS; i++)
            if (each->contexts_sent.slots[i].holding)
                each->contexts_sent.slots[i].holding->refs += (unsigned)change;
}

static void release_context(host_link *self, unsigned slot)
{
    batch_release(&self->contexts_sent.slots[slot]);
    shipment release = {0};
    put_number(&release.head, slot);
    write_record(self, RECORD_RELEASE, &release);
    shipment_free(&release);
}

/* A context that only links hold is that of a loan that has ended. */
static void release_contexts(links *self)
{
    count_kept_contexts(self, -1);
    for (host_link *each = self->all; each; each = each->next) {
        each->contexts_ended = 0;
        for (unsigned i = 0; i < CONTEXT_SLOTS; i++) {
            const holding *kept = each->contexts_sent.slots[i].holding;
            each->contexts_ended |= (unsigned)(kept && kept->refs == 0) << i;
        }
    }
    count_kept_contexts(self, 1);
    for (host_link *each = self->all; each; each = each->next)
        for (unsigned i = 0; i < CONTEXT_SLOTS; i++)
            if (each->contexts_ended >> i & 1)
                release_context(each, i);
}

static void release_landed(links *self)
{
    for (in_flight **link = &self->in_flight; *link;) {
        in_flight *flight = *link;
        if (flight->frames > 0) {
            link = &flight->next;
            continue;
        }
        *link = flight->next;
        holding_release(flight->blocks);
        free(flight);
    }
}

static void tidy(links *self)
{
    for (; self->unflushed; self->unflushed = self->unflushed->next_unflushed) {
        flush(self->unflushed);
        self->unflushed->is_unflushed = false;
    }
    while (self->closed)
        link_free(self->closed);
    release_landed(self);
}

void links_turn(links *self, uint64_t now)
{
    network_turn(&self->network, now);
    while (self->resumed)
        resume(self);
    if (now >= self->next_sweep) {
        self->next_sweep = now + SWEEP_INTERVAL;
        release_contexts(self);
    }
}

uint64_t links_flush(links *self)
{
    tidy(self);
    return network_rest(&self->network);
}

void links_close(links *self)
{
    while (self->all)
        link_close(self->all);
    network_close(&self->network);
    /* Another engine may be keeping libzmq's threads alive. */
    for (tidy(self); self->in_flight; release_landed(self))
        nanosleep(&(struct timespec){0, (long)MILLISECOND}, NULL);
}
