#include "base/base.h"

#include <time.h>

static void *checked(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *must_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *must_realloc(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

void *must_copy(const void *data, size_t size)
{
    char *copy = checked(malloc(size + 1));
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *must_strdup(const char *text)
{
    return text ? must_copy(text, strlen(text)) : NULL;
}

char *must_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *must_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = must_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void *array_grow(void *array, size_t count, size_t size)
{
    if ((count & (count - 1)) == 0)
        array = must_realloc(array, (count ? 2 * count : 1) * size);
    memset((char *)array + count * size, 0, size);
    return array;
}

uint64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return timespec_ns(time);
}

double p3l_clock(void)
{
    return (double)now_ns() / SECOND;
}

FILE *must_open_text(char **text, size_t *len)
{
    return checked(open_memstream(text, len));
}
