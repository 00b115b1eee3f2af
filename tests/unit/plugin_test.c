#include "scratch_plugin.h"

#include "image/elf_file.h"

#include <sodium.h>

#define POINT                                                                                      \
    KERNEL_H "typedef struct { double x; p3l_bytes tag; } point; P3L_RECORD(point, x, tag);\n"

static const char every_part[] = POINT KERNEL(
    "twice",
    "2 * *in") "static int cut(p3l_ctx *c, const point_list *in, p3l_bytes_list *out) { return 0; }"
               "P3L_KERNEL(cut, point_list, bytes_list);"
               "static int total(p3l_ctx *c, point *state, const float *in, bool *out) { return 0; "
               "}"
               "P3L_SCAN(total, point, f32, boolean);"
               "static int draw(p3l_ctx *c, p3l_value *out) { return P3L_END; } P3L_SOURCE(draw, "
               "value);"
               "static int begin(p3l_ctx *c) { return 0; } P3L_SETUP(twice, begin, NULL);"
               "P3L_PARAMS(twice, point, .x = 1);";

static plugin *sample(void)
{
    build_plugin("k.c", every_part, "k.so", "-O0 -g0");
    plugin *built = plugin_read("k.so", NULL);
    assert_non_null(built);
    return built;
}

static void assert_refused(const char *bytes, size_t len, const char *reason)
{
    p3l_error *error = NULL;
    assert_null(plugin_parse("/some/k.so", bytes, len, &error));
    assert_contains(error->message, "/some/k.so");
    assert_error(&error, "plugin", reason);
}

static void assert_file_refused(const char *path, const char *reason)
{
    p3l_error *error = NULL;
    assert_null(plugin_read(path, &error));
    assert_error(&error, "plugin", reason);
}

TEST(hashes_with_blake2b)
{
    unsigned char hash[HASH_SIZE];
    char hex[2 * HASH_SIZE + 1];
    hash_bytes("abc", 3, hash);
    assert_string_equal(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash),
                        "bddd813c634239723171ef3fee98579b94964e3bb1cb3e427262c8c068d52319");
}

TEST(reads_declarations)
{
    plugin *file = sample();
    assert_int_equal(file->kernel_count, 4);
    const kernel_info *twice = plugin_find(file, "twice"), *cut = plugin_find(file, "cut");
    const kernel_info *total = plugin_find(file, "total"), *draw = plugin_find(file, "draw");
    assert_true(twice->plugin == file && twice->in == TYPE(I64) && twice->has_setup);
    assert_string_equal(twice->params->signature, "point/24{x:f64@0,tag:bytes@8}");
    assert_true(cut->in == type_vector_of(twice->params) && !cut->params && !cut->has_setup);
    assert_ptr_equal(cut->out, type_vector_of(TYPE(BYTES)));
    assert_true(total->state == twice->params && total->in == TYPE(F32));
    assert_true(!draw->in && draw->out == TYPE(VALUE));
    assert_string_equal(form_name(draw->form), "source");
    assert_null(plugin_find(file, "point"));
    plugin_release(file);
}

TEST(joins_translation_units)
{
    write_text("b.c", POINT "P3L_PARAMS(one, point, .x = 1);");
    build_plugin("a.c", POINT KERNEL("one", "1"), "k.so", "b.c");
    plugin *file = plugin_read("k.so", NULL);
    assert_string_equal(plugin_find(file, "one")->params->name, "point");
    plugin_release(file);

    write_text("b.c", KERNEL_H "typedef struct { double y; } point; P3L_RECORD(point, y);");
    build_plugin("a.c", POINT KERNEL("one", "1"), "k.so", "b.c");
    assert_file_refused("k.so", "record 'point' is declared in two different ways");
}

TEST(names_what_is_wrong_with_a_file)
{
    assert_file_refused("absent.so", "absent.so: No such file");
    assert_file_refused(".", "Is a directory");
    assert_int_equal(mkfifo("fifo.so", 0600), 0);
    assert_file_refused("fifo.so", "Not a regular file");
    assert_refused("", 0, "empty");
    assert_refused("print(1)\n", 9, "not an ELF");
    build_plugin("k.c", "int f(void) { return 1; }", "k.so", "");
    assert_file_refused("k.so", "declares no kernels");
    build_plugin("k.c", POINT KERNEL("one", "1") "P3L_PARAMS(won, point, .x = 1);", "k.so", "");
    assert_file_refused("k.so", "P3L_PARAMS names 'won'");
}

static elf_section manifest_of(const plugin *file)
{
    elf_file elf = {.bytes = file->bytes, .len = file->len};
    elf_section section;
    assert_null(elf_check(&elf));
    assert_true(elf_section_named(&elf, MANIFEST_SECTION, &section));
    return section;
}

static p3l_declaration *declaration_of(const plugin *file, const char *name)
{
    p3l_declaration *declared = (p3l_declaration *)(file->bytes + manifest_of(file).sh_offset);
    while (strcmp(declared->name, name) != 0)
        declared++;
    return declared;
}

TEST(names_what_is_wrong_with_a_manifest)
{
    plugin *file = sample();
    p3l_declaration *cut = declaration_of(file, "cut");
    strcpy(cut->out, "blob_list");
    assert_refused(file->bytes, file->len, "unknown type 'blob_list'");
    strcpy(cut->out, "i64");
    strcpy(cut->name, "draw");
    assert_refused(file->bytes, file->len, "'draw' is declared twice");
    declaration_of(file, "point")->fields[1].offset = 16;
    assert_refused(file->bytes, file->len, "record 'point'");
    memset(cut->name, 'x', sizeof cut->name);
    assert_refused(file->bytes, file->len, "longer than 63 bytes");
    cut->abi = 99;
    assert_refused(file->bytes, file->len, "ABI 99");
    assert_refused(file->bytes, file->len / 2, "truncated");
    ((ElfW(Ehdr) *)file->bytes)->e_machine ^= 1;
    assert_refused(file->bytes, file->len, "another architecture");
    plugin_release(file);
}

/* Under AddressSanitizer, a read past the bytes fails this too. */
TEST(survives_damage)
{
    plugin *file = sample();
    elf_section manifest = manifest_of(file);
    size_t sections = ((ElfW(Ehdr) *)file->bytes)->e_shoff;
    const size_t regions[][2] = {{0, sizeof(ElfW(Ehdr))},
                                 {sections, file->len - sections},
                                 {manifest.sh_offset, manifest.sh_size}};
    unsigned seed = 1, accepted = 0, rounds = 6000;
    for (unsigned round = 0; round < rounds; round++) {
        char *bytes = must_copy(file->bytes, file->len);
        const size_t *region = regions[round % COUNT_OF(regions)];
        for (size_t flips = 1 + region[1] / 300; flips > 0; flips--)
            bytes[region[0] + (size_t)rand_r(&seed) % region[1]] = (char)rand_r(&seed);
        p3l_error *error = NULL;
        plugin *parsed = plugin_parse("k.so", bytes, file->len, &error);
        assert_true(!parsed != !error);
        accepted += parsed != NULL;
        plugin_release(parsed);
        p3l_error_free(error);
        free(bytes);
    }
    assert_in_range(accepted, 1, rounds - 1);
    plugin_release(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(hashes_with_blake2b),
        SCRATCH_TEST(reads_declarations),
        SCRATCH_TEST(joins_translation_units),
        SCRATCH_TEST(names_what_is_wrong_with_a_file),
        SCRATCH_TEST(names_what_is_wrong_with_a_manifest),
        SCRATCH_TEST(survives_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
