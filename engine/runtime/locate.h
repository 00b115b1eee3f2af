/* Finding the installed tree from the inside, so that it can be moved. */
#ifndef P3L_RUNTIME_LOCATE_H
#define P3L_RUNTIME_LOCATE_H

#include "base/base.h"

/* The folder that holds bin, include/p3l and lib/p3l, for the caller to free(); never NULL. The
 * environment variable P3L_PREFIX overrides it. */
char *locate_prefix(void);
/* The program to start workers from, for the caller to free(): P3L_NODE if that is set, else the
 * one under `prefix`, else one on PATH. Only the p3l command runs a provider's kernels. */
char *locate_node_program(const char *prefix, bool needs_provider, p3l_error **error);

#endif
