/* Changing the type of items, where nothing is lost (but for the rounding of a float to f32). */
#ifndef P3L_VALUES_CONVERT_H
#define P3L_VALUES_CONVERT_H

#include "values/items.h"
#include "values/region.h"

/* The shared arrays that a process can see. */
typedef struct shares {
    /* The first element of the slice, or NULL. */
    const void *(*locate)(struct shares *self, const p3l_shared *slice);
    /* Whether `data` lies in a shared array; if so, sets the slice's id and its offset in bytes. */
    bool (*identify)(struct shares *self, const void *data, uint64_t *id, uint64_t *offset);
} shares;

typedef struct converter {
    region *memory;
    shares *shares;   /* without them, every shared array reads as empty */
    p3l_error *error; /* set on failure, for the caller to take */
} converter;

/* Fills `out` with in->count items of type `to`, which may point into `in`. Returns how many it
 * could convert. */
size_t convert(converter *self, const items *in, const p3l_type *to, void *out);

/* As convert, but leaves the items where they are if they have that type already. */
size_t convert_view(converter *self, const items *in, const p3l_type *to, const void **out);

/* Sets those fields of `record` that the table has. */
bool convert_overlay(converter *self, const p3l_value *table, const p3l_type *type, void *record);

/* The elements of one item that is a list, packed array or range. A list's are of type value,
 * unless its type declares another. */
bool convert_elements(converter *self, const p3l_type *type, const void *item, items *elements);

#endif
