#include "values/convert.h"

#include "values/table.h"

#include <inttypes.h>
#include <msgpuck.h>

static bool to_value(converter *self, const p3l_type *type, const void *item, p3l_value *out);
static bool from_value(converter *self, const p3l_value *value, const p3l_type *type, void *out);

static void *allocate(converter *self, uint64_t count, size_t size)
{
    void *memory = NULL;
    if (count > 4 * P3L_MAX_ITEM_BYTES / size)
        fail(&self->error, "limit", "a vector of %" PRIu64 " elements is past the limit of 4 GiB",
             count);
    else if (!(memory = region_alloc(self->memory, count * size)))
        fail(&self->error, "limit", "out of memory for %" PRIu64 " bytes", count * size);
    return memory;
}

static bool mismatch(converter *self, const p3l_value *value, const char *expected)
{
    const char *got = "no value";
    switch (value->kind) {
    case P3L_T_I64:
        return fail(&self->error, "type", "expected %s, got the integer %" PRId64, expected,
                    value->as.i64);
    case P3L_T_F64:
        return fail(&self->error, "type", "expected %s, got the float %.17g", expected,
                    value->as.f64);
    case P3L_T_BYTES:
        got = "a string";
        break;
    case P3L_T_TABLE:
        got = table_is_list(value) ? "a list" : "a table";
        break;
    case P3L_T_RANGE:
        got = "a range";
        break;
    case P3L_T_SHARED:
        got = "a shared array";
        break;
    default:
        if (p3l_type_of(value->kind))
            got = p3l_type_of(value->kind)->name;
    }
    return fail(&self->error, "type", "expected %s, got %s", expected, got);
}

/* Says where inside an item the error lies. Takes `place`. */
static bool fail_within(converter *self, char *place)
{
    char *message = must_format("%s: %s", place, self->error->message);
    error_set_text(&self->error->message, message);
    free(message);
    free(place);
    return false;
}

/* Typed items to values */

static bool array_to_value(converter *self, const p3l_type *type, const vector *array,
                           p3l_value *out)
{
    *out = (p3l_value){.as.data = array->data, .kind = type->kind, .len = array->len};
    p3l_shared slice = {.len = array->len, .kind = type->kind};
    if (type->kind == P3L_T_BYTES || array->len == 0 || !self->shares ||
        !self->shares->identify(self->shares, array->data, &slice.id, &slice.first))
        return true;
    slice.first /= value_payload_size(&(p3l_value){.kind = type->kind, .len = 1});
    p3l_shared *copy = allocate(self, 1, sizeof *copy);
    if (!copy)
        return false;
    *copy = slice;
    *out = (p3l_value){.as.data = copy, .kind = P3L_T_SHARED, .len = 1};
    return true;
}

/* A list of the values, or a map from the fields' names to them. */
static bool write_table(converter *self, const p3l_value *values, size_t count, const field *fields,
                        p3l_value *out)
{
    size_t room = 5;
    for (size_t i = 0; i < count; i++)
        room += table_room_for(&values[i]) + (fields ? 2 + P3L_NAME_SIZE : 0);
    char *start = allocate(self, room, 1);
    if (!start)
        return false;
    char *end = (fields ? mp_encode_map : mp_encode_array)(start, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        if (fields)
            end = mp_encode_str(end, fields[i].name, (uint32_t)strlen(fields[i].name));
        end = table_write(end, &values[i]);
    }
    *out = (p3l_value){.as.data = start, .kind = P3L_T_TABLE, .len = end - start};
    return out->len <= P3L_MAX_ITEM_BYTES ||
           fail(&self->error, "limit", "a table is past the limit of 4 GiB for an item");
}

static bool record_to_value(converter *self, const p3l_type *type, const char *record,
                            p3l_value *out)
{
    p3l_value values[P3L_MAX_FIELDS];
    for (size_t i = 0; i < type->field_count; i++)
        if (!to_value(self, type->fields[i].type, record + type->fields[i].offset, &values[i]))
            return false;
    return write_table(self, values, type->field_count, type->fields, out);
}

