/* A value as the Lua that makes it. */
#ifndef P3L_VALUES_LITERAL_H
#define P3L_VALUES_LITERAL_H

#include "base/base.h"

/* One line of ASCII, with a table's keys sorted. What would be long is shown as {...} or "...". */
void literal_print(FILE *out, const p3l_value *value);

#endif
