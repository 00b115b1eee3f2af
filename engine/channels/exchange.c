/* Notes on their way through the exchange. */
#include "channels/exchange_state.h"

exchange *exchange_new(arena *memory, const exchange_io *io)
{
    exchange *self = NEW(exchange);
    *self = (exchange){memory, *io, .next_tick = NEVER};
    return self;
}

static void ignore(void *user, const message *letter)
{
    (void)user, (void)letter;
}

void exchange_free(exchange *self)
{
    self->io.send = ignore;
    while (self->parties)
        party_end(self, self->parties, false, NULL);
    total *next = self->totals;
    HASH_CLEAR(hh, self->totals);
    while (next) {
        total *freed = next;
        next = next->hh.next;
        free(freed->name);
        free(freed);
    }
    kept_notes_free(&self->inbox);
    kept_notes_free(&self->outbox);
    free(self->lost_hosts);
    free(self);
}

party *party_find(const exchange *self, uint64_t number)
{
    party *found;
    HASH_FIND(hh, self->parties, &number, sizeof number, found);
    return found;
}

static bool is_elsewhere(const exchange *self, const note *letter)
{
    return NODE_HOST(letter->party) != self->host;
}

void exchange_mail(exchange *self, const note *letter)
{
    kept_note *kept = note_keep(letter);
    if (is_elsewhere(self, letter) || letter->party == SUPERVISOR)
        DL_APPEND(self->outbox, kept);
    else
        DL_APPEND(self->inbox, kept);
}

void exchange_tell(exchange *self, party *listener, note letter)
{
    letter.party = listener->number;
    letter.run = listener->run;
    if (letter.kind != N_GO) {
        listener->told++;
        listener->ready = true;
    }
    if (listener->node) {
        message wrapped = note_wrap(&letter, listener->node, 0);
        self->io.send(self->io.user, &wrapped);
    } else {
        kept_note *kept = note_keep(&letter);
        DL_APPEND(self->outbox, kept);
    }
}

static void answer(exchange *self, party *asker, const note *question)
{
    note reply = {N_ANSWER, .ticket = question->ticket};
    if (question->kind == N_SCRATCH) {
        batch_release(&asker->scratch);
        block *fresh = arena_alloc(self->arena, question->size);
        asker->scratch = fresh ? batch_of_block(fresh) : (batch){0};
        asker->scratch.count = question->size;
        reply.items = asker->scratch;
    }
    exchange_tell(self, asker, reply);
}

static void end_lane(exchange *self, party *writer, const note *end)
{
    lane *ending = lane_find(writer, &end->channel);
    lane_end(self, ending ? ending : lane_open(self, writer, &end->channel), end->flags,
             end->error);
}

static void lose_host(exchange *self, const note *lost)
{
    *APPEND(self->lost_hosts, self->lost_count) = lost->size;
    for (party *next = self->parties; next; next = next->hh.next) {
        for (channel *target = next->channels; target; target = target->hh.next)
            channel_lose_host(self, target, lost);
        for (const lane *way = next->lanes; way; way = way->hh.next)
            if (NODE_HOST(way->to.port) == lost->size)
                exchange_mail(self, &(note){N_SEAL, next->number, .channel = way->to});
    }
}

static void on_reader_note(exchange *self, party *reader, const note *letter)
{
    channel *target = channel_find(reader, letter->channel.serial);
    if (!target)
        return;
    if (letter->kind == N_CLOSE) {
        channel_close(self, target);
        return;
    }
    channel_take(self, target, letter->count - target->taken);
    if (letter->kind == N_SPLICE)
        channel_splice(self, target, &(p3l_address){letter->from, letter->size});
}

static void on_lane_note(exchange *self, party *writer, const note *letter)
{
    lane *way = lane_find(writer, &letter->channel);
    if (way && letter->kind == N_FLUSH)
        lane_wake(self, way);
    else if (way && letter->kind == N_CREDIT)
        lane_on_credit(self, way, letter);
    else if (way)
        lane_on_seal(self, way, letter);
}

