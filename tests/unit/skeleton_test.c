/* Skeletons: their checks, expressions and images, and how the compiler cuts them. */
#include "scratch.h"

#include "compiler/graph.h"
#include "skeletons/image.h"

#define PARTS(...)                                                                                 \
    (p3l_skeleton *[]){__VA_ARGS__}, sizeof((p3l_skeleton *[]){__VA_ARGS__}) / sizeof(void *)
#define PIPE(...) compose((p3l_shape){P3L_S_PIPE, PARTS(__VA_ARGS__)})
#define OF(pattern, part, ...) compose((p3l_shape){P3L_S_##pattern, PARTS(part), __VA_ARGS__})
#define ZERO .init = {.kind = P3L_T_I64}

static plugin declared = {.refs = 1, .path = "/kernels.so"};
static p3l_skeleton *twice, *halve, *odd, *add, *total, **made;
static size_t made_count;
static p3l_error *refusal;

static p3l_skeleton *keep(p3l_skeleton *skeleton)
{
    return *APPEND(made, made_count) = skeleton;
}

static p3l_skeleton *compose(p3l_shape shape)
{
    p3l_error_free(refusal);
    refusal = NULL;
    return keep(p3l_compose(&shape, &refusal));
}

static int declare_kernels(void **state)
{
    (void)state;
    static const kernel_info kernels[] = {
        {&declared, "twice", P3L_FORM_KERNEL, TYPE(I64), TYPE(I64)},
        {&declared, "halve", P3L_FORM_KERNEL, TYPE(F64), TYPE(F64)},
        {&declared, "odd", P3L_FORM_KERNEL, TYPE(I64), TYPE(BOOLEAN)},
        {&declared, "add", P3L_FORM_OPERATOR, TYPE(I64), TYPE(I64)},
        {&declared, "total", P3L_FORM_SCAN, TYPE(I64), TYPE(I64), TYPE(I64)}};
    p3l_skeleton **seqs[] = {&twice, &halve, &odd, &add, &total};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        plugin_retain(&declared);
        *seqs[i] = keep(skeleton_seq(&kernels[i], NULL, NULL));
    }
    return 0;
}

/* Fails if a skeleton has kept its plugin. */
static int free_skeletons(void **state)
{
    (void)state;
    while (made_count > 0)
        p3l_skeleton_free(made[--made_count]);
    free(made);
    p3l_error_free(refusal);
    return declared.refs != 1;
}

static void assert_refused(const p3l_skeleton *skeleton, const char *kind, const char *cause)
{
    assert_null(skeleton);
    assert_string_equal(refusal->kind, kind);
    if (!strstr(refusal->message, cause))
        assert_string_equal(refusal->message, cause);
}

TEST(types_are_checked_through_farms_and_filters)
{
    assert_refused(PIPE(OF(FARM, twice), halve), "type", "gives i64, but seq(\"halve\") takes f64");
    assert_refused(PIPE(OF(FILTER, odd), halve), "type", "gives i64");
    assert_refused(OF(FILTER, twice), "type", "takes boolean");
    assert_refused(OF(FLATMAP, twice), "type", "list or packed array");
    assert_refused(OF(REDUCE, twice), "type", "'operator'");
    assert_refused(OF(REDUCE, add, .init = {{.f64 = 0.5}, P3L_T_F64}), "type", "init");
    assert_ptr_equal(p3l_input_type(OF(MAPVECTOR, halve)), TYPE(F64_ARRAY));
}

TEST(nestings_without_a_meaning_are_refused)
{
    assert_refused(OF(FARM, OF(SCAN, total, ZERO)), "usage", "scan cannot be inside a farm");
    assert_refused(OF(MAPVECTOR, OF(FILTER, odd)), "usage", "exactly one result");
    assert_refused(OF(FUSE, PIPE(OF(FILTER, odd), twice)), "usage", "last stage of a fuse");
    assert_refused(OF(SCAN, total), "usage", "initial state");
    p3l_skeleton *loose = OF(FARM, twice, .unordered = true), *scan = OF(SCAN, total, ZERO);
    assert_refused(PIPE(loose, scan), "usage", "unordered");
    assert_null(PIPE(loose, OF(REDUCE, add), scan)->unorders);
}

TEST(limits_are_named)
{
    assert_refused(OF(FARM, twice, .workers = P3L_MAX_NODES + 1), "limit", "4096");
    p3l_skeleton *deep = twice;
    for (int depth = 1; depth < P3L_MAX_NESTING; depth++)
        assert_non_null(deep = OF(FUSE, deep));
    assert_refused(OF(FUSE, deep), "limit", "200");
    graph_request wide = {OF(FARM, OF(FARM, twice, .workers = 64), .workers = 65)};
    assert_false(graph_compile(&(graph){0}, &wide, &refusal));
    assert_refused(NULL, "limit", "4160");
}

