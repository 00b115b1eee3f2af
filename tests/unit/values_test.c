#include "scratch.h"
#include "seeded.h"

#include "values/convert.h"
#include "values/table.h"

#include <math.h>
#include <msgpuck.h>

typedef struct tagged {
    int32_t id;
    vector tag;
} tagged;

static supply spare;
static region memory = {.supply = &spare};

static const p3l_type *tagged_type(void)
{
    const field fields[] = {{"id", TYPE(I32), 0}, {"tag", TYPE(BYTES), offsetof(tagged, tag)}};
    return type_record("tagged", sizeof(tagged), fields, 2);
}

static int free_memory(void **state)
{
    (void)state;
    region_clear(&memory);
    supply_free(&spare);
    return 0;
}

static vector filled(region *from, int byte)
{
    size_t size = 1 + below(below(8) ? 300 : 600 * KIB);
    void *data = region_alloc(from, size);
    assert_int_equal((uintptr_t)data % 16, 0);
    return (vector){memset(data, byte, size), size};
}

static void assert_filled(vector span, int byte)
{
    const unsigned char *bytes = span.data;
    assert_int_equal(bytes[0], byte);
    assert_int_equal(memcmp(bytes, bytes + 1, span.len - 1), 0);
}

TEST(a_release_leaves_all_below_its_level)
{
    enum { DEPTH = 64 };
    mark levels[DEPTH];
    vector spans[DEPTH];
    int depth = 0;
    for (int round = 0; round < 1000; round++) {
        if (depth < DEPTH && below(5)) {
            levels[depth] = region_mark(&memory);
            spans[depth] = filled(&memory, depth);
            depth++;
        } else if (depth > 0) {
            depth = (int)below(depth);
            region_release(&memory, levels[depth]);
        }
        for (int i = 0; i < depth; i++)
            assert_filled(spans[i], i);
    }
}

TEST(a_rescue_saves_what_lies_above_the_level_and_moves_nothing_else)
{
    for (int round = 0; round < 100; round++) {
        region temp = {.supply = &spare};
        vector lower = filled(&temp, 1);
        mark level = region_mark(&temp);
        tagged *list = region_alloc(&temp, 4 * sizeof *list);
        for (int i = 0; i < 4; i++)
            list[i] = (tagged){i, i ? filled(&temp, 1 + i) : lower};
        vector item = {list, 4};
        assert_true(region_rescue(&temp, level, type_vector_of(tagged_type()), &item, 1, &memory));
        for (int i = 0; i < 20; i++)
            filled(&temp, 0xff);
        const tagged *saved = item.data;
        assert_ptr_equal(saved->tag.data, lower.data);
        for (int i = 0; i < 4; i++) {
            assert_int_equal(saved[i].id, i);
            assert_filled(saved[i].tag, 1 + i);
        }
        region_clear(&temp);
        region_clear(&memory);
    }
}

TEST(types_are_interned_and_spelled_by_their_signature)
{
    const p3l_type *types[] = {TYPE(F32_ARRAY), tagged_type(), type_vector_of(tagged_type())};
    assert_string_equal(types[2]->signature, "[tagged/24{id:i32@0,tag:bytes@8}]");
    assert_ptr_equal(type_vector_of(TYPE(F32)), types[0]);
    for (size_t i = 0; i < COUNT_OF(types); i++)
        assert_ptr_equal(type_from_signature(types[i]->signature, strlen(types[i]->signature)),
                         types[i]);
    const char *unsound[] = {"",
                             "i65",
                             "r/8{}",
                             "r/8{a:i64@4}",
                             "r/4{a:i64@0}",
                             "r/16{a:value@0}",
                             "r/8{a:i64@0,b:i32@4}",
                             "r r/1{a:u8@0}"};
    for (size_t i = 0; i < COUNT_OF(unsound); i++)
        assert_null(type_from_signature(unsound[i], strlen(unsound[i])));
}

