/* Small plugins, built in a test's scratch folder. */
#ifndef P3L_TESTS_SCRATCH_PLUGIN_H
#define P3L_TESTS_SCRATCH_PLUGIN_H

#include "scratch.h"

#include "image/compile.h"
#include "image/loader.h"

#define KERNEL_H "#include <p3l/kernel.h>\n"
/* The source of a kernel from i64 to i64. */
#define KERNEL(name, result)                                                                       \
    "static int " name "(p3l_ctx *ctx, const int64_t *in, int64_t *out)"                           \
    "{ *out = " result "; return P3L_OK; } P3L_KERNEL(" name ", i64, i64);\n"

/* Writes `text` to `source` and builds it; `flags` are words. */
static inline void build_plugin(const char *source, const char *text, const char *output,
                                const char *flags)
{
    write_text(source, text);
    words list = {0};
    words_split(&list, flags);
    p3l_error *error = NULL;
    compile_plugin(test_prefix(), (const char *[]){source, NULL}, output, words_list(&list),
                   &error);
    assert_no_error(error);
    words_free(&list);
}

static inline library *open_library(loader *into, const char *path, p3l_error **error)
{
    char *absolute = path_absolute(path);
    plugin *file = plugin_read(absolute, NULL);
    assert_non_null(file);
    library *opened = loader_open(into, absolute, file->hash, file->bytes, file->len, error);
    plugin_release(file);
    free(absolute);
    return opened;
}

static inline int64_t call_kernel(const library *owner, const char *name, int64_t in)
{
    loaded_kernel kernel;
    assert_non_null(owner);
    assert_true(library_find(owner, name, &kernel, NULL));
    int64_t out = 0;
    assert_int_equal(kernel.code->run[0](&(p3l_ctx){.params = kernel.default_params}, &in, &out, 1),
                     1);
    return out;
}

#endif