static bool list_to_value(converter *self, const p3l_type *type, const vector *list, p3l_value *out)
{
    items elements = {type->element, list->data, list->len};
    const void *values = NULL;
    return convert_view(self, &elements, TYPE(VALUE), &values) == list->len &&
           write_table(self, values, list->len, NULL, out);
}

static inline p3l_value integer_value(int64_t number)
{
    return (p3l_value){.as.i64 = number, .kind = P3L_T_I64};
}

static inline p3l_value float_value(double number)
{
    return (p3l_value){.as.f64 = number, .kind = P3L_T_F64};
}

static bool to_value(converter *self, const p3l_type *type, const void *item, p3l_value *out)
{
    switch (type->kind) {
    case P3L_T_BOOLEAN:
        *out = (p3l_value){.as.boolean = *(const bool *)item, .kind = P3L_T_BOOLEAN};
        return true;
    case P3L_T_U8:
        *out = integer_value(*(const uint8_t *)item);
        return true;
    case P3L_T_I32:
        *out = integer_value(*(const int32_t *)item);
        return true;
    case P3L_T_I64:
        *out = integer_value(*(const int64_t *)item);
        return true;
    case P3L_T_F32:
        *out = float_value(*(const float *)item);
        return true;
    case P3L_T_F64:
        *out = float_value(*(const double *)item);
        return true;
    case P3L_T_VALUE:
        *out = *(const p3l_value *)item;
        return true;
    case P3L_T_RECORD:
        return record_to_value(self, type, item, out);
    case P3L_T_LIST:
        return list_to_value(self, type, item, out);
    default:
        return array_to_value(self, type, item, out);
    }
}

/* Values to typed items */

#define TWO_TO_63 9223372036854775808.0

static bool as_integer(const p3l_value *value, int64_t low, int64_t high, int64_t *out)
{
    double number = value->as.f64;
    if (value->kind == P3L_T_I64)
        *out = value->as.i64;
    else if (value->kind == P3L_T_F64 && number >= -TWO_TO_63 && number < TWO_TO_63 &&
             (double)(int64_t)number == number)
        *out = (int64_t)number;
    else
        return false;
    return *out >= low && *out <= high;
}

static bool as_float(const p3l_value *value, double *out)
{
    *out = value->kind == P3L_T_I64 ? (double)value->as.i64 : value->as.f64;
    return value->kind == P3L_T_F64 ||
           (value->kind == P3L_T_I64 && *out < TWO_TO_63 && (int64_t)*out == value->as.i64);
}

static bool scalar_from_value(const p3l_value *value, p3l_kind kind, void *out)
{
    int64_t integer = 0;
    double number = 0;
    bool fits;
    switch (kind) {
    case P3L_T_BOOLEAN:
        fits = value->kind == P3L_T_BOOLEAN;
        *(bool *)out = fits && value->as.boolean;
        return fits;
    case P3L_T_U8:
        fits = as_integer(value, 0, UINT8_MAX, &integer);
        *(uint8_t *)out = (uint8_t)integer;
        return fits;
    case P3L_T_I32:
        fits = as_integer(value, INT32_MIN, INT32_MAX, &integer);
        *(int32_t *)out = (int32_t)integer;
        return fits;
    case P3L_T_I64:
        return as_integer(value, INT64_MIN, INT64_MAX, out);
    case P3L_T_F32:
        fits = as_float(value, &number);
        *(float *)out = (float)number;
        return fits;
    default:
        return as_float(value, out);
    }
}

static bool list_elements(converter *self, const p3l_value *list, items *elements)
{
    const char *cursor = list->as.data;
    size_t count = mp_decode_array(&cursor);
    p3l_value *values = allocate(self, count, sizeof *values);
    if (!values)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!table_read(&cursor, &values[i], self->memory))
            return fail(&self->error, "type", "element %zu is not a value", i + 1);
    *elements = (items){TYPE(VALUE), values, count};
    return true;
}

