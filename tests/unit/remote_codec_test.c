#include "scratch.h"

#include "transport/remote_codec.h"

/* One end of a link, with at most one resident. */
typedef struct side {
    resident_store store;
    arena *arena;
    context_cache contexts;
    block *resident;
} side;

static side sender, receiver;

static block *find_resident(resident_store *store, uint64_t id)
{
    block *only = CONTAINER_OF(store, side, store)->resident;
    return only && only->resident == id ? only : NULL;
}

static int open_sides(void **state)
{
    (void)state;
    alarm(TEST_SECONDS);
    sender = (side){{find_resident}, arena_create(NULL)};
    receiver = (side){{find_resident}, arena_create(NULL)};
    block_release(arena_alloc(receiver.arena, MIB)); /* so that their offsets differ */
    return 0;
}

/* Fails if a block has leaked. */
static int close_side(side *self)
{
    for (size_t i = 0; i < CONTEXT_SLOTS; i++)
        batch_release(&self->contexts.slots[i]);
    if (self->resident)
        block_release(self->resident);
    int leaked = (int)HASH_COUNT(self->arena->live);
    arena_free(self->arena);
    return leaked;
}

static int close_sides(void **state)
{
    (void)state;
    return close_side(&sender) + close_side(&receiver);
}

static const char *add_resident(side *self, const char *text)
{
    self->resident = arena_alloc(self->arena, strlen(text));
    self->resident->resident = 7;
    arena_fill(self->arena, self->resident->offset, text, strlen(text));
    return self->arena->readable + self->resident->offset;
}

static batch capture(const p3l_type *type, const void *data, size_t count, const origin *origins)
{
    holding *visible = holding_new();
    if (sender.resident)
        holding_add(visible, sender.resident);
    packing what = {sender.arena, visible, {type, data, count}, {.listed = origins}};
    batch made;
    assert_true(batch_capture(sender.arena, &what, &made, NULL));
    holding_release(visible);
    return made;
}

/* Changes byte `damaged` of the head and body, if they have that many. Returns the body's size. */
static size_t cross(const message *letter, size_t damaged, message *arrived, arrival *fate)
{
    shipment sent = shipment_of(letter, sender.arena, &sender.store, &sender.contexts);
    batch body = batch_of_block(arena_alloc(receiver.arena, sent.body_size));
    char *bytes = receiver.arena->writable + body.data, *end = bytes;
    for (size_t i = 0; i < sent.extent_count; i++)
        end = mempcpy(end, sender.arena->readable + sent.body[i].offset, sent.body[i].size);
    size_t size = body.count = sent.body_size;
    if (damaged < sent.head.len + size) {
        char *victim = damaged < size ? bytes + damaged : sent.head.data + (damaged - size);
        *victim = (char)(*victim ^ 0x45);
    }
    *fate = arrival_decode(arrived, (reader){sent.head.data, sent.head.data + sent.head.len}, &body,
                           receiver.arena, &receiver.store, &receiver.contexts);
    batch_release(&body);
    shipment_free(&sent);
    return size;
}

static size_t cross_whole(const message *letter, message *arrived)
{
    arrival fate;
    size_t size = cross(letter, SIZE_MAX, arrived, &fate);
    assert_int_equal(fate, ARRIVAL_WHOLE);
    return size;
}

static void assert_strings(const batch *arrived, const char *first, const char *second)
{
    supply heap = {0};
    region memory = {.supply = &heap};
    items opened;
    assert_true(batch_open(receiver.arena, arrived, &memory, &opened, NULL));
    const vector *strings = opened.data;
    assert_int_equal(opened.count, 2);
    assert_int_equal(strings[0].len, strlen(first));
    assert_memory_equal(strings[0].data, first, strlen(first));
    assert_int_equal(strings[1].len, strlen(second));
    assert_memory_equal(strings[1].data, second, strlen(second));
    region_clear(&memory);
    supply_free(&heap);
}

TEST(sends_only_what_a_slice_reaches)
{
    vector strings[] = {{"left out", 8}, {"one", 3}, {"and another", 11}};
    origin origins[] = {{1, 10}, {2, 20}, {3, 30}};
    batch all = capture(TYPE(BYTES), strings, 3, origins), slice = batch_view(&all, 1, 2);
    message arrived;
    size_t size = cross_whole(
        &(message){M_LEND, .batches = &slice, .batch_count = 1, .target = all}, &arrived);
    assert_int_equal(size, 2 * sizeof(origin) + 2 * sizeof(vector) + 8 + 16);
    assert_strings(arrived.batches, "one", "and another");
    assert_int_equal(batch_lineage(receiver.arena, arrived.batches, 0).listed[1].key, 30);
    assert_null(arrived.target.type);
    message_free(&arrived);
    batch_release(&all);
}

TEST(sends_a_range_as_its_bounds)
{
    batch range = {TYPE(I64), P3L_ENDLESS, 0, -5, 3};
    message arrived;
    assert_int_equal(cross_whole(&(message){M_LEND, .batches = &range, .batch_count = 1}, &arrived),
                     0);
    assert_memory_equal(arrived.batches, &range, offsetof(batch, holding));
    message_free(&arrived);
}

