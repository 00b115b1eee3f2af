/* The kernels that an engine knows by name: loaded plugins, newest first, then the bundled ones. */
#ifndef P3L_IMAGE_CATALOG_H
#define P3L_IMAGE_CATALOG_H

#include "image/plugin.h"

typedef struct catalog catalog; /* has its own lock */

catalog *catalog_new(const char *prefix);
void catalog_free(catalog *self);

/* As p3l_load. */
bool catalog_load(catalog *self, const char *path, const char *flags, p3l_error **error);
/* Goes up whenever a path is loaded again with other bytes, which calls for new workers. */
uint64_t catalog_generation(catalog *self);
/* The caller releases the kernel's plugin. An unknown name's error lists the nearest ones. */
const kernel_info *catalog_find(catalog *self, const char *name, p3l_error **error);
/* As p3l_kernels. */
bool catalog_list(catalog *self, const char *path,
                  void (*visit)(void *user, const p3l_kernel_info *kernel), void *user,
                  p3l_error **error);

#endif
