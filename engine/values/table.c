#include "values/table.h"

#include <msgpuck.h>

/* Steps over a scalar, or over a header, whose members it adds to *pending. */
static bool skip_checked(const char **cursor, const char *end, uint64_t *pending)
{
    enum mp_type type = mp_typeof(**cursor);
    if (type != MP_ARRAY && type != MP_MAP)
        return mp_check(cursor, end) == 0;
    if ((type == MP_ARRAY ? mp_check_array(*cursor, end) : mp_check_map(*cursor, end)) > 0)
        return false;
    *pending += type == MP_ARRAY ? mp_decode_array(cursor) : 2 * (uint64_t)mp_decode_map(cursor);
    return true;
}

/* mp_check alone counts members in an int, which a false length overflows. */
bool table_is_valid(const char *data, size_t len)
{
    if (len == 0 || (mp_typeof(*data) != MP_ARRAY && mp_typeof(*data) != MP_MAP))
        return false;
    const char *end = data + len;
    for (uint64_t pending = 1; pending > 0; pending--)
        if (pending > (uint64_t)(end - data) || !skip_checked(&data, end, &pending))
            return false;
    return data == end;
}

bool table_is_list(const p3l_value *table)
{
    return mp_typeof(*(const char *)table->as.data) == MP_ARRAY;
}

static bool read_binary(const char **cursor, p3l_value *value, region *memory)
{
    uint32_t size;
    const char *data = mp_decode_bin(cursor, &size);
    unsigned kind = size ? (unsigned char)*data++ : P3L_T_NONE;
    if (!kind_is_array(kind) && kind != P3L_T_RANGE && kind != P3L_T_SHARED)
        return false;
    size--;
    size_t unit = value_payload_size(&(p3l_value){.kind = kind, .len = 1});
    if (size % unit || (!kind_is_array(kind) && size != unit))
        return false;
    if ((uintptr_t)data % min_u64(unit, 8)) {
        void *aligned = region_alloc(memory, size);
        if (!aligned)
            return false;
        data = memcpy(aligned, data, size);
    }
    *value = (p3l_value){.as.data = data, .kind = kind, .len = size / unit};
    return true;
}

bool table_read(const char **cursor, p3l_value *value, region *memory)
{
    const char *start = *cursor;
    uint32_t len;
    switch (mp_typeof(*start)) {
    case MP_UINT:
        *value = (p3l_value){.as.i64 = (int64_t)mp_decode_uint(cursor), .kind = P3L_T_I64};
        return true;
    case MP_INT:
        *value = (p3l_value){.as.i64 = mp_decode_int(cursor), .kind = P3L_T_I64};
        return true;
    case MP_DOUBLE:
        *value = (p3l_value){.as.f64 = mp_decode_double(cursor), .kind = P3L_T_F64};
        return true;
    case MP_BOOL:
        *value = (p3l_value){.as.boolean = mp_decode_bool(cursor), .kind = P3L_T_BOOLEAN};
        return true;
    case MP_STR:
        start = mp_decode_str(cursor, &len);
        *value = (p3l_value){.as.data = start, .kind = P3L_T_BYTES, .len = len};
        return true;
    case MP_ARRAY:
    case MP_MAP:
        mp_next(cursor);
        *value = (p3l_value){.as.data = start, .kind = P3L_T_TABLE, .len = *cursor - start};
        return true;
    case MP_BIN:
        return read_binary(cursor, value, memory);
    default:
        return false;
    }
}

char *table_write(char *cursor, const p3l_value *value)
{
    size_t size = value_payload_size(value);
    switch (value->kind) {
    case P3L_T_BOOLEAN:
        return mp_encode_bool(cursor, value->as.boolean);
    case P3L_T_I64:
        return value->as.i64 < 0 ? mp_encode_int(cursor, value->as.i64)
                                 : mp_encode_uint(cursor, (uint64_t)value->as.i64);
    case P3L_T_F64:
        return mp_encode_double(cursor, value->as.f64);
    case P3L_T_BYTES:
        cursor = mp_encode_strl(cursor, (uint32_t)size);
        break;
    case P3L_T_TABLE:
        break;
    default:
        cursor = mp_encode_binl(cursor, (uint32_t)size + 1);
        *cursor++ = (char)value->kind;
    }
    return size ? mempcpy(cursor, value->as.data, size) : cursor;
}
