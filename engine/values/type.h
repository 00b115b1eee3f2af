/*
 * Types are interned: equal types are the same pointer, constant for the life of the process.
 * A signature spells one in full, and is how a type travels between processes.
 */
#ifndef P3L_VALUES_TYPE_H
#define P3L_VALUES_TYPE_H

#include "base/base.h"

typedef struct field {
    const char *name;
    const p3l_type *type;
    size_t offset;
} field;

struct p3l_type {
    p3l_kind kind;
    bool flat; /* holds no pointer */
    size_t size;
    const char *name;
    const char *signature;
    const p3l_type *element; /* of a packed array or list; u8 for bytes */
    size_t field_count;
    const field *fields;
};

/* The layout of bytes, packed arrays and lists. */
typedef struct vector {
    const void *data;
    size_t len;
} vector;

extern const p3l_type builtin_types[P3L_T_VALUE + 1];
#define TYPE(kind) (&builtin_types[P3L_T_##kind])

static inline bool kind_is_number(unsigned kind)
{
    return kind >= P3L_T_U8 && kind <= P3L_T_F64;
}

static inline bool kind_is_array(unsigned kind)
{
    return kind >= P3L_T_U8_ARRAY && kind <= P3L_T_F64_ARRAY;
}

/* "i64", "bytes", "f64_array", "value", ...; NULL if no built-in type has that name. */
const p3l_type *type_builtin(const char *name);
/* The packed array of a number, and the list of anything else. */
const p3l_type *type_vector_of(const p3l_type *element);
/* NULL if a name is not an identifier, or a field is misaligned, outside `size`, or of a type that
 * fields cannot have. */
const p3l_type *type_record(const char *name, size_t size, const field *fields, size_t count);
/* NULL if it is malformed. */
const p3l_type *type_from_signature(const char *signature, size_t len);

#endif
