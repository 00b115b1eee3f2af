/* The writing end of a channel: from the blocks that a port fills to batches. */
#include "channels/exchange_state.h"

static lane_head *head_of(const exchange *self, const block *home)
{
    return (lane_head *)(self->arena->writable + home->offset);
}

void lane_mail(exchange *self, const lane *from, note letter)
{
    letter.party = from->to.port;
    letter.from = from->writer->number;
    letter.channel = from->to;
    exchange_mail(self, &letter);
}

lane *lane_find(const party *writer, const p3l_address *to)
{
    lane *found;
    HASH_FIND(hh, writer->lanes, to, ADDRESS_KEY_BYTES, found);
    return found;
}

lane *lane_open(exchange *self, party *writer, const p3l_address *to)
{
    lane *added = NEW(lane);
    *added = (lane){*to, writer};
    HASH_ADD(hh, writer->lanes, to, ADDRESS_KEY_BYTES, added);
    lane_mail(self, added, (note){N_ATTACH});
    for (size_t i = 0; i < self->lost_count; i++)
        if (self->lost_hosts[i] == NODE_HOST(to->port))
            exchange_mail(self, &(note){N_SEAL, writer->number, .channel = *to});
    return added;
}

static bool cut(exchange *self, lane *way)
{
    batch fresh = way->current ? spool_cut(&head_of(self, way->current)->spool, &way->cut,
                                           way->current, TYPE(VALUE))
                               : (batch){0};
    if (!fresh.type)
        return false;
    way->unread_batches++;
    lane_mail(self, way, (note){N_BATCH, .size = fresh.bytes, .items = fresh});
    batch_release(&fresh);
    return true;
}

static bool is_held_back(const lane *self)
{
    return self->unread_batches >= MOST_UNREAD_BATCHES;
}

/* Returns whether there was anything new. */
static bool flush(exchange *self, lane *way)
{
    if (way->spare && head_of(self, way->spare)->spool.pushed > 0) {
        cut(self, way);
        if (way->current)
            block_release(way->current);
        block *home = way->current = way->spare;
        way->spare = NULL;
        way->cut = (spool_cursor){0, home->offset + sizeof(lane_head), home->offset + home->size};
    }
    return !is_held_back(way) && cut(self, way);
}

static void set_ticking(exchange *self, lane *way, bool ticking)
{
    if (ticking && !self->ticking)
        self->next_tick = now_ns() + SPOOL_TICK;
    if (ticking && !way->ticking)
        DL_APPEND(self->ticking, way);
    else if (!ticking && way->ticking)
        DL_DELETE(self->ticking, way);
    way->ticking = ticking;
}

void lane_wake(exchange *self, lane *woken)
{
    if (woken->sealed)
        return;
    flush(self, woken);
    if (woken->current)
        head_of(self, woken->current)->spool.paused = false;
    set_ticking(self, woken, woken->current != NULL);
}

void lanes_tick(exchange *self, uint64_t now)
{
    lane *way, *next;
    self->next_tick = now + SPOOL_TICK;
    DL_FOREACH_SAFE (self->ticking, way, next) {
        bool idle = !flush(self, way);
        /* One that is held back is woken by a credit. */
        if (is_held_back(way) ||
            spool_rest(&head_of(self, way->current)->spool, idle, now) == NEVER)
            set_ticking(self, way, false);
    }
}

static void grant(exchange *self, lane *way)
{
    if (way->spare)
        block_release(way->spare);
    block *home = way->spare = arena_alloc(self->arena, way->wanted);
    note space = {N_SPACE, .channel = way->to, .ticket = way->ticket};
    if (home) {
        *head_of(self, home) = (lane_head){{0, home->offset + home->size, true}};
        space.items = batch_of_block(block_retain(home));
    }
    way->wanted = 0;
    exchange_tell(self, way->writer, space);
    batch_release(&space.items);
}

void lane_on_need(exchange *self, party *writer, const note *need)
{
    lane *way = lane_find(writer, &need->channel);
    way = way ? way : lane_open(self, writer, &need->channel);
    lane_wake(self, way);
    way->wanted = need->size;
    way->ticket = need->ticket;
    /* Until the channel knows of the lane, another writer's close would not wait for its items. */
    if (way->confirmed && !way->sealed)
        grant(self, way);
}

void lane_on_credit(exchange *self, lane *credited, const note *credit)
{
    if (credited->source) {
        channel_take(self, credited->source, credit->count);
        return;
    }
    bool was_held_back = is_held_back(credited);
    credited->unread_batches -= credit->ticket;
    credited->confirmed = true;
    if (credited->wanted && !credited->sealed)
        grant(self, credited);
    if (was_held_back)
        lane_wake(self, credited);
    if (credit->count)
        exchange_tell(self, credited->writer, *credit);
}

static void detach(exchange *self, lane *way, uint64_t flags, p3l_error *error)
{
    if (way->sealed)
        return;
    flush(self, way);
    cut(self, way);
    set_ticking(self, way, false);
    way->sealed = true;
    lane_mail(self, way, (note){N_DETACH, .flags = flags, .error = error});
}

static void warn_writer(const exchange *self, const block *home)
{
    if (home) {
        head_of(self, home)->sealed = true;
        head_of(self, home)->spool.paused = true;
    }
}

void lane_on_seal(exchange *self, lane *sealed, const note *seal)
{
    const party *writer = sealed->writer;
    if ((seal->flags & NF_CLOSE) && sealed == lane_find(writer, &writer->output))
        exchange_mail(self, &(note){N_CANCEL, SUPERVISOR, .size = writer->number});
    if (sealed->source) {
        channel_close(self, sealed->source);
    } else if (!sealed->sealed) {
        warn_writer(self, sealed->current);
        warn_writer(self, sealed->spare);
        detach(self, sealed, 0, NULL);
        exchange_tell(self, sealed->writer, (note){N_SEAL, .channel = sealed->to});
    }
}

void lane_end(exchange *self, lane *ending, uint64_t flags, p3l_error *error)
{
    detach(self, ending, flags, error);
    if (ending->source)
        ending->source->splice = NULL;
    if (ending->current)
        block_release(ending->current);
    if (ending->spare)
        block_release(ending->spare);
    HASH_DEL(ending->writer->lanes, ending);
    free(ending);
}
