/* Plugins compiled from source, kept under $XDG_CACHE_HOME/p3l or ~/.cache/p3l. */
#ifndef P3L_IMAGE_COMPILE_CACHE_H
#define P3L_IMAGE_COMPILE_CACHE_H

#include "image/plugin.h"

/*
 * The plugin of the source file at the absolute `path`. No process starts unless the source, a
 * header, a file named in `flags` (may be NULL), the flags or the compiler have changed. A cache
 * that is damaged or cannot be written costs only time.
 */
plugin *compile_cached(const char *prefix, const char *path, const char *flags, p3l_error **error);

/* Where the cache keeps a file, for the caller to free; NULL if the user has no home. */
char *cache_path(const char *name);
void cache_make_folders(const char *path);

#endif