static void on_party_note(exchange *self, party *about, const note *letter)
{
    switch (letter->kind) {
    case N_BYE:
    case N_FINISH:
        party_end(self, about, letter->flags & NF_CLOSE, letter->error);
        break;
    case N_PING:
    case N_SCRATCH:
        answer(self, about, letter);
        break;
    case N_OPEN:
        about->last_opened = letter->channel.serial;
        channel_open(about, letter->channel.serial, letter->text);
        break;
    case N_TAKEN:
    case N_SPLICE:
    case N_CLOSE:
        on_reader_note(self, about, letter);
        break;
    case N_NEED:
        lane_on_need(self, about, letter);
        break;
    case N_FLUSH:
    case N_CREDIT:
    case N_SEAL:
        on_lane_note(self, about, letter);
        break;
    case N_END:
        end_lane(self, about, letter);
        break;
    case N_JOIN:
        turns_join(self, about, true);
        break;
    case N_ANSWER:
    case N_TALLY:
        if (letter->items.type) {
            batch_release(&about->answer);
            about->answer = batch_share(&letter->items);
        }
        exchange_tell(self, about, *letter);
        break;
    default:
        turns_receive(self, about, letter);
    }
}

static void handle(exchange *self, const note *letter)
{
    party *about = party_find(self, letter->party);
    if (letter->party == SUPERVISOR)
        exchange_mail(self, letter);
    else if (letter->kind == N_ADOPT)
        party_adopt(self, letter);
    else if (letter->kind == N_SURVEY)
        parties_survey(self, letter);
    else if (letter->kind == N_LOST)
        lose_host(self, letter);
    else if (letter->kind >= N_ATTACH && letter->kind <= N_DETACH)
        channel_receive(self, about, letter);
    else if (about)
        on_party_note(self, about, letter);
}

static void settle(exchange *self)
{
    for (kept_note *next; (next = self->inbox);) {
        DL_DELETE(self->inbox, next);
        handle(self, &next->note);
        kept_note_free(next);
    }
    turns_pass(self);
}

void exchange_receive(exchange *self, const message *letter)
{
    note opened = note_unwrap(letter);
    self->host = NODE_HOST(letter->to ? letter->to : letter->node);
    const party *parent = opened.kind == N_SPAWN ? party_find(self, opened.from) : NULL;
    if (parent)
        opened.items = parent->scratch;
    if (opened.kind == N_HELLO)
        party_greet(self, letter->node, &opened);
    else if (is_elsewhere(self, &opened))
        exchange_mail(self, &opened);
    else
        handle(self, &opened);
    settle(self);
}

void exchange_bury(exchange *self, uint64_t node)
{
    /* The supervisor says how a process ended. */
    party *candidate, *next;
    HASH_ITER (hh, self->parties, candidate, next)
        if (candidate->node == node && (candidate->number & PARTY_OF_KERNELS))
            party_end(self, candidate, false, NULL);
    settle(self);
}

bool exchange_deliver(exchange *self)
{
    uint64_t now = self->ticking ? now_ns() : 0;
    if (self->ticking && now >= self->next_tick) {
        lanes_tick(self, now);
        settle(self);
    }
    bool any = self->outbox != NULL;
    for (kept_note *next; (next = self->outbox);) {
        DL_DELETE(self->outbox, next);
        uint64_t to =
            is_elsewhere(self, &next->note) ? EXCHANGE_OF(NODE_HOST(next->note.party)) : 0;
        message wrapped = note_wrap(&next->note, EXCHANGE_OF(self->host), to);
        self->io.deliver(self->io.user, &wrapped);
        kept_note_free(next);
    }
    return any;
}

uint64_t exchange_deadline(const exchange *self)
{
    return self->outbox ? 0 : self->ticking ? self->next_tick : NEVER;
}
