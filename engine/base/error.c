/* An error owns its strings and values. */
#include "base/base.h"

#undef fail

size_t value_payload_size(const p3l_value *value)
{
    static const unsigned char unit[P3L_T_VALUE] = {
        [P3L_T_BYTES] = 1,
        [P3L_T_U8_ARRAY] = 1,
        [P3L_T_I32_ARRAY] = 4,
        [P3L_T_I64_ARRAY] = 8,
        [P3L_T_F32_ARRAY] = 4,
        [P3L_T_F64_ARRAY] = 8,
        [P3L_T_TABLE] = 1,
        [P3L_T_RANGE] = sizeof(p3l_range),
        [P3L_T_SHARED] = sizeof(p3l_shared),
    };
    return value->kind < P3L_T_VALUE ? (size_t)value->len * unit[value->kind] : 0;
}

p3l_value value_clone(const p3l_value *value)
{
    p3l_value copy = *value;
    if (value->kind >= P3L_T_BYTES)
        copy.as.data = must_copy(value->as.data, value_payload_size(value));
    return copy;
}

void value_free(p3l_value *value)
{
    if (value->kind >= P3L_T_BYTES)
        free((void *)value->as.data);
    *value = (p3l_value){0};
}

static p3l_error *error_vnew(const char *kind, const char *format, va_list arguments)
{
    p3l_error *error = NEW(p3l_error);
    error->kind = must_strdup(kind);
    error->message = must_vformat(format, arguments);
    return error;
}

p3l_error *error_new(const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    p3l_error *error = error_vnew(kind, format, arguments);
    va_end(arguments);
    return error;
}

bool fail(p3l_error **out, const char *kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (out)
        *out = error_vnew(kind, format, arguments);
    va_end(arguments);
    return false;
}

bool fail_with(p3l_error **out, p3l_error *error)
{
    if (out)
        *out = error;
    else
        p3l_error_free(error);
    return false;
}

void error_set_text(const char **field, const char *text)
{
    char *copy = must_strdup(text);
    free((void *)*field);
    *field = copy;
}

void error_set_value(p3l_value *field, const p3l_value *value)
{
    p3l_value copy = value_clone(value);
    value_free(field);
    *field = copy;
}

p3l_error *p3l_error_copy(const p3l_error *error)
{
    p3l_error *copy = must_copy(error, sizeof *error);
    copy->kind = must_strdup(error->kind ? error->kind : "kernel");
    copy->message = must_strdup(error->message ? error->message : "failed");
    copy->stage = must_strdup(error->stage);
    copy->host = must_strdup(error->host);
    copy->traceback = must_strdup(error->traceback);
    copy->value = value_clone(&error->value);
    copy->raised = value_clone(&error->raised);
    return copy;
}

void p3l_error_free(p3l_error *error)
{
    if (!error)
        return;
    free((void *)error->kind);
    free((void *)error->message);
    free((void *)error->stage);
    free((void *)error->host);
    free((void *)error->traceback);
    value_free(&error->value);
    value_free(&error->raised);
    free(error);
}