TEST(sends_integers_in_as_few_bytes_as_hold_them)
{
    enum { COUNT = 1000 };
    static origin origins[COUNT] = {[COUNT - 1] = {5, 6}};
    const struct {
        int64_t first, last;
        size_t width;
    } cases[] = {{0, 127, 1},       {0, -128, 1},      {0, 128, 2},
                 {0, -32768, 2},    {0, -32769, 4},    {0, INT32_MAX, 4},
                 {1, INT32_MIN, 8}, {0, INT64_MIN, 8}, {INT64_MAX, INT64_MIN, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t numbers[COUNT];
        for (size_t j = 0; j < COUNT; j++)
            numbers[j] = j == (i % 2 ? 300 : COUNT - 1) ? cases[i].last : cases[i].first;
        batch items = capture(TYPE(I64), numbers, COUNT, origins);
        message arrived;
        size_t size =
            cross_whole(&(message){M_RESULT, .batches = &items, .batch_count = 1}, &arrived);
        assert_int_equal(size, COUNT * cases[i].width + sizeof origins);
        const char *base = receiver.arena->readable;
        assert_memory_equal(base + arrived.batches->data, numbers, sizeof numbers);
        assert_memory_equal(base + arrived.batches->origins, origins, sizeof origins);
        message_free(&arrived);
        batch_release(&items);
    }
}

TEST(names_a_resident_instead_of_sending_it)
{
    vector strings[] = {{add_resident(&sender, "stays at home") + 9, 4}, {"goes", 4}};
    batch items = capture(TYPE(BYTES), strings, 2, NULL);
    message arrived, letter = {M_RESULT, .batches = &items, .batch_count = 1};
    arrival fate;
    cross(&letter, SIZE_MAX, &arrived, &fate);
    assert_int_equal(fate, ARRIVAL_STALE);
    add_resident(&receiver, "stays at HOME");
    cross_whole(&letter, &arrived);
    assert_strings(arrived.batches, "HOME", "goes");
    message_free(&arrived);
    batch_release(&items);
}

TEST(sends_the_context_of_a_loan_once)
{
    static double grid[10000] = {[9999] = 2.5};
    message arrived, job = {M_JOB, .work = WORK_CELLS, .hops = &(hop){1}, .hop_count = 1};
    for (int loan = 0; loan < 2 * CONTEXT_SLOTS; loan++) {
        grid[0] = loan;
        job.context = capture(TYPE(F64), grid, COUNT_OF(grid), NULL);
        for (int i = 0; i < 3; i++) {
            assert_int_equal(cross_whole(&job, &arrived), i == 0 ? sizeof grid : 0);
            assert_memory_equal(receiver.arena->readable + arrived.context.data, grid, sizeof grid);
            message_free(&arrived);
        }
        batch_release(&job.context);
    }
}

TEST(refuses_a_malformed_table)
{
    p3l_value table = {.as.data = "\x93\x01\x02", .kind = P3L_T_TABLE, .len = 3};
    batch items = capture(TYPE(VALUE), &table, 1, NULL);
    message arrived;
    arrival fate;
    cross(&(message){M_RESULT, .batches = &items, .batch_count = 1}, SIZE_MAX, &arrived, &fate);
    assert_int_equal(fate, ARRIVAL_DAMAGED);
    batch_release(&items);
}

TEST(lets_no_damage_lead_outside_the_batch)
{
    p3l_value values[] = {{.as.data = "\x92\x01\xa1x", .kind = P3L_T_TABLE, .len = 4},
                          {.as.data = add_resident(&sender, "far"), .kind = P3L_T_BYTES, .len = 3},
                          {.as.data = (double[]){1, 2}, .kind = P3L_T_F64_ARRAY, .len = 2}};
    add_resident(&receiver, "far");
    batch sent = capture(TYPE(VALUE), values, COUNT_OF(values), NULL);
    supply heap = {0};
    region memory = {.supply = &heap};
    unsigned refused = 0;
    for (size_t damaged = 0; damaged < 200; damaged++) {
        message arrived;
        arrival fate;
        items opened;
        cross(&(message){M_RESULT, .batches = &sent, .batch_count = 1}, damaged, &arrived, &fate);
        refused += fate != ARRIVAL_WHOLE;
        if (fate != ARRIVAL_WHOLE)
            continue;
        assert_true(batch_open(receiver.arena, arrived.batches, &memory, &opened, NULL));
        message_free(&arrived);
    }
    assert_in_range(refused, 20, 180);
    region_clear(&memory);
    supply_free(&heap);
    batch_release(&sent);
}

#define CODEC_TEST(test) cmocka_unit_test_setup_teardown(test, open_sides, close_sides)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CODEC_TEST(sends_only_what_a_slice_reaches),
        CODEC_TEST(sends_a_range_as_its_bounds),
        CODEC_TEST(sends_integers_in_as_few_bytes_as_hold_them),
        CODEC_TEST(names_a_resident_instead_of_sending_it),
        CODEC_TEST(sends_the_context_of_a_loan_once),
        CODEC_TEST(refuses_a_malformed_table),
        CODEC_TEST(lets_no_damage_lead_outside_the_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