static bool value_elements(converter *self, const p3l_value *value, const char *expected,
                           items *elements)
{
    if (kind_is_array(value->kind)) {
        *elements = (items){p3l_type_of(value->kind)->element, value->as.data, value->len};
    } else if (value->kind == P3L_T_RANGE) {
        const p3l_range *range = value->as.data;
        if (range->count == P3L_ENDLESS)
            return fail(&self->error, "type", "expected %s, got a range without end", expected);
        *elements = (items){TYPE(I64), NULL, range->count, range->first, range->step};
    } else if (value->kind == P3L_T_SHARED) {
        const p3l_shared *slice = value->as.data;
        const void *data = self->shares ? self->shares->locate(self->shares, slice) : NULL;
        if (!kind_is_array(slice->kind) || (self->shares && !data))
            return fail(&self->error, "type", "a shared array is no longer there");
        *elements = (items){p3l_type_of(slice->kind)->element, data, data ? slice->len : 0};
    } else if (value->kind == P3L_T_TABLE && table_is_list(value)) {
        return list_elements(self, value, elements);
    } else {
        return mismatch(self, value, expected);
    }
    return true;
}

bool convert_elements(converter *self, const p3l_type *type, const void *item, items *elements)
{
    if (type->element && type->kind != P3L_T_BYTES) {
        const vector *span = item;
        *elements = (items){type->element, span->data, span->len};
        return true;
    }
    p3l_value value;
    return to_value(self, type, item, &value) &&
           value_elements(self, &value, "a list, packed array or range", elements);
}

static bool vector_from_value(converter *self, const p3l_value *value, const p3l_type *type,
                              vector *out)
{
    bool is_text = value->kind == P3L_T_BYTES || value->kind == P3L_T_U8_ARRAY;
    if (value->kind == type->kind || (is_text && type->element == TYPE(U8))) {
        *out = (vector){value->as.data, value->len};
        return true;
    }
    items elements = {0};
    if (type->kind == P3L_T_BYTES && value->kind != P3L_T_SHARED)
        return mismatch(self, value, type->name);
    if (!value_elements(self, value, type->name, &elements))
        return false;
    out->len = convert_view(self, &elements, type->element, &out->data);
    return out->len == elements.count ||
           fail_within(self, must_format("element %zu", out->len + 1));
}

static const field *find_field(const p3l_type *type, const p3l_value *key)
{
    for (size_t i = 0; key->kind == P3L_T_BYTES && i < type->field_count; i++) {
        const char *name = type->fields[i].name;
        if (strlen(name) == key->len && memcmp(name, key->as.data, key->len) == 0)
            return &type->fields[i];
    }
    return NULL;
}

static bool unknown_field(converter *self, const p3l_type *type, const p3l_value *key)
{
    char known[P3L_MAX_FIELDS * (P3L_NAME_SIZE + 2)], *end = known;
    for (size_t i = 0; i < type->field_count; i++)
        end += sprintf(end, "%s%s", i ? ", " : "", type->fields[i].name);
    if (key->kind != P3L_T_BYTES)
        return fail(&self->error, "type", "%s has only the fields %s", type->name, known);
    return fail(&self->error, "type", "%s has no field '%.*s', only %s", type->name,
                (int)min_u64(key->len, P3L_NAME_SIZE), (const char *)key->as.data, known);
}

/* Sets a bit of *seen for each field that the table has. */
static bool read_fields(converter *self, const p3l_value *table, const p3l_type *type, char *record,
                        uint64_t *seen)
{
    if (table->kind != P3L_T_TABLE)
        return mismatch(self, table, type->name);
    const char *cursor = table->as.data;
    if (table_is_list(table))
        return mp_decode_array(&cursor) == 0 || mismatch(self, table, type->name);
    for (size_t left = mp_decode_map(&cursor); left > 0; left--) {
        p3l_value key, value;
        if (!table_read(&cursor, &key, self->memory) || !table_read(&cursor, &value, self->memory))
            return fail(&self->error, "type", "a field of %s is not a value", type->name);
        const field *member = find_field(type, &key);
        if (!member)
            return unknown_field(self, type, &key);
        if (!from_value(self, &value, member->type, record + member->offset))
            return fail_within(self, must_format("field '%s' of %s", member->name, type->name));
        *seen |= UINT64_C(1) << (member - type->fields);
    }
    return true;
}

