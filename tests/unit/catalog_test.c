#include "scratch_plugin.h"

#include "image/catalog.h"

/* Its cache is in the scratch folder, and its compiler adds a byte to the file `runs`. */
static catalog *new_catalog(void)
{
    char *cache = path_absolute("cache"), *headers = must_format("%s/include", test_prefix());
    setenv("XDG_CACHE_HOME", cache, 1);
    shell(
        "mkdir -p prefix/lib/p3l tmp; : > runs;"
        "printf '#!/bin/sh\\nprintf x >> runs\\nexec cc \"$@\"\\n' > counting; chmod +x counting");
    setenv("CC", "./counting -pipe", 1);
    setenv("TMPDIR", "tmp", 1);
    assert_int_equal(symlink(headers, "prefix/include"), 0);
    free(headers);
    free(cache);
    return catalog_new("prefix");
}

static void load(catalog *kernels, const char *path, const char *flags)
{
    p3l_error *error = NULL;
    catalog_load(kernels, path, flags, &error);
    assert_no_error(error);
}

static void assert_load_fails(catalog *kernels, const char *path, const char *part)
{
    p3l_error *error = NULL;
    assert_false(catalog_load(kernels, path, NULL, &error));
    assert_error(&error, "plugin", part);
}

/* Releases the kernel's plugin. */
static int64_t result_of(const kernel_info *kernel)
{
    assert_non_null(kernel);
    loader *plugins = loader_new();
    plugin *file = kernel->plugin;
    int64_t result =
        call_kernel(loader_open(plugins, file->path, file->hash, file->bytes, file->len, NULL),
                    kernel->name, 0);
    loader_free(plugins);
    plugin_release(file);
    return result;
}

static void assert_loads_as(catalog *kernels, const char *flags, int64_t result, const char *runs)
{
    load(kernels, "my ké.c", flags);
    assert_int_equal(result_of(catalog_find(kernels, "answer", NULL)), result);
    assert_file("runs", runs);
}

TEST(compiles_only_when_an_input_changes)
{
    catalog *kernels = new_catalog();
    write_text("my ké.c", KERNEL_H "#include \"a b.h\"\n" KERNEL("answer", "BASE + EXTRA"));
    write_text("a b.h", "#include \"inner.h\"\n");
    write_text("inner.h", "#define BASE 10\n");
    assert_loads_as(kernels, "-DEXTRA=1", 11, "x");
    assert_loads_as(kernels, "-DEXTRA=1", 11, "x");
    shell("touch inner.h");
    assert_loads_as(kernels, " '-DEXTRA=1' ", 11, "x");
    assert_int_equal(catalog_generation(kernels), 0);

    shell("cp -p inner.h old.h; echo '#define BASE 20' > inner.h; touch -r old.h inner.h");
    assert_loads_as(kernels, "-DEXTRA=1", 21, "xx");
    assert_loads_as(kernels, "-DEXTRA='(1 + 1)'", 22, "xxx");
    shell("echo '# a newer compiler' >> counting");
    assert_loads_as(kernels, "-DEXTRA=1", 21, "xxxx");
    shell("truncate -s -100 cache/p3l/*");
    assert_loads_as(kernels, "-DEXTRA=1", 21, "xxxxx");
    assert_loads_as(kernels, "-DEXTRA=1", 21, "xxxxx");
    assert_int_equal(count_entries("tmp"), 0);
    catalog_free(kernels);
}

TEST(watches_what_the_flags_add)
{
    catalog *kernels = new_catalog();
    write_text("my ké.c", KERNEL_H "extern int a, b;" KERNEL("answer", "a + b"));
    shell("echo 'int a = 1;' > a.h; echo '#include \"a.h\"' > a.c;"
          "echo 'int b = 10;' | cc -xc -c -fPIC - -o b.o");
    assert_loads_as(kernels, "a.c b.o", 11, "x");
    assert_loads_as(kernels, "a.c b.o", 11, "x");
    write_text("a.h", "int a = 2;");
    assert_loads_as(kernels, "a.c b.o", 12, "xx");
    shell("echo 'int b = 20;' | cc -xc -c -fPIC - -o b.o");
    assert_loads_as(kernels, "a.c b.o", 22, "xxx");
    catalog_free(kernels);
}

TEST(needs_no_cache_and_no_exit_status)
{
    catalog *kernels = new_catalog();
    write_text("cache", "a file where the folder should be");
    write_text("my ké.c", "\xEF\xBB\xBF#include <p3l/kernel.h>\r\n" KERNEL("answer", "5"));
    write_text("bad.c", "nonsense");
    signal(SIGCHLD, SIG_IGN);
    assert_loads_as(kernels, NULL, 5, "x");
    assert_load_fails(kernels, "bad.c", "bad.c:1");
    signal(SIGCHLD, SIG_DFL);
    catalog_free(kernels);
}

static void *load_shared_source(void *kernels)
{
    return catalog_load(kernels, "k.c", NULL, NULL) ? kernels : NULL;
}

TEST(loads_concurrently)
{
    catalog *kernels = new_catalog();
    write_text("k.c", KERNEL_H KERNEL("answer", "3"));
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(thread_start(&threads[i], load_shared_source, kernels, 0, NULL));
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *loaded = NULL;
        pthread_join(threads[i], &loaded);
        assert_non_null(loaded);
    }
    assert_int_equal(result_of(catalog_find(kernels, "answer", NULL)), 3);
    assert_int_equal(count_entries("cache/p3l"), 1);
    catalog_free(kernels);
}

