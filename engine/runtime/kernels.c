/* The public face of the catalog. */
#include "runtime/engine.h"

#include "image/compile.h"

bool p3l_load(p3l_engine *engine, const char *path, const char *flags, p3l_error **error)
{
    return catalog_load(engine->catalog, path, flags, error);
}

bool p3l_build(p3l_engine *engine, const char *const *sources, const char *output,
               const char *const *flags, p3l_error **error)
{
    return compile_plugin(engine->config.prefix, sources, output, flags, error);
}

bool p3l_kernels(p3l_engine *engine, const char *path,
                 void (*visit)(void *user, const p3l_kernel_info *kernel), void *user,
                 p3l_error **error)
{
    return catalog_list(engine->catalog, path, visit, user, error);
}

p3l_skeleton *p3l_seq(p3l_engine *engine, const char *kernel, const p3l_value *params,
                      p3l_error **error)
{
    const kernel_info *found = catalog_find(engine->catalog, kernel, error);
    return found ? skeleton_seq(found, params, error) : NULL;
}
