/* Plugins as a node runs them: private copies, mapped from bytes whose hash has been checked. */
#ifndef P3L_IMAGE_LOADER_H
#define P3L_IMAGE_LOADER_H

#include "image/plugin.h"

typedef struct loader loader;
typedef struct library library; /* lasts as long as its loader */

typedef struct loaded_kernel {
    const kernel_info *info;
    const p3l_code *code;
    const p3l_lifecycle *lifecycle; /* or NULL */
    const void *default_params;     /* or NULL */
} loaded_kernel;

loader *loader_new(void);
void loader_free(loader *self);

/* Loads each hash once. `path` is for messages, and for libraries that lie beside the plugin. */
library *loader_open(loader *self, const char *path, const unsigned char hash[HASH_SIZE],
                     const char *bytes, size_t len, p3l_error **error);
/* Finds only what the plugin declares, never any other symbol. */
bool library_find(const library *self, const char *name, loaded_kernel *kernel, p3l_error **error);

#endif
