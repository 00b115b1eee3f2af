/* The reading end of a channel: batches until they have been read, and credits for their lanes. */
#include "channels/exchange_state.h"

channel *channel_find(const party *reader, uint64_t serial)
{
    channel *found = NULL;
    if (reader)
        HASH_FIND(hh, reader->channels, &serial, sizeof serial, found);
    return found;
}

channel *channel_open(party *reader, uint64_t serial, const char *name)
{
    channel *opened = channel_find(reader, serial);
    if (!opened) {
        opened = NEW(channel);
        *opened = (channel){serial, reader};
        HASH_ADD(hh, reader->channels, serial, sizeof serial, opened);
    }
    free(opened->name);
    opened->name = must_strdup(name ? name : "a channel");
    return opened;
}

static p3l_address address_of(const channel *self)
{
    return (p3l_address){self->reader->number, self->serial};
}

static void seal_lanes(exchange *self, const channel *target, uint64_t flags)
{
    for (size_t i = 0; i < target->writer_count; i++)
        exchange_mail(self, &(note){N_SEAL, target->writers[i], .flags = flags,
                                    .channel = address_of(target)});
}

static void pass_on(exchange *self, const channel *target, batch items, uint64_t size)
{
    if (target->splice)
        lane_mail(self, target->splice, (note){N_BATCH, .size = size, .items = items});
    else
        exchange_tell(self, target->reader,
                      (note){N_ITEMS, .channel = address_of(target), .size = size, .items = items});
}

static void pass_end(exchange *self, const channel *target)
{
    if (target->splice)
        lane_end(self, target->splice, NF_CLOSE, target->error);
    else
        exchange_tell(self, target->reader,
                      (note){N_ENDED, .channel = address_of(target), .error = target->error});
}

static size_t find_writer(const channel *self, uint64_t writer)
{
    size_t index = 0;
    while (index < self->writer_count && self->writers[index] != writer)
        index++;
    return index;
}

static void detach(exchange *self, channel *target, const note *letter)
{
    size_t index = find_writer(target, letter->from);
    if (index < target->writer_count)
        target->writers[index] = target->writers[--target->writer_count];
    if (!target->ending && (letter->error || (letter->flags & NF_CLOSE))) {
        target->ending = true;
        target->error = letter->error ? p3l_error_copy(letter->error) : NULL;
        seal_lanes(self, target, 0);
    }
    if (target->ending && !target->ended && target->writer_count == 0) {
        target->ended = true;
        pass_end(self, target);
    }
}

void channel_receive(exchange *self, party *reader, const note *letter)
{
    uint64_t serial = letter->channel.serial;
    channel *target = channel_find(reader, serial);
    if (letter->kind == N_ATTACH) {
        /* An item in shared memory can carry a writer here before N_OPEN has left its socket. */
        if (!target && reader && serial > reader->last_opened)
            target = channel_open(reader, serial, NULL);
        bool is_open = target && !target->ending;
        if (is_open)
            *APPEND(target->writers, target->writer_count) = letter->from;
        exchange_mail(self, &(note){is_open ? N_CREDIT : N_SEAL, letter->from,
                                    .flags = target ? 0 : NF_CLOSE, .channel = letter->channel});
    } else if (target && letter->kind == N_DETACH) {
        detach(self, target, letter);
    } else if (target && !target->ended && letter->items.type == TYPE(VALUE)) {
        kept_note *kept = note_keep(letter);
        DL_APPEND(target->unread, kept);
        pass_on(self, target, letter->items, letter->size);
    }
}

void channel_take(exchange *self, channel *target, uint64_t count)
{
    note credit = {N_CREDIT, .channel = address_of(target)};
    for (kept_note *first; count > 0 && (first = target->unread);) {
        if (credit.count && credit.party != first->note.from) {
            exchange_mail(self, &credit);
            credit.count = credit.size = credit.ticket = 0;
        }
        uint64_t taken = min_u64(count, first->note.items.count - target->taken_of_first);
        credit.party = first->note.from;
        credit.count += taken;
        count -= taken;
        target->taken += taken;
        target->taken_of_first += taken;
        if (target->taken_of_first < first->note.items.count)
            break;
        credit.size += first->note.size;
        credit.ticket++;
        target->taken_of_first = 0;
        batch_release(&target->last);
        target->last = batch_share(&first->note.items);
        DL_DELETE(target->unread, first);
        kept_note_free(first);
    }
    if (credit.count)
        exchange_mail(self, &credit);
}

/* The credits of the other channel become this one's, so a splice adds no buffer. */
void channel_splice(exchange *self, channel *source, const p3l_address *to)
{
    source->splice = lane_open(self, source->reader, to);
    source->splice->source = source;
    uint64_t read = source->taken_of_first;
    for (const kept_note *next = source->unread; next; next = next->next, read = 0)
        pass_on(self, source, batch_view(&next->note.items, read, next->note.items.count - read),
                next->note.size);
    if (source->ended)
        pass_end(self, source);
}

void channel_close(exchange *self, channel *closing)
{
    seal_lanes(self, closing, NF_CLOSE);
    if (closing->splice)
        lane_end(self, closing->splice, NF_CLOSE, NULL);
    HASH_DEL(closing->reader->channels, closing);
    kept_notes_free(&closing->unread);
    batch_release(&closing->last);
    p3l_error_free(closing->error);
    free(closing->writers);
    free(closing->name);
    free(closing);
}

void channel_lose_host(exchange *self, channel *target, const note *lost)
{
    for (size_t i = target->writer_count; i-- > 0;)
        if (NODE_HOST(target->writers[i]) == lost->size)
            detach(self, target, &(note){.from = target->writers[i], .error = lost->error});
}
