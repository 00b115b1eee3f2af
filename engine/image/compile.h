/* Running the C or C++ compiler on a plugin's source. */
#ifndef P3L_IMAGE_COMPILE_H
#define P3L_IMAGE_COMPILE_H

#include "base/words.h"

/* By its extension. */
bool is_source_file(const char *path);
/* The program and arguments that compile `sources`, but for those that name outputs. */
bool compile_command(words *command, const char *prefix, const char *const *sources,
                     const char *const *flags, p3l_error **error);
/* Runs that command, for the plugin called `name` in errors. Returns its bytes, for the caller to
 * free, and adds every source and header that the compiler read to `inputs`. */
char *compile_run(const words *command, const char *name, size_t *len, words *inputs,
                  p3l_error **error);

/* As p3l_build; the headers are under `prefix`. */
bool compile_plugin(const char *prefix, const char *const *sources, const char *output,
                    const char *const *flags, p3l_error **error);

#endif
