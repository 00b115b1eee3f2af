#include "channels/note.h"

#include <utlist.h>

message note_wrap(const note *self, uint64_t node, uint64_t to)
{
    return (message){M_PEER,
                     self->flags,
                     node,
                     to,
                     .run = self->run,
                     .part = self->kind,
                     .phase = self->party,
                     .loan = self->from,
                     .key = self->channel.port,
                     .index = self->channel.serial,
                     .turn = self->channel.capacity,
                     .count = self->count,
                     .seed = self->size,
                     .epoch = self->ticket,
                     .batches = (batch *)&self->items,
                     .batch_count = self->items.type != NULL,
                     .error = self->error,
                     .text = self->text};
}

note note_unwrap(const message *peer)
{
    return (note){peer->part < N_KINDS ? peer->part : 0,
                  peer->phase,
                  peer->loan,
                  peer->flags,
                  {peer->key, peer->index, peer->turn},
                  peer->count,
                  peer->seed,
                  peer->epoch,
                  peer->run,
                  peer->batch_count ? peer->batches[0] : (batch){0},
                  peer->error,
                  peer->text};
}

kept_note *note_keep(const note *self)
{
    kept_note *kept = NEW(kept_note);
    kept->note = *self;
    kept->note.items = batch_share(&self->items);
    kept->note.error = self->error ? p3l_error_copy(self->error) : NULL;
    kept->note.text = must_strdup(self->text);
    return kept;
}

void kept_note_free(kept_note *self)
{
    if (!self)
        return;
    batch_release(&self->note.items);
    p3l_error_free(self->note.error);
    free((void *)self->note.text);
    free(self);
}

void kept_notes_free(kept_note **list)
{
    kept_note *freed, *next;
    DL_FOREACH_SAFE (*list, freed, next)
        kept_note_free(freed);
    *list = NULL;
}

counter *desk_next(desk *self, size_t *offset)
{
    size_t used = min_u64(self->used, sizeof self->counters);
    if (*offset + sizeof(counter) >= used)
        return NULL;
    counter *found = (counter *)(self->counters + *offset);
    *offset += counter_size(strnlen(found->name, used - *offset - sizeof(counter)));
    return *offset <= used ? found : NULL;
}
