/* Turns items into bytes, and gathers small ones into large writes. */
#include "runtime/file_sink.h"

#include "base/files.h"
#include "runtime/destination.h"
#include "values/type.h"

#include <errno.h>
#include <locale.h>

enum { BUFFER_BYTES = 256 * 1024, DIRECT_BYTES = 64 * 1024, NUMBER_BYTES = 32 };

struct file_sink {
    char *name;
    bool lines;
    locale_t plain_locale; /* the host's may write a comma for the point */
    destination to;
    int failure; /* the first errno; once it is set, nothing more is written */
    size_t used;
    char *buffer;
};

static bool report(const file_sink *self, p3l_error **error)
{
    if (!self->failure)
        return true;
    return fail(error, self->failure == EPIPE ? "pipe" : "sink", "cannot write %s: %s", self->name,
                file_failure(self->failure));
}

file_sink *file_sink_open(const p3l_sink *sink, p3l_error **error)
{
    if (!sink->path || !*sink->path) {
        fail(error, "sink", "cannot write a file: the path is empty");
        return NULL;
    }
    file_sink *self = NEW(file_sink);
    self->name = must_strdup(strcmp(sink->path, "-") == 0 ? "stdout" : sink->path);
    self->lines = sink->lines;
    self->buffer = must_realloc(NULL, BUFFER_BYTES);
    if (destination_open(&self->to, sink->path) &&
        (self->plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0)))
        return self;
    self->failure = errno;
    report(self, error);
    file_sink_close(self);
    return NULL;
}

static void send_bytes(file_sink *self, const char *data, size_t len)
{
    if (len > 0 && !self->failure && !destination_write(&self->to, data, len))
        self->failure = errno;
}

static void flush(file_sink *self)
{
    send_bytes(self, self->buffer, self->used);
    self->used = 0;
}

/* Always leaves room for one more byte, so that a line is not parted from its newline. */
static inline void put(file_sink *self, const void *data, size_t len)
{
    if (UNLIKELY(len >= BUFFER_BYTES - self->used || len >= DIRECT_BYTES)) {
        flush(self);
        if (len >= (self->lines ? BUFFER_BYTES : DIRECT_BYTES)) {
            send_bytes(self, data, len);
            return;
        }
    }
    if (len > 0)
        memcpy(self->buffer + self->used, data, len);
    self->used += len;
}

/* Only straight after a `put`. */
static inline void put_separator(file_sink *self, char separator)
{
    self->buffer[self->used++] = separator;
}

static void put_integer(file_sink *self, int64_t number)
{
    char text[NUMBER_BYTES], *end = text + sizeof text, *start = end;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    do
        *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--start = '-';
    put(self, start, (size_t)(end - start));
}

/* Lua's 14 digits, or as many more as it takes to read back the same number. */
static void put_float(file_sink *self, double number)
{
    char text[NUMBER_BYTES];
    size_t len = 0;
    for (int digits = 14; digits <= 17; digits++) {
        len = (size_t)snprintf(text, sizeof text, "%.*g", digits, number);
        if (digits == 17 || strtod(text, NULL) == number)
            break;
    }
    if (strspn(text, "-0123456789") == len) {
        text[len++] = '.';
        text[len++] = '0';
    }
    put(self, text, len);
}

static void put_scalar(file_sink *self, p3l_kind kind, const void *item)
{
    switch (kind) {
    case P3L_T_BOOLEAN: {
        const char *word = *(const bool *)item ? "true" : "false";
        put(self, word, strlen(word));
        break;
    }
    case P3L_T_U8:
        put_integer(self, *(const uint8_t *)item);
        break;
    case P3L_T_I32:
        put_integer(self, *(const int32_t *)item);
        break;
    case P3L_T_I64:
        put_integer(self, *(const int64_t *)item);
        break;
    case P3L_T_F32:
        put_float(self, *(const float *)item);
        break;
    default:
        put_float(self, *(const double *)item);
    }
}

static void put_vector(file_sink *self, p3l_kind kind, vector item)
{
    const p3l_type *element = builtin_types[kind].element;
    if (kind == P3L_T_BYTES || !self->lines || item.len == 0) {
        put(self, item.data, item.len * element->size);
        return;
    }
    for (size_t i = 0; i < item.len && !self->failure; i++) {
        if (i > 0)
            put_separator(self, ' ');
        put_scalar(self, element->kind, (const char *)item.data + i * element->size);
    }
}

static bool is_scalar(p3l_kind kind)
{
    return kind == P3L_T_BOOLEAN || kind_is_number(kind);
}

/* Returns false, having written nothing, for a kind that has no form in this mode. */
static inline bool put_item(file_sink *self, p3l_kind kind, const void *item)
{
    if (kind == P3L_T_BYTES || kind_is_array(kind))
        put_vector(self, kind, *(const vector *)item);
    else if (self->lines && is_scalar(kind))
        put_scalar(self, kind, item);
    else
        return false;
    if (self->lines)
        put_separator(self, '\n');
    return true;
}

static bool refuse(const file_sink *self, p3l_kind kind, p3l_error **error)
{
    if (is_scalar(kind))
        return fail(error, "sink",
                    "cannot write a %s to %s as raw bytes: make it a string or a packed array, or "
                    "write with lines=true",
                    kind == P3L_T_BOOLEAN ? "boolean" : "number", self->name);
    const char *what = kind == P3L_T_RANGE    ? "a range"
                       : kind == P3L_T_SHARED ? "a shared array"
                       : kind == P3L_T_NONE   ? "nil"
                                              : "a table";
    return fail(error, "sink", "cannot write %s to %s: make it a string in the last stage", what,
                self->name);
}

bool file_sink_write(file_sink *self, const p3l_items *items, p3l_error **error)
{
    if (self->to.stop.raised && !self->failure)
        self->failure = ECANCELED;
    locale_t host_locale = uselocale(self->plain_locale);
    p3l_kind kind = P3L_T_NONE;
    bool writable = true;
    for (size_t i = 0; i < items->count && writable && !self->failure; i++) {
        const void *item = (const char *)items->data + i * items->type->size;
        vector payload;
        kind = items->type->kind;
        if (kind == P3L_T_VALUE) {
            const p3l_value *value = item;
            kind = (p3l_kind)value->kind;
            payload = (vector){value->as.data, value->len};
            item = is_scalar(kind) ? (const void *)&value->as : &payload;
        }
        writable = put_item(self, kind, item);
    }
    uselocale(host_locale);
    if (self->to.in_place)
        flush(self);
    return report(self, error) && (writable || refuse(self, kind, error));
}

bool file_sink_commit(file_sink *self, p3l_error **error)
{
    flush(self);
    if (!self->failure && !destination_commit(&self->to))
        self->failure = errno;
    return report(self, error);
}

void file_sink_stop(file_sink *self)
{
    stop_signal_raise(&self->to.stop);
}

void file_sink_close(file_sink *self)
{
    if (!self)
        return;
    destination_close(&self->to);
    if (self->plain_locale)
        freelocale(self->plain_locale);
    free(self->buffer);
    free(self->name);
    free(self);
}
