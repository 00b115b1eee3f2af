/* A plugin as the driver knows it: its bytes, read once, and what they declare. None of it runs. */
#ifndef P3L_IMAGE_PLUGIN_H
#define P3L_IMAGE_PLUGIN_H

#include "values/type.h"

#include <p3l/abi.h>

#define MANIFEST_SECTION "p3l_manifest"

enum { HASH_SIZE = 32 };

/* BLAKE2b. */
void hash_bytes(const void *data, size_t len, unsigned char hash[HASH_SIZE]);

typedef struct plugin plugin;

typedef struct kernel_info {
    plugin *plugin;
    const char *name;
    p3l_form form;
    const p3l_type *in, *out, *state, *params; /* each NULL if the kernel has none */
    bool has_setup;
} kernel_info;

struct plugin {
    _Atomic int refs;
    char *path; /* absolute, of the file that the user named */
    char *bytes;
    size_t len;
    unsigned char hash[HASH_SIZE];
    kernel_info *kernels; /* sorted by name */
    size_t kernel_count;
};

/* Copies `bytes`. A "plugin" error names `path` and says why they are not a plugin for us. */
plugin *plugin_parse(const char *path, const char *bytes, size_t len, p3l_error **error);
plugin *plugin_read(const char *path, p3l_error **error);
/* Visits the names of a file's kernels, reading only its manifest; none if it is no plugin. */
void plugin_peek(const char *path, void (*visit)(void *user, const char *name), void *user);
plugin *plugin_retain(plugin *self);
void plugin_release(plugin *self);
const kernel_info *plugin_find(const plugin *self, const char *name);

/* "kernel", "batch", "operator", ... */
const char *form_name(p3l_form form);

#endif
