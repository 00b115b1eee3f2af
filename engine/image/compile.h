/* Running the C or C++ compiler on a plugin's source. */
#ifndef P3L_IMAGE_COMPILE_H
#define P3L_IMAGE_COMPILE_H

#include "base/base.h"

/* As p3l_build; the headers are under `prefix`. */
bool compile_plugin(const char *prefix, const char *const *sources, const char *output,
                    const char *const *flags, p3l_error **error);

#endif