TEST(pipes_are_flat_and_parts_are_numbered_in_preorder)
{
    p3l_skeleton *farm = OF(FARM, twice, .workers = 3), *all = PIPE(PIPE(farm, twice), odd);
    char *expression = p3l_expression(all);
    assert_string_equal(expression, "farm(seq(\"twice\"), 3) .. seq(\"twice\") .. seq(\"odd\")");
    free(expression);
    const p3l_skeleton *order[] = {all, farm, twice, twice, odd};
    const image *packed = image_of(all);
    reader in = {packed->bytes, packed->bytes + packed->len};
    assert_int_equal(get_count(&in), COUNT_OF(order));
    for (unsigned i = 0; i < COUNT_OF(order); i++) {
        image_entry entry;
        assert_ptr_equal(skeleton_part(all, i), order[i]);
        assert_true(image_read_entry(&in, &entry));
        assert_string_equal(entry.name, order[i]->name);
    }
    assert_ptr_equal(in.next, in.end);
    assert_int_equal(packed->plugin_count, 1);
}

static bool same_image(p3l_skeleton *one, p3l_skeleton *other)
{
    return memcmp(image_of(one)->hash, image_of(other)->hash, HASH_SIZE) == 0;
}

TEST(an_image_changes_with_the_code_and_not_with_the_degree)
{
    assert_true(same_image(OF(FARM, twice, .workers = 2), OF(FARM, twice, .workers = 8)));
    assert_false(same_image(OF(REDUCE, add), OF(REDUCE, add, ZERO)));
    assert_false(same_image(keep(p3l_seq_foreign("f", "a", 1, NULL, NULL)),
                            keep(p3l_seq_foreign("f", "b", 1, NULL, NULL))));
}

/* `expected` has the degree of each stage, with | between segments. */
static void assert_cuts(graph_request request, const char *expected)
{
    graph compiled;
    request.default_degree = 4;
    assert_true(graph_compile(&compiled, &request, NULL));
    char cuts[256], *end = cuts;
    for (const segment *next = compiled.segments; next < compiled.segments + compiled.segment_count;
         next++)
        for (unsigned i = 0; i < next->count; i++)
            end += sprintf(end, "%u%s", compiled.stages[next->first + i].degree,
                           i + 1 < next->count ? " "
                           : next->cut         ? "|"
                                               : "");
    assert_string_equal(cuts, expected);
    graph_free(&compiled);
}

TEST(stateless_stages_share_a_segment)
{
    p3l_skeleton *nested = PIPE(twice, OF(FARM, PIPE(twice, OF(FARM, twice)), .workers = 3));
    assert_cuts((graph_request){nested}, "1 3 12");
    assert_cuts((graph_request){nested, .sequential = true}, "1|1|1");
    assert_cuts((graph_request){nested, .never_repeat = true}, "1|3|12");
    assert_cuts((graph_request){OF(FARM, OF(FUSE, PIPE(twice, twice)))}, "4");
    p3l_skeleton *six = PIPE(twice, twice, twice, twice, twice, twice);
    assert_cuts((graph_request){PIPE(six, six, six)}, "1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1|1 1");
}

TEST(a_segment_ends_where_the_scheduler_is_needed)
{
    assert_cuts((graph_request){PIPE(twice, OF(FILTER, odd), twice)}, "1 1|1");
    assert_cuts((graph_request){PIPE(twice, OF(SCAN, total, ZERO), twice, OF(REDUCE, add))},
                "1|1|1|4");
    assert_cuts((graph_request){PIPE(OF(MAPVECTOR, twice), OF(REDUCEVECTOR, add), twice)}, "4|4|1");
    assert_cuts((graph_request){PIPE(twice, OF(FARM, twice, .fresh = true), twice)}, "1|4|1");
    assert_cuts((graph_request){PIPE(OF(FARM, twice, .batch = 1), OF(FARM, twice, .batch = 2))},
                "4|4");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(types_are_checked_through_farms_and_filters),
        cmocka_unit_test(nestings_without_a_meaning_are_refused),
        cmocka_unit_test(limits_are_named),
        cmocka_unit_test(pipes_are_flat_and_parts_are_numbered_in_preorder),
        cmocka_unit_test(an_image_changes_with_the_code_and_not_with_the_degree),
        cmocka_unit_test(stateless_stages_share_a_segment),
        cmocka_unit_test(a_segment_ends_where_the_scheduler_is_needed),
    };
    return cmocka_run_group_tests(tests, declare_kernels, free_skeletons);
}
