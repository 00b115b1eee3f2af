/* Memory, text, time and errors, for every layer. */
#ifndef P3L_BASE_H
#define P3L_BASE_H

#include <p3l/p3l.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

/* Times are nanoseconds of the monotonic clock. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)
#define NEVER UINT64_MAX

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* The largest power of two that is at most `number`, which is not 0. */
static inline uint64_t floor_power(uint64_t number)
{
    return UINT64_C(1) << (63 - __builtin_clzll(number));
}

/* `unit` is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

/*
 * For bookkeeping, whose size users do not control. Like libzmq, these abort when memory runs out;
 * memory for items comes from allocators that report it.
 */
__attribute__((returns_nonnull, malloc)) void *must_alloc(size_t size); /* zeroed */
__attribute__((returns_nonnull)) void *must_realloc(void *memory, size_t size);
__attribute__((returns_nonnull)) void *must_copy(const void *data, size_t size); /* adds a NUL */
char *must_strdup(const char *text); /* NULL gives NULL */
__attribute__((format(printf, 1, 2), returns_nonnull)) char *must_format(const char *format, ...);
__attribute__((returns_nonnull)) char *must_vformat(const char *format, va_list arguments);

/* A stream whose bytes are in *text, for the caller to free, once it is closed. */
__attribute__((returns_nonnull)) FILE *must_open_text(char **text, size_t *len);

#define NEW(type) ((type *)must_alloc(sizeof(type)))
#define NEW_ARRAY(type, count) ((type *)must_alloc(sizeof(type) * (count)))

/* The new, zeroed last element of a malloc'd array. Capacity is the next power of two. */
#define APPEND(array, count)                                                                       \
    ((array) = array_grow((array), (count), sizeof *(array)), &(array)[(count)++])
__attribute__((returns_nonnull)) void *array_grow(void *array, size_t count, size_t size);

static inline uint64_t timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t now_ns(void);

__attribute__((format(printf, 2, 3), returns_nonnull)) p3l_error *
error_new(const char *kind, const char *format, ...);
/* Stores a new error unless `out` is NULL. Returns false, for `return fail(...)`. */
__attribute__((format(printf, 3, 4))) bool fail(p3l_error **out, const char *kind,
                                                const char *format, ...);
#ifdef __clang_analyzer__ /* which does not look inside a variadic function */
#define fail(...) (fail(__VA_ARGS__), false)
#endif
/* Hands `error` to `out`, or frees it if that is NULL. Returns false. */
bool fail_with(p3l_error **out, p3l_error *error);
/* Replaces one of an error's strings with a copy of `text`. */
void error_set_text(const char **field, const char *text);
/* Replaces one of an error's values with a deep copy of `value`. */
void error_set_value(p3l_value *field, const p3l_value *value);

/* The bytes that a value points to; 0 for a number or a boolean. */
size_t value_payload_size(const p3l_value *value);
/* A copy on the heap, and its end. */
p3l_value value_clone(const p3l_value *value);
void value_free(p3l_value *value);

#endif
