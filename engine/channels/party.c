/* Parties as they come and go, and their counters. */
#include "channels/exchange_state.h"

static desk *desk_of(const exchange *self, const party *owner)
{
    return owner->desk.type ? (desk *)(self->arena->writable + owner->desk.data) : NULL;
}

/* A party with no desk is told so by the lack of one. */
static party *party_new(exchange *self, uint64_t number, uint64_t node, uint64_t run)
{
    party *added = NEW(party);
    block *home = arena_alloc(self->arena, sizeof(desk));
    *added = (party){number, node, run, .desk = home ? batch_of_block(home) : (batch){0}};
    if (home)
        desk_of(self, added)->used = 0;
    HASH_ADD(hh, self->parties, number, sizeof number, added);
    return added;
}

void party_greet(exchange *self, uint64_t node, const note *hello)
{
    self->serves_driver |= !node;
    uint64_t number =
        node ? NODE_NUMBER(self->host, PARTY_OF_KERNELS | ++self->last_serial) : hello->party;
    party *added = party_new(self, number, node, hello->run);
    note welcome = {N_WELCOME, .items = added->desk};
    if (self->host == 0 && !self->serves_driver)
        welcome.error =
            error_new("usage", "a kernel of a skeleton that a process runs cannot use "
                               "a writer: return the item, and let the process send it");
    added->name = must_strdup("the main program");
    exchange_tell(self, added, welcome);
    p3l_error_free(welcome.error);
}

void party_adopt(exchange *self, const note *order)
{
    party *added = party_new(self, order->party, order->size, order->run);
    added->name = must_strdup(order->text);
    added->output = order->channel;
    if (order->flags & NF_SEQUENTIAL)
        turns_join(self, added, false);

    char *name = must_format("the input of %s", added->name);
    channel_open(added, INPUT_CHANNEL, name);
    added->last_opened = INPUT_CHANNEL;
    free(name);
    channel *output = channel_find(party_find(self, order->channel.port), order->channel.serial);
    if (output) {
        free(output->name);
        output->name = must_format("the output of %s", added->name);
    }

    exchange_tell(self, added,
                  (note){N_WELCOME, .flags = order->flags, .channel = order->channel,
                         .count = order->count, .items = added->desk});
    /* Nobody else has this address, so there is no close that its items could be overtaken by. */
    lane_open(self, added, &order->channel)->confirmed = true;
    lane_on_need(self, added, &(note){.channel = order->channel, .size = FIRST_LANE_BLOCK});
    exchange_mail(self, &(note){N_ANSWER, order->from, .ticket = order->ticket,
                                .channel = {added->number, INPUT_CHANNEL, order->count}});
}

static void keep_counters(exchange *self, const party *leaving)
{
    desk *counters = desk_of(self, leaving);
    size_t offset = 0;
    for (const counter *next; counters && (next = desk_next(counters, &offset));) {
        total *sum;
        HASH_FIND_STR(self->totals, next->name, sum);
        if (!sum) {
            sum = NEW(total);
            sum->name = must_strdup(next->name);
            HASH_ADD_KEYPTR(hh, self->totals, sum->name, strlen(sum->name), sum);
        }
        sum->count += next->count;
    }
}

void party_end(exchange *self, party *leaving, bool closes_output, p3l_error *error)
{
    while (leaving->lanes) {
        bool closes = closes_output && leaving->lanes == lane_find(leaving, &leaving->output);
        lane_end(self, leaving->lanes, closes ? NF_CLOSE : 0, error);
    }
    while (leaving->channels)
        channel_close(self, leaving->channels);
    keep_counters(self, leaving);
    turns_leave(self, leaving);
    HASH_DEL(self->parties, leaving);
    batch_release(&leaving->desk);
    batch_release(&leaving->scratch);
    batch_release(&leaving->answer);
    free(leaving->name);
    free(leaving->misses);
    free(leaving);
}

static void report(exchange *self, const note *order, const char *name, uint64_t count)
{
    exchange_mail(
        self, &(note){N_TALLY, order->from, .count = count, .ticket = order->ticket, .text = name});
}

void parties_survey(exchange *self, const note *order)
{
    for (const total *sum = self->totals; sum; sum = sum->hh.next)
        report(self, order, sum->name, sum->count);
    for (const party *live = self->parties; live; live = live->hh.next) {
        desk *counters = desk_of(self, live);
        size_t offset = 0;
        for (const counter *next; counters && (next = desk_next(counters, &offset));)
            report(self, order, next->name, __atomic_load_n(&next->count, __ATOMIC_RELAXED));
    }
    report(self, order, NULL, 0);
}
