/* Values inside the MessagePack form of a table, which types.h describes. */
#ifndef P3L_VALUES_TABLE_H
#define P3L_VALUES_TABLE_H

#include "values/region.h"

/* Whether the bytes are exactly one well-formed array or map. The readers below rely on it. */
bool table_is_valid(const char *data, size_t len);

bool table_is_list(const p3l_value *table);

/* Reads the next value, which points into the table unless it had to be aligned in `memory`. */
bool table_read(const char **cursor, p3l_value *value, region *memory);

/* An upper bound of what table_write writes. */
static inline size_t table_room_for(const p3l_value *value)
{
    return 9 + value_payload_size(value);
}

char *table_write(char *cursor, const p3l_value *value);

#endif
