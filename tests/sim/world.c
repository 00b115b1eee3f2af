/* Time, chance and memory, and the loop that drives the scheduler. */
#include "sim.h"

enum { MOST_EVENTS = 3000000 };

typedef struct event {
    uint64_t time, serial;
    handler *handle;
    void *subject;
    message *letter;
} event;

typedef struct entry {
    uint64_t key;
    void *value;
    UT_hash_handle hh;
} entry;

world sim;

static event *agenda; /* a binary heap */
static size_t agenda_count, agenda_capacity;
static uint64_t last_serial;
static entry *notes;
static supply spare;
static region keepsakes = {.supply = &spare};

uint64_t below(uint64_t bound)
{
    return key_of_child(0, sim.random++) % bound;
}

bool one_in(uint64_t odds)
{
    return odds && below(odds) == 0;
}

uint64_t about(uint64_t typical)
{
    return typical / 2 + below(typical * (one_in(50) ? 100 : 1) + 1);
}

void *keepsake(size_t size)
{
    return memset(region_alloc(&keepsakes, size), 0, size);
}

void **note(topic about, uint64_t key)
{
    entry *found;
    key = mix(about, key);
    HASH_FIND_BYHASHVALUE(hh, notes, &key, sizeof key, (unsigned)key, found);
    if (!found) {
        found = keepsake(sizeof *found);
        found->key = key;
        HASH_ADD_BYHASHVALUE(hh, notes, key, sizeof key, (unsigned)key, found);
    }
    return &found->value;
}

uint64_t *values_at(uint64_t offset)
{
    return (uint64_t *)(sim.arena->writable + offset);
}

batch values_new(uint64_t count, uint64_t position, bool listed)
{
    batch made = batch_of_block(arena_alloc(sim.arena, count * (8 + listed * sizeof(origin))));
    made.type = TYPE(I64);
    made.count = count;
    made.position = position;
    made.origins = listed ? made.data + count * 8 : 0;
    made.bytes = count * 8;
    return made;
}

uint64_t value_in(const batch *items, uint64_t index)
{
    return items->data ? values_at(items->data)[index]
                       : (uint64_t)range_at(items->first, items->step, index);
}

uint64_t position_in(const batch *items, uint64_t index)
{
    lineage line = batch_lineage(sim.arena, items, 0);
    return origin_at(&line, index).position;
}

void set_position(const batch *items, uint64_t index, uint64_t position)
{
    if (items->origins)
        ((origin *)values_at(items->origins))[index] = (origin){position};
}

message *letter_copy(const message *original)
{
    message *copy = must_copy(original, sizeof *original);
    copy->hops = must_copy(copy->hops, copy->hop_count * sizeof(hop));
    copy->orphans = must_copy(copy->orphans, copy->orphan_count * sizeof(orphan));
    copy->batches = must_copy(copy->batches, copy->batch_count * sizeof(batch));
    for (size_t i = 0; i < copy->batch_count; i++)
        batch_share(&copy->batches[i]);
    batch_share(&copy->context);
    batch_share(&copy->target);
    copy->error = copy->error ? p3l_error_copy(copy->error) : NULL;
    return copy;
}

void letter_free(message *letter)
{
    if (!letter)
        return;
    for (size_t i = 0; i < letter->batch_count; i++)
        batch_release(&letter->batches[i]);
    batch_release(&letter->context);
    batch_release(&letter->target);
    p3l_error_free(letter->error);
    free(letter->hops);
    free(letter->orphans);
    free(letter->batches);
    free(letter);
}

static bool precedes(const event *one, const event *other)
{
    return one->time != other->time ? one->time < other->time : one->serial < other->serial;
}

void schedule(uint64_t time, handler *handle, void *subject, message *letter)
{
    if (agenda_count == agenda_capacity) {
        agenda_capacity = 2 * agenda_capacity + 64;
        agenda = must_realloc(agenda, agenda_capacity * sizeof *agenda);
    }
    event added = {time, ++last_serial, handle, subject, letter};
    size_t place = agenda_count++;
    for (; place > 0 && precedes(&added, &agenda[(place - 1) / 2]); place = (place - 1) / 2)
        agenda[place] = agenda[(place - 1) / 2];
    agenda[place] = added;
}

static event take_event(void)
{
    event first = agenda[0], last = agenda[--agenda_count];
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < agenda_count; place = child) {
        child += child + 1 < agenda_count && precedes(&agenda[child + 1], &agenda[child]);
        if (!precedes(&agenda[child], &last))
            break;
        agenda[place] = agenda[child];
    }
    agenda[place] = last;
    return first;
}

void post(uint64_t *lane, handler *handle, void *subject, const message *letter)
{
    *lane = max_u64(*lane, sim.now + about(sim.latency));
    schedule(*lane, handle, subject, letter_copy(letter));
}

static void start_client(void *budget, message *none)
{
    (void)none;
    client_start(*(uint64_t *)budget);
}

static void populate(void)
{
    static const uint64_t latencies[] = {5 * MICROSECOND, 50 * MICROSECOND, 2 * MILLISECOND};
    bool large = one_in(100);
    sim.latency = latencies[below(COUNT_OF(latencies))];
    sim.degree = large ? 1000 : 1 + below(one_in(8) ? 24 : 4);
    sim.hosts = 1 + below(3);
    sim.scheduler = scheduler_new(&hub_io, one_in(4) ? 2 : sim.degree);
    uint64_t *budget = keepsake(sizeof *budget);
    *budget = large ? 6000 : 20 + below(one_in(4) ? 1500 : 300);
    for (uint64_t left = one_in(4) && !large ? 2 + below(2) : 1; left > 0; left--)
        schedule(sim.now + (left - 1) * below(20 * MILLISECOND), start_client, budget, NULL);
    uint64_t horizon = sim.latency * (20 << below(8));
    sim.fault_odds = 3 << below(6);
    sim.faults_left = one_in(2) ? below(40) : 0;
    for (uint64_t left = one_in(2) ? 0 : 1 + below(8); left > 0; left--)
        schedule(sim.now + below(horizon), random_fault, NULL, NULL);
}

static void run_to_the_end(void)
{
    uint64_t deadline = NEVER;
    for (unsigned events = 0; agenda_count > 0 || deadline != NEVER; events++) {
        REQUIRE(events < MOST_EVENTS, "the runs go on without end");
        if (agenda_count == 0 || deadline < agenda->time) {
            sim.now = max_u64(sim.now, deadline);
        } else {
            event next = take_event();
            sim.now = next.time;
            next.handle(next.subject, next.letter);
            letter_free(next.letter);
            /* The driver pumps once for all that it finds waiting. */
            if (agenda_count > 0 && agenda->time < sim.now + 20 * MICROSECOND && !one_in(3))
                continue;
        }
        deadline = scheduler_pump(sim.scheduler, sim.now);
        for (client *next = sim.clients; next; next = next->next)
            client_look(next);
    }
}

void simulate(uint64_t seed)
{
    sim = (world){sim.verbose, p3l_scramble_(seed), SECOND, .arena = sim.arena};
    populate();
    run_to_the_end();
    for (client *next = sim.clients; next; next = next->next)
        REQUIRE(!next->run, "run %" PRIu64 " hangs", next->id);
    hub_check_end();
    scheduler_free(sim.scheduler);
    for (client *next = sim.clients; next; next = next->next)
        client_free(next);
    REQUIRE(!sim.arena->live, "a block is still referred to");
    HASH_CLEAR(hh, notes);
    region_clear(&keepsakes);
}
