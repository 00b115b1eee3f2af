#include "values/relocate.h"

static bool move_span(const void **slot, const p3l_type *element, size_t count, mover *how)
{
    if (count == 0)
        return true;
    const void *data = *slot;
    size_t size;
    if (!data || __builtin_mul_overflow(count, element->size, &size))
        return false;
    void *reachable = how->move(how, &data, size, element->flat);
    /* A span that stays put may be described in read-only memory. */
    if (data != *slot)
        *slot = data;
    return reachable && (element->flat || relocate(element, reachable, count, how));
}

static bool move_value(p3l_value *value, mover *how)
{
    switch (value->kind) {
    case P3L_T_BOOLEAN:
    case P3L_T_I64:
    case P3L_T_F64:
        return true;
    case P3L_T_RANGE:
    case P3L_T_SHARED:
        if (value->len != 1)
            return false;
        break;
    case P3L_T_TABLE:
        if (value->len == 0)
            return false;
        break;
    default:
        if (value->kind != P3L_T_BYTES && !kind_is_array(value->kind))
            return false;
    }
    return move_span(&value->as.data, TYPE(U8), value_payload_size(value), how);
}

bool relocate(const p3l_type *type, void *items, size_t count, mover *how)
{
    if (type->flat)
        return true;
    bool moved = true;
    if (type->kind == P3L_T_VALUE) {
        for (p3l_value *value = items; moved && count--; value++)
            moved = move_value(value, how);
    } else if (type->kind == P3L_T_RECORD) {
        for (char *record = items; moved && count--; record += type->size)
            for (size_t i = 0; moved && i < type->field_count; i++)
                moved = relocate(type->fields[i].type, record + type->fields[i].offset, 1, how);
    } else {
        for (vector *span = items; moved && count--; span++)
            moved = move_span(&span->data, type->element, span->len, how);
    }
    return moved;
}
