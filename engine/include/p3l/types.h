/* The types that items have. Part of both kernel.h and p3l.h; include one of those. */
#ifndef P3L_TYPES_H
#define P3L_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* These numbers are compiled into plugins: only append. */
typedef enum p3l_kind {
    P3L_T_NONE,
    P3L_T_BOOLEAN,
    P3L_T_U8,
    P3L_T_I32,
    P3L_T_I64,
    P3L_T_F32,
    P3L_T_F64,
    P3L_T_BYTES,
    P3L_T_U8_ARRAY,
    P3L_T_I32_ARRAY,
    P3L_T_I64_ARRAY,
    P3L_T_F32_ARRAY,
    P3L_T_F64_ARRAY,
    P3L_T_TABLE,  /* only inside a p3l_value */
    P3L_T_RANGE,  /* only inside a p3l_value */
    P3L_T_SHARED, /* only inside a p3l_value */
    P3L_T_VALUE,
    P3L_T_RECORD,
    P3L_T_LIST
} p3l_kind;

/* From P3L_T_U8 ... P3L_T_F64 to the packed array of them, and back. */
#define P3L_ARRAY_OF(kind) ((p3l_kind)((kind) + (P3L_T_U8_ARRAY - P3L_T_U8)))
#define P3L_ELEMENT_OF(kind) ((p3l_kind)((kind) - (P3L_T_U8_ARRAY - P3L_T_U8)))

#define P3L_VECTOR_(name, element)                                                                 \
    typedef struct name {                                                                          \
        element *data;                                                                             \
        size_t len;                                                                                \
    } name

P3L_VECTOR_(p3l_bytes, char); /* any bytes; not NUL-terminated */
P3L_VECTOR_(p3l_u8_array, uint8_t);
P3L_VECTOR_(p3l_i32_array, int32_t);
P3L_VECTOR_(p3l_i64_array, int64_t);
P3L_VECTOR_(p3l_f32_array, float);
P3L_VECTOR_(p3l_f64_array, double);

/* `count` integers: first, first + step, ... */
typedef struct p3l_range {
    int64_t first, step;
    uint64_t count;
} p3l_range;

/* Elements [first, first + len) of the shared array `id`, whose kind is P3L_T_*_ARRAY. */
typedef struct p3l_shared {
    uint64_t id, first, len, kind;
} p3l_shared;

/*
 * An item whose type is known only at run time.
 *
 *   kind                      payload
 *   NONE                      no value
 *   BOOLEAN, I64, F64         as.boolean, as.i64, as.f64
 *   BYTES                     as.data, `len` bytes
 *   U8_ARRAY ... F64_ARRAY    as.data, `len` elements, aligned for their type
 *   RANGE, SHARED             as.data, one p3l_range or p3l_shared; `len` is 1
 *   TABLE                     as.data, `len` bytes of MessagePack
 *
 * In a TABLE, a list is an array (so is the empty table) and any other table is a map. Strings are
 * `str` and floats `float 64`. A packed array, range or shared array is `bin`: one byte that holds
 * its kind, then the payload above, unaligned, in the host's byte order.
 */
typedef struct p3l_value {
    union {
        bool boolean;
        int64_t i64;
        double f64;
        const void *data;
    } as;
    uint64_t kind : 8;
    uint64_t len : 56;
} p3l_value;

#endif
