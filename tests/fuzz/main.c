/* fuzz --target=NAME [libFuzzer's options] CORPUS */
#include "fuzz.h"

#include <msgpuck.h>

arena *memory;
region scratch;

static void (*target)(const char *data, size_t len);
static const char *corpus;

static chunk *take_unless_huge(supply *self, size_t size)
{
    (void)self;
    chunk *large = size <= 4 * MIB ? NEW(chunk) : NULL;
    if (large)
        *large = (chunk){NULL, must_alloc(size), size};
    return large;
}

static void give_back(supply *self, chunk *large)
{
    (void)self;
    free(large->start);
    free(large);
}

void add_seed(const void *data, size_t len)
{
    static unsigned count;
    char *path = must_format("%s/seed-%u", corpus, ++count);
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, len, file) != len || fclose(file) != 0) {
        perror(path);
        exit(2);
    }
    free(path);
}

typedef struct labelled {
    int32_t id;
    float weight;
    vector label, samples;
} labelled;

const p3l_type *sample_record(void)
{
    static const field fields[] = {{"id", TYPE(I32), offsetof(labelled, id)},
                                   {"weight", TYPE(F32), offsetof(labelled, weight)},
                                   {"label", TYPE(BYTES), offsetof(labelled, label)},
                                   {"samples", TYPE(F64_ARRAY), offsetof(labelled, samples)}};
    return type_record("labelled", sizeof(labelled), fields, COUNT_OF(fields));
}

items sample_items(size_t number)
{
    static const double floats[] = {0.5, -2, 1e300};
    static const int64_t integers[40] = {3, 1, 4, 1, 5};
    static const vector words[] = {{"one", 3}, {NULL, 0}, {"three", 5}};
    static const labelled records[] = {{1, 2, {"a", 1}, {floats, 3}}, {-1, 0, {"bc", 2}}};
    static const vector lists[] = {{records, 2}, {records + 1, 1}};
    static const p3l_range range = {1, 2, 3};
    static const p3l_shared shared = {RESIDENT_SHARE, 0, 2, P3L_T_F64_ARRAY};
    static char table[32];
    static p3l_value values[] = {{.as.data = table, .kind = P3L_T_TABLE},
                                 {.as.boolean = true, .kind = P3L_T_BOOLEAN},
                                 {.as.i64 = -7, .kind = P3L_T_I64},
                                 {.as.f64 = 2.5, .kind = P3L_T_F64},
                                 {.as.data = "text", .kind = P3L_T_BYTES, .len = 4},
                                 {.as.data = floats, .kind = P3L_T_F64_ARRAY, .len = 3},
                                 {.as.data = &range, .kind = P3L_T_RANGE, .len = 1},
                                 {.as.data = &shared, .kind = P3L_T_SHARED, .len = 1}};
    values->len = mp_format(table, sizeof table, "{%s[%d%d]}", "key", 1, 2);
    const items all[SAMPLES] = {{TYPE(F64), floats, 3},
                                {TYPE(I64), integers, COUNT_OF(integers)},
                                {TYPE(I64), NULL, 9, 1, 2},
                                {TYPE(BYTES), words, 3},
                                {sample_record(), records, 2},
                                {type_vector_of(sample_record()), lists, 2},
                                {TYPE(VALUE), values, COUNT_OF(values)}};
    return all[number % SAMPLES];
}

__attribute__((visibility("default"))) int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
#define LIST_TARGET(name) {"--target=" #name, seed_##name, fuzz_##name},
    static const struct {
        const char *option;
        void (*seed)(void);
        void (*fuzz)(const char *data, size_t len);
    } targets[] = {TARGETS(LIST_TARGET)};
    static supply bounded = {take_unless_huge, give_back};
    scratch.supply = &bounded;
    memory = arena_create(NULL);
    for (size_t i = 0; memory && *argc > 2 && i < COUNT_OF(targets); i++)
        if (strcmp((*argv)[1], targets[i].option) == 0) {
            corpus = (*argv)[*argc - 1];
            target = targets[i].fuzz;
            targets[i].seed();
            return 0;
        }
    fputs("usage: fuzz --target=NAME [OPTIONS] CORPUS\n", stderr);
    exit(2);
}

__attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    target((const char *)data, len);
    region_clear(&scratch);
    return 0;
}
