/* The arena, the batches in it, and messages that name them. */
#include "scratch.h"
#include "seeded.h"

#include "transport/codec.h"

#define ARENA_TEST(test) cmocka_unit_test_setup_teardown(test, open_arena, close_arena)

static arena *shared;
static supply spare;
static region memory = {.supply = &spare};

static int open_arena(void **state)
{
    (void)state;
    return !(shared = arena_create(NULL));
}

/* Fails if a block has leaked. */
static int close_arena(void **state)
{
    (void)state;
    int leaked = (int)HASH_COUNT(shared->live);
    arena_free(shared);
    region_clear(&memory);
    supply_free(&spare);
    return leaked;
}

static batch capture(packing what)
{
    batch made;
    what.arena = shared;
    assert_true(batch_capture(shared, &what, &made, NULL));
    return made;
}

static const vector *open_strings(const batch *packed)
{
    items opened;
    assert_true(batch_open(shared, packed, &memory, &opened, NULL));
    assert_int_equal(opened.count, packed->count);
    return opened.data;
}

TEST(live_blocks_never_overlap)
{
    block *held[32] = {0};
    for (int round = 0; round < 2000; round++) {
        block **slot = &held[below(COUNT_OF(held))];
        if (*slot)
            block_release(*slot);
        uint64_t size = below(UINT64_C(1) << below(24));
        const block *made = *slot = arena_alloc(shared, size);
        assert_true(made->offset > 0 && made->size >= size);
        assert_ptr_equal(arena_find(shared, made->offset), made);
        for (block **other = held; other < held + COUNT_OF(held); other++)
            assert_true(
                other == slot || !*other ||
                !(block_holds(*other, made->offset, 1) || block_holds(made, (*other)->offset, 1)));
    }
    assert_true(shared->unused < GIB);
    assert_null(arena_alloc(shared, shared->size + 1));
    for (size_t i = 0; i < COUNT_OF(held); i++)
        block_release(held[i]);
}

TEST(free_blocks_give_their_pages_back_after_a_while)
{
    block *used = arena_alloc(shared, MIB);
    memset(shared->writable + used->offset, 1, MIB);
    block_release(used);
    struct stat status;
    fstat(shared->fd, &status);
    assert_true((uint64_t)status.st_blocks * 512 >= MIB);
    assert_int_equal(arena_trim(shared, now_ns() + 60 * SECOND), NEVER);
    fstat(shared->fd, &status);
    assert_true((uint64_t)status.st_blocks * 512 < MIB / 2);
}

TEST(any_slice_opens_to_its_own_items_and_origins)
{
    static const char text[] = "the quick brown fox jumps over the lazy dog";
    for (int round = 0; round < 200; round++) {
        vector words[30];
        origin origins[30];
        uint64_t count = 1 + below(30), start = below(count);
        for (size_t i = 0; i < count; i++) {
            words[i] = (vector){text + below(20), below(20)};
            origins[i] = (origin){round % 2 ? below(1000) : 100 + i};
        }
        batch rest = capture((packing){.items = {TYPE(BYTES), words, count},
                                       .lineage = {0, 100, round % 2 ? origins : NULL}});
        batch head = batch_take(&rest, start);
        batch_release(&head);
        const vector *opened = open_strings(&rest);
        lineage line = batch_lineage(shared, &rest, 0);
        for (size_t i = start; i < count; i++) {
            assert_int_equal(opened[i - start].len, words[i].len);
            assert_memory_equal(opened[i - start].data, words[i].data, words[i].len);
            assert_int_equal(origin_at(&line, i - start).position, origins[i].position);
        }
        batch_release(&rest);
    }
}

TEST(what_is_visible_goes_by_reference_and_keeps_its_block)
{
    batch large = batch_of_block(arena_alloc(shared, MIB));
    vector span = {shared->readable + large.data + 8, 1000};
    batch packed = capture((packing){NULL, large.holding, {TYPE(BYTES), &span, 1}});
    batch_release(&large);
    assert_ptr_equal(open_strings(&packed)->data, span.data);
    assert_int_equal(HASH_COUNT(shared->live), 2);
    batch_release(&packed);
}