bool convert_overlay(converter *self, const p3l_value *table, const p3l_type *type, void *record)
{
    uint64_t seen = 0;
    return read_fields(self, table, type, record, &seen);
}

static bool record_from_value(converter *self, const p3l_value *table, const p3l_type *type,
                              void *record)
{
    uint64_t seen = 0;
    memset(record, 0, type->size);
    if (!read_fields(self, table, type, record, &seen))
        return false;
    size_t missing = (size_t)__builtin_ctzll(~seen);
    return missing == type->field_count || fail(&self->error, "type", "field '%s' of %s is missing",
                                                type->fields[missing].name, type->name);
}

static bool from_value(converter *self, const p3l_value *value, const p3l_type *type, void *out)
{
    if (type->kind == P3L_T_VALUE) {
        *(p3l_value *)out = *value;
        return true;
    }
    if (type->kind == P3L_T_RECORD)
        return record_from_value(self, value, type, out);
    if (type->element)
        return vector_from_value(self, value, type, out);
    return scalar_from_value(value, type->kind, out) || mismatch(self, value, type->name);
}

/* Slices */

/* The conversions on the way of every tiny item. Returns how many it did; the rest go one by one.
 */
static size_t convert_quickly(const items *in, const p3l_type *to, void *restrict out)
{
    size_t count = in->count, i = 0;
    p3l_value *values = out;
    if (!in->data) {
        uint64_t next = (uint64_t)in->first, step = (uint64_t)in->step;
        enum { AT_ONCE = 16 }; /* so that no addition waits for the one before */
        for (; to == TYPE(I64) && i + AT_ONCE <= count; i += AT_ONCE, next += AT_ONCE * step)
            for (size_t j = 0; j < AT_ONCE; j++)
                ((int64_t *)out)[i + j] = (int64_t)(next + j * step);
        for (; to == TYPE(I64) && i < count; i++, next += step)
            ((int64_t *)out)[i] = (int64_t)next;
        for (; to == TYPE(VALUE) && i < count; i++, next += step)
            values[i] = integer_value((int64_t)next);
    } else if (in->type == to) {
        memcpy(out, in->data, count * to->size);
        return count;
    } else if (to == TYPE(VALUE) && (in->type == TYPE(I64) || in->type == TYPE(F64))) {
        p3l_value value = {.kind = in->type->kind};
        for (; i < count; i++) {
            memcpy(&value.as, (const int64_t *)in->data + i, sizeof value.as);
            values[i] = value;
        }
    } else if (in->type == TYPE(VALUE) && (to == TYPE(I64) || to == TYPE(F64))) {
        const p3l_value *given = in->data;
        for (unsigned kind = to->kind; i < count && given[i].kind == kind; i++)
            memcpy((int64_t *)out + i, &given[i].as, sizeof given->as);
    }
    return i;
}

size_t convert(converter *self, const items *in, const p3l_type *to, void *out)
{
    if (in->count == 0)
        return 0;
    for (size_t i = convert_quickly(in, to, out); i < in->count; i++) {
        p3l_value value = integer_value(range_at(in->first, in->step, i));
        if (in->data && !to_value(self, in->type, item_at(in->type, in->data, i), &value))
            return i;
        if (!from_value(self, &value, to, item_at(to, out, i)))
            return i;
    }
    return in->count;
}

size_t convert_view(converter *self, const items *in, const p3l_type *to, const void **out)
{
    *out = in->data;
    if (in->count == 0 || (in->data && in->type == to))
        return in->count;
    void *converted = allocate(self, in->count, to->size);
    *out = converted;
    return converted ? convert(self, in, to, converted) : 0;
}
