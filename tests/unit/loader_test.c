#include "scratch_plugin.h"

TEST(loads_a_private_copy_once)
{
    build_plugin(
        "k.c",
        KERNEL_H "typedef struct { int64_t by; } opts; P3L_RECORD(opts, by);" KERNEL(
            "scale", "*in * ((const opts *)ctx->params)->by")
            KERNEL("plain", "0") "static int begin(p3l_ctx *c) { return 42; }"
                                 "P3L_PARAMS(scale, opts, .by = 3); P3L_SETUP(scale, begin, NULL);",
        "k.so", "");
    int open_before = count_entries("/proc/self/fd");
    loader *plugins = loader_new();
    library *opened = open_library(plugins, "k.so", NULL);
    assert_ptr_equal(open_library(plugins, "k.so", NULL), opened);
    write_text("k.so", "overwritten");
    assert_int_equal(call_kernel(opened, "scale", 5), 15);

    loaded_kernel kernel;
    p3l_error *error = NULL;
    assert_true(library_find(opened, "scale", &kernel, NULL));
    assert_int_equal(kernel.lifecycle->setup(NULL), 42);
    assert_true(library_find(opened, "plain", &kernel, NULL));
    assert_true(!kernel.lifecycle && !kernel.default_params);
    assert_false(library_find(opened, "system", &kernel, &error));
    assert_error(&error, "plugin", "no kernel 'system'");
    loader_free(plugins);
    assert_int_equal(count_entries("/proc/self/fd"), open_before);
}

TEST(checks_the_hash)
{
    build_plugin("k.c", KERNEL_H KERNEL("one", "1"), "k.so", "");
    plugin *file = plugin_read("k.so", NULL);
    loader *plugins = loader_new();
    p3l_error *error = NULL;
    file->hash[7] ^= 1;
    assert_null(loader_open(plugins, "k.so", file->hash, file->bytes, file->len, &error));
    assert_error(&error, "plugin", "hash");
    loader_free(plugins);
    plugin_release(file);
}

TEST(keeps_versions_apart)
{
    static const char source[] = KERNEL_H
        "inline int64_t &count() { static int64_t n = FIRST; return n; }\n" KERNEL("next",
                                                                                   "count()++");
    build_plugin("k.cc", source, "1.so", "-DFIRST=100");
    build_plugin("k.cc", source, "2.so", "-DFIRST=200");
    loader *plugins = loader_new();
    library *old = open_library(plugins, "1.so", NULL), *new = open_library(plugins, "2.so", NULL);
    assert_int_equal(call_kernel(old, "next", 0), 100);
    assert_int_equal(call_kernel(new, "next", 0), 200);
    assert_int_equal(call_kernel(old, "next", 0), 101);
    loader_free(plugins);
}

TEST(never_returns_a_plugin_that_could_not_be_unloaded)
{
    build_plugin("k.c", KERNEL_H KERNEL("version", "1"), "1.so", "-Wl,-z,nodelete");
    build_plugin("k.c", KERNEL_H KERNEL("version", "2"), "2.so", "");
    for (int version = 1; version <= 2; version++) {
        loader *plugins = loader_new();
        library *opened = open_library(plugins, version == 1 ? "1.so" : "2.so", NULL);
        assert_int_equal(call_kernel(opened, "version", 0), version);
        loader_free(plugins);
    }
}

TEST(finds_libraries_beside_the_plugin)
{
    shell("mkdir lib; echo 'int helper(void) { return 9; }' > h.c;"
          "cc -shared -fPIC h.c -o libnear.so; cp libnear.so lib/libfar.so");
    static const char source[] = KERNEL_H "int helper(void);" KERNEL("ask", "helper()");
    build_plugin("k.c", source, "1.so", "-L. -lnear -Wl,-rpath,$ORIGIN");
    build_plugin("k.c", source, "2.so", "-Llib -lfar -Wl,--disable-new-dtags,-rpath,${ORIGIN}/lib");
    loader *plugins = loader_new();
    assert_int_equal(call_kernel(open_library(plugins, "1.so", NULL), "ask", 0), 9);
    assert_int_equal(call_kernel(open_library(plugins, "2.so", NULL), "ask", 0), 9);
    loader_free(plugins);
}

TEST(names_what_is_missing)
{
    static const char source[] = KERNEL_H "int absent(void);" KERNEL("ask", "absent()");
    shell("echo 'int absent(void) { return 9; }' > h.c; cc -shared -fPIC h.c -o libgone.so");
    build_plugin("k.c", source, "1.so", "");
    build_plugin("k.c", source, "2.so", "-L. -lgone");
    loader *plugins = loader_new();
    p3l_error *error = NULL;
    assert_null(open_library(plugins, "1.so", &error));
    assert_error(&error, "plugin", "/1.so: undefined symbol: absent");
    assert_null(open_library(plugins, "2.so", &error));
    assert_error(&error, "plugin", "/2.so: libgone.so: cannot open");
    loader_free(plugins);
}

TEST(prefers_its_own_functions_to_libcs)
{
    build_plugin("k.c",
                 KERNEL_H "int advance(p3l_ctx *c, const int64_t *in, int64_t *out)"
                          "{ *out = *in + 1; return 0; } P3L_KERNEL(advance, i64, i64);",
                 "k.so", "-O0");
    loader *plugins = loader_new();
    assert_int_equal(call_kernel(open_library(plugins, "k.so", NULL), "advance", 1), 2);
    loader_free(plugins);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(loads_a_private_copy_once),
        SCRATCH_TEST(checks_the_hash),
        SCRATCH_TEST(keeps_versions_apart),
        SCRATCH_TEST(never_returns_a_plugin_that_could_not_be_unloaded),
        SCRATCH_TEST(finds_libraries_beside_the_plugin),
        SCRATCH_TEST(names_what_is_missing),
        SCRATCH_TEST(prefers_its_own_functions_to_libcs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
