#include "base/wire.h"

#include <msgpuck.h>

enum { LONGEST_HEADER = 9 };

static char *reserve(writer *self, size_t size)
{
    if (size > self->capacity - self->len) {
        self->capacity = max_u64(2 * self->capacity, self->len + size + 512);
        self->data = must_realloc(self->data, self->capacity);
    }
    return self->data + self->len;
}

void put_number(writer *self, uint64_t number)
{
    const char *end = mp_encode_uint(reserve(self, LONGEST_HEADER), number);
    self->len = (size_t)(end - self->data);
}

void put_numbers(writer *self, const void *numbers, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        put_number(self, ((const uint64_t *)numbers)[i]);
}

void put_bytes(writer *self, const void *data, size_t len)
{
    const char *end =
        mp_encode_bin(reserve(self, LONGEST_HEADER + len), len ? data : "", (uint32_t)len);
    self->len = (size_t)(end - self->data);
}

void put_text(writer *self, const char *text)
{
    put_bytes(self, text, text ? strlen(text) + 1 : 0);
}

void put_value(writer *self, const p3l_value *value)
{
    put_number(self, value->kind);
    if (value->kind >= P3L_T_BYTES)
        put_bytes(self, value->as.data, value_payload_size(value));
    else
        put_number(self,
                   value->kind == P3L_T_BOOLEAN ? value->as.boolean : (uint64_t)value->as.i64);
}

static bool expect(reader *self, bool condition)
{
    self->failed |= !condition;
    return !self->failed;
}

static bool next_is(reader *self, enum mp_type type)
{
    return expect(self, self->next < self->end && mp_typeof(*self->next) == type);
}

uint64_t get_number(reader *self)
{
    if (!next_is(self, MP_UINT) || !expect(self, mp_check_uint(self->next, self->end) <= 0))
        return 0;
    return mp_decode_uint(&self->next);
}

void get_numbers(reader *self, void *numbers, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)numbers)[i] = get_number(self);
}

size_t get_count(reader *self)
{
    uint64_t count = get_number(self);
    return expect(self, count <= (uint64_t)(self->end - self->next)) ? count : 0;
}

const char *get_bytes(reader *self, size_t *len)
{
    *len = 0;
    /* mp_check_binl asserts that there is a byte after the marker. */
    if (!next_is(self, MP_BIN) ||
        !expect(self, self->end - self->next > 1 && mp_check_binl(self->next, self->end) <= 0))
        return NULL;
    size_t size = mp_decode_binl(&self->next);
    if (!expect(self, size <= (size_t)(self->end - self->next)))
        return NULL;
    *len = size;
    self->next += size;
    return self->next - size;
}

const char *get_text(reader *self)
{
    size_t len;
    const char *text = get_bytes(self, &len);
    return len > 0 && expect(self, text[len - 1] == '\0') ? text : NULL;
}

p3l_value get_value(reader *self)
{
    uint64_t kind = get_number(self);
    p3l_value value = {.kind = kind};
    if (kind == P3L_T_BOOLEAN) {
        value.as.boolean = get_number(self) != 0;
    } else if (kind == P3L_T_NONE || kind == P3L_T_I64 || kind == P3L_T_F64) {
        value.as.i64 = (int64_t)get_number(self);
    } else if (expect(self, kind >= P3L_T_BYTES && kind < P3L_T_VALUE)) {
        size_t size, unit = value_payload_size(&(p3l_value){.kind = kind, .len = 1});
        value.as.data = get_bytes(self, &size);
        value.len = size / unit;
        expect(self, size % unit == 0 && (kind < P3L_T_RANGE || size == unit));
    }
    return self->failed ? (p3l_value){0} : value;
}