TEST(only_neighbours_join)
{
    batch all = capture((packing){.items = {TYPE(I32), (int32_t[]){1, 2, 3, 4}, 4}});
    batch first = batch_view(&all, 0, 1), second = batch_view(&all, 1, 2);
    assert_false(batch_extend(&second, &first));
    assert_true(batch_extend(&first, &second));
    assert_int_equal(first.count, 3);
    batch_release(&all);
}

TEST(malformed_items_are_refused_both_ways)
{
    packing hollow = {shared, NULL, {TYPE(BYTES), &(vector){NULL, 3}, 1}};
    packing huge = {shared, NULL, {TYPE(BYTES), &(vector){"", P3L_MAX_ITEM_BYTES + 1}, 1}};
    uint64_t size;
    assert_false(batch_measure(&hollow, &size, NULL));
    assert_false(batch_measure(&huge, &size, NULL));
    batch packed = capture((packing){.items = {TYPE(BYTES), &(vector){"abc", 3}, 1}});
    ((vector *)(shared->writable + packed.data))->len = MIB;
    assert_false(batch_open(shared, &packed, &memory, &(items){0}, NULL));
    batch_release(&packed);
}

static writer encode_job(batch *input)
{
    p3l_error error = {"kernel", "bad", "stage", .item = 4, .raised = {{.i64 = -5}, P3L_T_I64}};
    message job = {M_JOB,
                   F_TRACED,
                   .job = UINT64_MAX,
                   .hop = 1,
                   .epoch = 9,
                   .hops = (hop[]){{1}, {2, .bytes = 6}},
                   .hop_count = 2,
                   .batches = input,
                   .batch_count = 1,
                   .orphans = &(orphan){1, 2, 3},
                   .orphan_count = 1,
                   .context = {TYPE(I64), 5, 0, -1, -2},
                   .error = &error,
                   .text = "/é"};
    writer out = {0};
    local_codec local = local_codec_for(shared);
    message_encode(&job, &local.codec, &out);
    return out;
}

TEST(a_message_arrives_as_it_was_sent_on_a_hub_and_on_a_node)
{
    batch input = capture((packing){.items = {TYPE(BYTES), &(vector){"abc", 3}, 1}});
    writer out = encode_job(&input);
    for (int on_hub = 0; on_hub < 2; on_hub++) {
        local_codec local = local_codec_for(on_hub ? shared : NULL);
        message got;
        assert_true(message_decode(&got, &local.codec, out.data, out.len));
        assert_true(got.flags == F_TRACED && got.job == UINT64_MAX && got.epoch == 9);
        assert_true(got.hops[1].bytes == 6 && got.orphans->count == 3 && got.context.step == -2);
        assert_true(got.error->item == 4 && got.error->raised.as.i64 == -5 && !got.error->host);
        assert_string_equal(got.error->stage, "stage");
        assert_string_equal(got.text, "/é");
        assert_memory_equal(open_strings(got.batches)->data, "abc", 3);
        message_free(&got);
    }
    batch_release(&input);
    free(out.data);
}

TEST(a_message_that_is_cut_short_or_names_a_freed_block_is_refused)
{
    batch input = capture((packing){.items = {TYPE(I32), (int32_t[]){1}, 1}});
    writer out = encode_job(&input);
    local_codec local = local_codec_for(shared);
    message got;
    for (size_t len = 0; len < out.len; len++)
        assert_false(message_decode(&got, &local.codec, out.data, len));
    batch_release(&input);
    assert_false(message_decode(&got, &local.codec, out.data, out.len));
    free(out.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(live_blocks_never_overlap),
        ARENA_TEST(free_blocks_give_their_pages_back_after_a_while),
        ARENA_TEST(any_slice_opens_to_its_own_items_and_origins),
        ARENA_TEST(what_is_visible_goes_by_reference_and_keeps_its_block),
        ARENA_TEST(only_neighbours_join),
        ARENA_TEST(malformed_items_are_refused_both_ways),
        ARENA_TEST(a_message_arrives_as_it_was_sent_on_a_hub_and_on_a_node),
        ARENA_TEST(a_message_that_is_cut_short_or_names_a_freed_block_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
