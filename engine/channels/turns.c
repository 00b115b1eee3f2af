/*
 * Sequential mode: the driver and its processes take turns, in the order in which they started.
 * One has the turn until it yields. It is ready for another once it has been told anything since it
 * last looked, and stuck if it has said that only such a note can wake it.
 */
#include "channels/exchange_state.h"

void turns_join(exchange *self, party *joining, bool running)
{
    if (joining->takes_turns)
        return;
    joining->takes_turns = true;
    joining->waiting = !running;
    DL_APPEND(self->rota, joining);
    if (running && (!self->turn || self->turn->waiting))
        self->turn = joining;
}

void turns_leave(exchange *self, party *leaving)
{
    if (!leaving->takes_turns)
        return;
    if (self->turn == leaving)
        self->turn = leaving->prev == leaving ? NULL : leaving->prev;
    DL_DELETE(self->rota, leaving);
}

static party *next_ready(const exchange *self, const party *after)
{
    party *first = after && after->next ? after->next : self->rota, *candidate = first;
    do {
        if (candidate->waiting && candidate->ready)
            return candidate;
        candidate = candidate->next ? candidate->next : self->rota;
    } while (candidate != first);
    return NULL;
}

void turns_pass(exchange *self)
{
    party *chosen =
        self->rota && (!self->turn || self->turn->waiting) ? next_ready(self, self->turn) : NULL;
    if (!chosen)
        return;
    self->turn = chosen;
    chosen->waiting = chosen->stuck = false;
    exchange_tell(self, chosen, (note){N_GO, .flags = next_ready(self, chosen) ? NF_READY : 0});
}

static void add_miss(const exchange *self, party *waiter, const note *miss)
{
    const channel *awaited =
        channel_find(party_find(self, miss->channel.port), miss->channel.serial);
    char *before = waiter->misses;
    waiter->misses = must_format("%s%s%s %s", before ? before : "", before ? ", or " : "",
                                 miss->flags & NF_SENDING ? "for room in" : "for an item from",
                                 awaited ? awaited->name : "a channel");
    free(before);
}

static void check_for_deadlock(exchange *self, party *driver)
{
    const party *next;
    DL_FOREACH (self->rota, next)
        if (!next->waiting || next->ready || !next->stuck)
            return;
    char *text;
    size_t len;
    FILE *report = must_open_text(&text, &len);
    fputs("nothing can go on:", report);
    DL_FOREACH (self->rota, next)
        fprintf(report, "\n  %s waits %s", next->name, next->misses ? next->misses : "for a run");
    fclose(report);
    note verdict = {N_DEADLOCK, .error = error_new("deadlock", "%s", text)};
    exchange_tell(self, driver, verdict);
    p3l_error_free(verdict.error);
    free(text);
}

void turns_receive(exchange *self, party *sender, const note *letter)
{
    /* What a party waits for comes anew before each N_STUCK. */
    if (sender->stuck || letter->kind == N_YIELD) {
        free(sender->misses);
        sender->misses = NULL;
        sender->stuck = false;
    }
    if (letter->kind == N_YIELD) {
        sender->waiting = true;
        sender->ready = (letter->flags & NF_READY) || letter->count != sender->told;
    } else if (letter->kind == N_WAKE) {
        sender->ready = true;
    } else if (letter->kind == N_MISS) {
        add_miss(self, sender, letter);
    } else if (letter->kind == N_STUCK) {
        sender->stuck = true;
        if (!sender->node)
            check_for_deadlock(self, sender);
    }
}
