/* The one walk over the pointers inside items, behind every copy, capture and change of address. */
#ifndef P3L_VALUES_RELOCATE_H
#define P3L_VALUES_RELOCATE_H

#include "values/type.h"

typedef struct mover {
    /*
     * Called for each non-empty span that the items point to; it may replace *data. Returns where
     * the span can be reached now, or NULL to fail. Unless `flat`, the walk goes on inside it, and
     * writes there if a pointer is replaced.
     */
    void *(*move)(struct mover *self, const void **data, size_t size, bool flat);
} mover;

/* False if the mover failed or an item is malformed. The pointer of an empty span means nothing. */
bool relocate(const p3l_type *type, void *items, size_t count, mover *how);

#endif
