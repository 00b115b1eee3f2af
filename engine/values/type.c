/* Signatures: "i64", "[ELEMENT]" for a list, "NAME/SIZE{FIELD:TYPE@OFFSET,...}" for a record. */
#include "values/type.h"

#include <p3l/abi.h>

#include <pthread.h>

#define SCALAR(KIND, name, c_type) [P3L_T_##KIND] = {P3L_T_##KIND, true, sizeof(c_type), name, name}
#define VECTOR(KIND, name, ELEMENT)                                                                \
    [P3L_T_##KIND] = {P3L_T_##KIND, false, sizeof(vector), name, name, TYPE(ELEMENT)}

const p3l_type builtin_types[P3L_T_VALUE + 1] = {
    SCALAR(BOOLEAN, "boolean", bool),
    SCALAR(U8, "u8", uint8_t),
    SCALAR(I32, "i32", int32_t),
    SCALAR(I64, "i64", int64_t),
    SCALAR(F32, "f32", float),
    SCALAR(F64, "f64", double),
    VECTOR(BYTES, "bytes", U8),
    VECTOR(U8_ARRAY, "u8_array", U8),
    VECTOR(I32_ARRAY, "i32_array", I32),
    VECTOR(I64_ARRAY, "i64_array", I64),
    VECTOR(F32_ARRAY, "f32_array", F32),
    VECTOR(F64_ARRAY, "f64_array", F64),
    [P3L_T_VALUE] = {P3L_T_VALUE, false, sizeof(p3l_value), "value", "value"},
};

enum { MAX_SIGNATURE = 8192, MAX_RECORD_SIZE = 1 << 20 };

static const char identifier_bytes[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$";

static pthread_mutex_t interned_lock = PTHREAD_MUTEX_INITIALIZER;
static p3l_type **interned;
static size_t interned_count;

static const p3l_type *find_locked(const char *signature)
{
    for (size_t i = 0; i < interned_count; i++)
        if (strcmp(interned[i]->signature, signature) == 0)
            return interned[i];
    return NULL;
}

/* Copies all that `draft` points to, if it is new. */
static const p3l_type *intern(const p3l_type *draft)
{
    pthread_mutex_lock(&interned_lock);
    const p3l_type *known = find_locked(draft->signature);
    if (!known) {
        p3l_type *type = must_copy(draft, sizeof *draft);
        field *fields = must_copy(draft->fields, draft->field_count * sizeof *fields);
        for (size_t i = 0; i < draft->field_count; i++)
            fields[i].name = must_strdup(fields[i].name);
        type->fields = fields;
        type->name = must_strdup(draft->name);
        type->signature = must_strdup(draft->signature);
        known = *APPEND(interned, interned_count) = type;
    }
    pthread_mutex_unlock(&interned_lock);
    return known;
}

const p3l_type *type_builtin(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(builtin_types); i++)
        if (builtin_types[i].name && strcmp(builtin_types[i].name, name) == 0)
            return &builtin_types[i];
    return NULL;
}

const p3l_type *type_vector_of(const p3l_type *element)
{
    if (kind_is_number(element->kind))
        return &builtin_types[P3L_ARRAY_OF(element->kind)];
    char *name = must_format("%s_list", element->name);
    char *signature = must_format("[%s]", element->signature);
    const p3l_type *type =
        intern(&(p3l_type){P3L_T_LIST, false, sizeof(vector), name, signature, element});
    free(name);
    free(signature);
    return type;
}

static bool is_identifier(const char *name)
{
    size_t len = strspn(name, identifier_bytes);
    return len > 0 && len < P3L_NAME_SIZE && name[len] == '\0';
}

static bool field_fits(const field *member, size_t record_size)
{
    const p3l_type *type = member->type;
    if (!is_identifier(member->name) || !type || type->kind > P3L_T_F64_ARRAY)
        return false;
    size_t alignment = min_u64(type->size, sizeof(void *));
    return member->offset % alignment == 0 && record_size % alignment == 0 &&
           member->offset < record_size && type->size <= record_size - member->offset;
}

const p3l_type *type_record(const char *name, size_t size, const field *fields, size_t count)
{
    if (!is_identifier(name) || count == 0 || count > P3L_MAX_FIELDS || size > MAX_RECORD_SIZE)
        return NULL;
    char signature[MAX_SIGNATURE];
    p3l_type draft = {P3L_T_RECORD, true, size, name, signature, NULL, count, fields};
    char *end = signature + sprintf(signature, "%s/%zu{", name, size);
    for (size_t i = 0; i < count; i++) {
        if (!field_fits(&fields[i], size))
            return NULL;
        for (size_t j = 0; j < i; j++)
            if (fields[i].offset < fields[j].offset + fields[j].type->size &&
                fields[j].offset < fields[i].offset + fields[i].type->size)
                return NULL;
        draft.flat &= fields[i].type->flat;
        end += sprintf(end, "%s:%s@%zu%c", fields[i].name, fields[i].type->name, fields[i].offset,
                       i + 1 < count ? ',' : '}');
    }
    return intern(&draft);
}

static const p3l_type *parse_record(char *text)
{
    const char *name = strsep(&text, "/"), *size = strsep(&text, "{");
    field fields[P3L_MAX_FIELDS];
    size_t count = 0;
    for (; text && *text && count < P3L_MAX_FIELDS; count++) {
        fields[count].name = strsep(&text, ":");
        const char *type = strsep(&text, "@"), *offset = strsep(&text, ",}");
        if (!offset)
            return NULL;
        fields[count].type = type_builtin(type);
        fields[count].offset = strtoull(offset, NULL, 10);
    }
    return size ? type_record(name, strtoull(size, NULL, 10), fields, count) : NULL;
}

const p3l_type *type_from_signature(const char *signature, size_t len)
{
    char text[MAX_SIGNATURE];
    if (len >= sizeof text)
        return NULL;
    memcpy(text, signature, len);
    text[len] = '\0';
    const p3l_type *type = type_builtin(text);
    if (type)
        return type;
    pthread_mutex_lock(&interned_lock);
    type = find_locked(text);
    pthread_mutex_unlock(&interned_lock);
    if (type)
        return type;
    if (len < 3 || text[0] != '[')
        return parse_record(text);
    text[len - 1] = '\0';
    type = type_builtin(text + 1);
    if (!type)
        type = parse_record(text + 1);
    return type ? type_vector_of(type) : NULL;
}

const p3l_type *p3l_type_of(p3l_kind kind)
{
    return kind <= P3L_T_VALUE && builtin_types[kind].name ? &builtin_types[kind] : NULL;
}

const char *p3l_type_name(const p3l_type *type)
{
    return type->name;
}

size_t p3l_type_size(const p3l_type *type)
{
    return type->size;
}