TEST(reports_what_the_compiler_says)
{
    catalog *kernels = new_catalog();
    write_text("k.c", KERNEL_H KERNEL("answer", "undeclared(1)"));
    assert_load_fails(kernels, "k.c", "undeclared");
    write_text("k.c", KERNEL_H "int f(p3l_ctx *c, const double *in, int64_t *out) { return 0; }"
                               "P3L_KERNEL(f, i64, i64);");
    assert_load_fails(kernels, "k.c", "f must be int (");
    assert_load_fails(kernels, "absent.c", "absent.c: No such file");
    assert_load_fails(kernels, "no/where.so", "no/where.so: No such file");
    p3l_error *error = NULL;
    assert_false(catalog_load(kernels, "k.c", "-DX='", &error));
    assert_error(&error, "usage", "quote");
    setenv("CC", "./absent-compiler", 1);
    assert_load_fails(kernels, "k.c", "absent-compiler");
    assert_int_equal(count_entries("tmp"), 0);
    catalog_free(kernels);
}

TEST(builds_mixed_sources_and_spares_them)
{
    catalog *kernels = new_catalog();
    static const char c_only[] = "int helper(void) { int new = 6; return new; }";
    write_text("-h.c", c_only);
    write_text("k.cpp", KERNEL_H "extern \"C\" int helper();" KERNEL("answer", "helper()"));
    p3l_error *error = NULL;
    compile_plugin("prefix", (const char *[]){"-h.c", "k.cpp", NULL}, "k.so", NULL, &error);
    assert_no_error(error);
    assert_false(compile_plugin("prefix", (const char *[]){"-h.c", NULL}, "./-h.c", NULL, &error));
    assert_error(&error, "usage", "one of the inputs");
    assert_file("-h.c", c_only);
    load(kernels, "k.so", NULL);
    assert_int_equal(result_of(catalog_find(kernels, "answer", NULL)), 6);
    catalog_free(kernels);
}

TEST(prefers_the_newest_then_the_bundled)
{
    catalog *kernels = new_catalog();
    write_text("prefix/lib/p3l/a_broken.so", "junk");
    build_plugin("k.c", KERNEL_H KERNEL("answer", "1") KERNEL("color_pixel", "9"),
                 "prefix/lib/p3l/topic.so", "");
    assert_int_equal(result_of(catalog_find(kernels, "answer", NULL)), 1);
    build_plugin("k.c", KERNEL_H KERNEL("answer", "2") KERNEL("dropped", "0"), "k.so", "");
    load(kernels, "k.so", NULL);
    const kernel_info *old = catalog_find(kernels, "answer", NULL);
    build_plugin("k.c", KERNEL_H KERNEL("answer", "3"), "k.so", "");
    load(kernels, "tmp/../k.so", NULL);
    assert_int_equal(catalog_generation(kernels), 1);
    assert_int_equal(result_of(catalog_find(kernels, "answer", NULL)), 3);
    assert_null(catalog_find(kernels, "dropped", NULL));

    p3l_error *error = NULL;
    assert_null(catalog_find(kernels, "colour_pixel", &error));
    assert_string_equal(error->message, "unknown kernel 'colour_pixel'; nearest: 'color_pixel'");
    p3l_error_free(error);
    assert_null(catalog_find(kernels, "colour", &error));
    assert_error(&error, "plugin", "nearest: 'color_pixel'");
    catalog_free(kernels);
    assert_int_equal(result_of(old), 2);
}

static void print_kernel(void *out, const p3l_kernel_info *kernel)
{
    fprintf(out, "%s %s %s: %s (%s)\n", path_name(kernel->plugin), kernel->form, kernel->name,
            kernel->signature, kernel->params ? kernel->params : "");
}

static void assert_listing(catalog *kernels, const char *path, const char *expected)
{
    FILE *out = fopen("listing", "w");
    assert_true(catalog_list(kernels, path, print_kernel, out, NULL));
    fclose(out);
    assert_file("listing", expected);
}

TEST(lists_kernels)
{
#define TOPIC "topic.so operator add: f64, f64 -> f64 (n: i64, path: bytes)\n"
#define MINE "mine.c kernel one: i64 -> i64 ()\n"
    catalog *kernels = new_catalog();
    build_plugin("k.c",
                 KERNEL_H "typedef struct { int64_t n; p3l_bytes path; } o; P3L_RECORD(o, n, path);"
                          "int add(p3l_ctx *c, const double *a, const double *b, double *out)"
                          "{ return 0; } P3L_OPERATOR(add, f64); P3L_PARAMS(add, o, .n = 1);",
                 "prefix/lib/p3l/topic.so", "-O0");
    write_text("mine.c", KERNEL_H KERNEL("one", "1"));
    assert_listing(kernels, "mine.c", MINE);
    assert_listing(kernels, "topic", TOPIC);
    assert_listing(kernels, NULL, TOPIC);
    load(kernels, "mine.c", NULL);
    assert_listing(kernels, NULL, MINE TOPIC);
    catalog_free(kernels);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(compiles_only_when_an_input_changes),
        SCRATCH_TEST(watches_what_the_flags_add),
        SCRATCH_TEST(needs_no_cache_and_no_exit_status),
        SCRATCH_TEST(loads_concurrently),
        SCRATCH_TEST(reports_what_the_compiler_says),
        SCRATCH_TEST(builds_mixed_sources_and_spares_them),
        SCRATCH_TEST(prefers_the_newest_then_the_bundled),
        SCRATCH_TEST(lists_kernels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