static void assert_refused(items in, const p3l_type *to, size_t good, const char *cause)
{
    converter change = {&memory};
    assert_int_equal(convert(&change, &in, to, region_alloc(&memory, in.count * to->size)), good);
    assert_non_null(strstr(change.error->message, cause));
    p3l_error_free(change.error);
}

TEST(numbers_convert_only_where_nothing_is_lost)
{
    assert_refused((items){TYPE(I64), (int64_t[]){0, 255, 256}, 3}, TYPE(U8), 2, "256");
    assert_refused((items){TYPE(I64), NULL, 9, INT32_MAX - 3, 1}, TYPE(I32), 4, "2147483648");
    assert_refused((items){TYPE(F64), (double[]){-3, 2.5}, 2}, TYPE(I64), 1, "2.5");
    assert_refused((items){TYPE(F64), (double[]){-0x1p63, 0x1p63}, 2}, TYPE(I64), 1, "i64");
    assert_refused((items){TYPE(F64), (double[]){NAN}, 1}, TYPE(I32), 0, "nan");
    assert_refused((items){TYPE(BOOLEAN), (bool[]){true}, 1}, TYPE(I64), 0, "boolean");
}

TEST(lists_of_records_go_to_tables_and_back)
{
    const p3l_type *type = type_vector_of(tagged_type());
    for (int round = 0; round < 100; round++) {
        tagged list[20];
        vector there = {list, below(COUNT_OF(list))}, back;
        for (size_t i = 0; i < there.len; i++)
            list[i] = (tagged){(int32_t)below(UINT32_MAX), {"a\0cdefgh", below(9)}};
        converter change = {&memory};
        p3l_value table;
        assert_int_equal(convert(&change, &(items){type, &there, 1}, TYPE(VALUE), &table), 1);
        assert_true(table_is_valid(table.as.data, table.len));
        assert_false(table_is_valid(table.as.data, table.len - 1));
        assert_int_equal(convert(&change, &(items){TYPE(VALUE), &table, 1}, type, &back), 1);
        assert_int_equal(back.len, there.len);
        for (size_t i = 0; i < there.len; i++) {
            const tagged *got = (const tagged *)back.data + i;
            assert_int_equal(got->id, list[i].id);
            assert_int_equal(got->tag.len, list[i].tag.len);
            assert_memory_equal(got->tag.data, list[i].tag.data, got->tag.len);
        }
    }
}

TEST(a_record_needs_all_its_fields_and_an_overlay_only_some)
{
    char bytes[64];
    p3l_value table = {.as.data = bytes, .kind = P3L_T_TABLE};
    table.len = mp_format(bytes, sizeof bytes, "{%s%d}", "id", 7);
    assert_refused((items){TYPE(VALUE), &table, 1}, tagged_type(), 0, "'tag' of tagged is missing");
    tagged record = {1, {"kept", 4}};
    assert_true(convert_overlay(&(converter){&memory}, &table, tagged_type(), &record));
    assert_int_equal(record.id, 7);
    assert_string_equal(record.tag.data, "kept");
    table.len = mp_format(bytes, sizeof bytes, "{%s%d}", "di", 7);
    assert_refused((items){TYPE(VALUE), &table, 1}, tagged_type(), 0, "no field 'di'");
}

TEST(a_table_with_a_false_length_is_not_valid)
{
    assert_false(table_is_valid("\x92\xdd\xff\xff\xff\xff", 6));
    assert_false(table_is_valid("\x91\xdf\x80\0\0\0", 6));
    assert_true(table_is_valid("\x91\xdf\0\0\0\0", 6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_leaves_all_below_its_level),
        cmocka_unit_test(a_rescue_saves_what_lies_above_the_level_and_moves_nothing_else),
        cmocka_unit_test(types_are_interned_and_spelled_by_their_signature),
        cmocka_unit_test(numbers_convert_only_where_nothing_is_lost),
        cmocka_unit_test(lists_of_records_go_to_tables_and_back),
        cmocka_unit_test(a_record_needs_all_its_fields_and_an_overlay_only_some),
        cmocka_unit_test(a_table_with_a_false_length_is_not_valid),
    };
    return cmocka_run_group_tests(tests, NULL, free_memory);
}
