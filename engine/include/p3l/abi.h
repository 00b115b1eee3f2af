/*
 * What the macros of kernel.h expand to, and so what the engine and a compiled plugin agree on.
 * A change to any layout here needs a new P3L_ABI. Names that end in an underscore are private.
 */
#ifndef P3L_ABI_H
#define P3L_ABI_H

#include <p3l/types.h>

#include <stdarg.h>

#define P3L_ABI 1

enum { P3L_OK = 0, P3L_END = -2, P3L_ERROR = -1 };

typedef struct p3l_ctx p3l_ctx;

typedef struct p3l_heap {
    char *next, *end; /* both multiples of 16 */
} p3l_heap;

/*
 * A task that calls p3l_maptask on itself does so by plain recursion, leaving only this on its
 * stack for the engine to lend the tasks after `at` from. Each change to it is followed by a look
 * at `attention`, as in the careful loop.
 */
typedef struct p3l_nest {
    struct p3l_nest *outer;
    const void *inputs;
    void *outputs;
    size_t at, limit;
    size_t call; /* which of its caller's calls of p3l_maptask this is */
    void *lent;
} p3l_nest;

typedef struct p3l_services {
    void (*raise)(p3l_ctx *ctx, const char *format, va_list arguments);
    void *(*alloc)(p3l_ctx *ctx, size_t size);
    uint64_t (*seed)(p3l_ctx *ctx);
    int (*maptask)(p3l_ctx *ctx, const char *task, size_t task_len, const void *inputs,
                   void *outputs, size_t count);
    /* For a nest, when it is disturbed: before a task, and after it has been taken off the list. */
    int (*heed)(p3l_ctx *ctx);
    int (*unnest)(p3l_ctx *ctx, p3l_nest *nest, int status);
} p3l_services;

struct p3l_ctx {
    const void *params; /* see P3L_PARAMS */
    void *state;        /* see P3L_SETUP */

    /* The rest belongs to the engine. */
    size_t item;          /* which item of the slice is being worked on */
    const int *attention; /* set by another thread that wants the loop to return early */
    int careful;          /* 0 or 1; see p3l_code */
    int calls_out;        /* the kernel calls unseen code, so a plain loop would gain it nothing */
    int status;           /* what the call that ended the loop returned */
    p3l_heap *heap;
    const p3l_services *services;
    void *carry; /* the state of a scan */
    size_t degree;
    size_t random_item;
    uint64_t random;
    size_t calls;          /* of p3l_maptask, by the current item */
    void (*nesting)(void); /* the task that may recurse by itself, or NULL */
    p3l_nest *nest;
    uintptr_t stack_floor;
    int disturbed; /* it has stopped being that task, by drawing or allocating */
};

/*
 * Runs a kernel on a slice and returns how many items it finished. Fewer than `count` means either
 * a failure or the end of a source, as ctx->status tells, or that attention was wanted.
 * An operator folds a power of two of items into *out; on failure ctx->item is the last leaf under
 * the call that failed. A stencil's `in` is the first of `count` cells along the fastest axis.
 */
typedef size_t p3l_loop(p3l_ctx *ctx, const void *in, void *out, size_t count);

/* Exported as p3l_kernel_NAME. */
typedef struct p3l_code {
    /* By ctx->careful. The plain loop can be vectorised. The careful one publishes `item` and looks
     * at `attention` before each item, so it can be left after any. */
    p3l_loop *run[2];
    int (*finish)(p3l_ctx *ctx, void *result);
    void (*function)(void); /* the user's own; only ever compared */
} p3l_code;

/* Exported as p3l_setup_NAME. */
typedef struct p3l_lifecycle {
    int (*setup)(p3l_ctx *ctx);
    void (*teardown)(p3l_ctx *ctx);
} p3l_lifecycle;

/* Axes are listed slowest first, and a grid of fewer than three has leading axes of size 1. */
#define P3L_CELL_(name, element)                                                                   \
    typedef struct name {                                                                          \
        const element *centre;                                                                     \
        ptrdiff_t stride[2];                                                                       \
        size_t at[3]; /* from 0 */                                                                 \
        size_t shape[3];                                                                           \
        int axes, radius;                                                                          \
        p3l_kind kind;                                                                             \
    } name

P3L_CELL_(p3l_cell, void);
P3L_CELL_(p3l_u8_cell, uint8_t);
P3L_CELL_(p3l_i32_cell, int32_t);
P3L_CELL_(p3l_i64_cell, int64_t);
P3L_CELL_(p3l_f32_cell, float);
P3L_CELL_(p3l_f64_cell, double);

typedef enum p3l_form {
    P3L_FORM_KERNEL = 1,
    P3L_FORM_BATCH,
    P3L_FORM_OPERATOR,
    P3L_FORM_SCAN,
    P3L_FORM_STENCIL,
    P3L_FORM_SOURCE,
    P3L_FORM_SINK,
    P3L_FORM_RECORD,
    P3L_FORM_PARAMS,
    P3L_FORM_SETUP
} p3l_form;

enum { P3L_NAME_SIZE = 64, P3L_MAX_FIELDS = 32 };

/*
 * The section p3l_manifest is an array of these. They hold no pointer, so the driver learns what a
 * plugin offers from its bytes, without running any of it.
 */
typedef struct p3l_declaration {
    uint32_t abi, form;
    uint64_t size; /* of a record */
    char name[P3L_NAME_SIZE], in[P3L_NAME_SIZE], out[P3L_NAME_SIZE], state[P3L_NAME_SIZE];
    struct p3l_declared_field {
        char name[P3L_NAME_SIZE];
        uint32_t kind, offset;
    } fields[P3L_MAX_FIELDS];
} p3l_declaration;

typedef bool p3l_type_boolean;
typedef uint8_t p3l_type_u8;
typedef int32_t p3l_type_i32;
typedef int64_t p3l_type_i64;
typedef float p3l_type_f32;
typedef double p3l_type_f64;

#define P3L_WITH_LIST_(name)                                                                       \
    typedef p3l_##name p3l_type_##name;                                                            \
    P3L_VECTOR_(p3l_##name##_list, p3l_##name);                                                    \
    typedef p3l_##name##_list p3l_type_##name##_list

P3L_WITH_LIST_(bytes);
P3L_WITH_LIST_(value);
P3L_WITH_LIST_(u8_array);
P3L_WITH_LIST_(i32_array);
P3L_WITH_LIST_(i64_array);
P3L_WITH_LIST_(f32_array);
P3L_WITH_LIST_(f64_array);

static inline uint64_t p3l_scramble_(uint64_t bits)
{
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

#define P3L_FIELD_TYPES_(X)                                                                        \
    X(bool, P3L_T_BOOLEAN)                                                                         \
    X(uint8_t, P3L_T_U8)                                                                           \
    X(int32_t, P3L_T_I32)                                                                          \
    X(int64_t, P3L_T_I64)                                                                          \
    X(float, P3L_T_F32)                                                                            \
    X(double, P3L_T_F64)                                                                           \
    X(p3l_bytes, P3L_T_BYTES)                                                                      \
    X(p3l_u8_array, P3L_T_U8_ARRAY)                                                                \
    X(p3l_i32_array, P3L_T_I32_ARRAY)                                                              \
    X(p3l_i64_array, P3L_T_I64_ARRAY)                                                              \
    X(p3l_f32_array, P3L_T_F32_ARRAY)                                                              \
    X(p3l_f64_array, P3L_T_F64_ARRAY)

#ifdef __cplusplus
#include <type_traits>
template <typename T> struct p3l_kind_of_;
#define P3L_KIND_CASE_(type, its_kind)                                                             \
    template <> struct p3l_kind_of_<type> {                                                        \
        static constexpr uint32_t kind = its_kind;                                                 \
    };
P3L_FIELD_TYPES_(P3L_KIND_CASE_)
#define P3L_KIND_OF_(record, field) p3l_kind_of_<decltype(record::field)>::kind
#define P3L_CHECK_(function, ...)                                                                  \
    static_assert(std::is_convertible<decltype(&function), int (*)(__VA_ARGS__)>::value,           \
                  #function " must be int (" #__VA_ARGS__ ")")
#define P3L_EXPORT_ extern "C" __attribute__((visibility("default")))
#define P3L_ZERO_                                                                                  \
    {                                                                                              \
    }
#else
#define P3L_KIND_CASE_(type, its_kind) , type : its_kind
#define P3L_KIND_OF_(record, field) _Generic(((record *)0)->field P3L_FIELD_TYPES_(P3L_KIND_CASE_))
#define P3L_CHECK_(function, ...)                                                                  \
    _Static_assert(_Generic(&function, int (*)(__VA_ARGS__) : 1, default : 0),                     \
                   #function " must be int (" #__VA_ARGS__ ")")
#define P3L_EXPORT_ extern __attribute__((visibility("default")))
#define P3L_ZERO_                                                                                  \
    {                                                                                              \
        0                                                                                          \
    }
#endif

#define P3L_RESTRICT_ __restrict__

#define P3L_FIELD_(record, field)                                                                  \
    {                                                                                              \
#field, P3L_KIND_OF_(record, field), offsetof(record, field)                               \
    }
#define P3L_NO_FIELDS_                                                                             \
    {                                                                                              \
        "", 0, 0                                                                                   \
    }

#define P3L_DECLARE_(symbol, form, name, in, out, state, size, ...)                                \
    __attribute__((used, section("p3l_manifest"),                                                  \
                   aligned(8))) static const p3l_declaration p3l_declared_##symbol = {             \
        P3L_ABI, form, size, #name, in, out, state, {__VA_ARGS__}}

#define P3L_PUBLISH_(name, form, in, out, state, careful, finish)                                  \
    P3L_EXPORT_ const p3l_code p3l_kernel_##name;                                                  \
    const p3l_code p3l_kernel_##name = {{p3l_run_##name, careful}, finish, (void (*)(void))name};  \
    P3L_DECLARE_(kernel_##name, form, name, in, out, state, 0, P3L_NO_FIELDS_)

#define P3L_LOOP_HEAD_(function)                                                                   \
    static size_t function(p3l_ctx *P3L_RESTRICT_ ctx, const void *P3L_RESTRICT_ in,               \
                           void *P3L_RESTRICT_ out, size_t count)

#define P3L_TRY_(call)                                                                             \
    int p3l_status_ = call;                                                                        \
    if (__builtin_expect(p3l_status_ != P3L_OK, 0)) {                                              \
        ctx->status = p3l_status_;                                                                 \
        return i;                                                                                  \
    }

/* The compiler knows that this is still 0 after a kernel unless that can call unseen code. */
__attribute__((weak, visibility("hidden"))) int p3l_probe_; // NOLINT(misc-definitions-in-headers)

/* Two functions, since the careful loop's atomics would cost the plain one its `restrict`. */
#define P3L_LOOPS_(name, prologue, call)                                                           \
    P3L_LOOP_HEAD_(p3l_run_##name)                                                                 \
    {                                                                                              \
        prologue;                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            ctx->item = i;                                                                         \
            P3L_TRY_(call)                                                                         \
        }                                                                                          \
        return count;                                                                              \
    }                                                                                              \
    P3L_LOOP_HEAD_(p3l_run_carefully_##name)                                                       \
    {                                                                                              \
        prologue;                                                                                  \
        for (size_t i = 0; i < count; i++) {                                                       \
            __atomic_store_n(&ctx->item, i, __ATOMIC_RELEASE);                                     \
            __atomic_signal_fence(__ATOMIC_SEQ_CST);                                               \
            if (__builtin_expect(__atomic_load_n(ctx->attention, __ATOMIC_RELAXED), 0))            \
                return i;                                                                          \
            p3l_probe_ = 0;                                                                        \
            P3L_TRY_(call)                                                                         \
            if (!__builtin_constant_p(p3l_probe_))                                                 \
                ctx->calls_out = 1;                                                                \
        }                                                                                          \
        return count;                                                                              \
    }

static inline int p3l_is_disturbed_(const p3l_ctx *ctx)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return __builtin_expect(__atomic_load_n(ctx->attention, __ATOMIC_RELAXED) | ctx->disturbed, 0);
}

/* `run_task` runs task number p3l_i_. */
#define P3L_NEST_(ctx, in, out, count, run_task)                                                   \
    p3l_nest p3l_nest_ = {ctx->nest, in, out, 0, count, ctx->calls, NULL};                         \
    __atomic_store_n(&ctx->nest, &p3l_nest_, __ATOMIC_RELEASE);                                    \
    for (size_t p3l_i_ = 0; p3l_i_ < count && p3l_status_ == P3L_OK; p3l_i_++) {                   \
        __atomic_store_n(&p3l_nest_.at, p3l_i_, __ATOMIC_RELEASE);                                 \
        if (p3l_is_disturbed_(ctx) && (p3l_status_ = ctx->services->heed(ctx)) != P3L_OK)          \
            break;                                                                                 \
        if (p3l_i_ >= p3l_nest_.limit)                                                             \
            break;                                                                                 \
        ctx->calls = 0;                                                                            \
        __builtin_memset(out + p3l_i_, 0, sizeof *out);                                            \
        p3l_status_ = run_task;                                                                    \
    }                                                                                              \
    __atomic_store_n(&ctx->nest, p3l_nest_.outer, __ATOMIC_RELEASE);                               \
    ctx->calls = p3l_nest_.call + 1;                                                               \
    if (p3l_is_disturbed_(ctx) || p3l_status_ != P3L_OK || p3l_nest_.lent)                         \
        p3l_status_ = ctx->services->unnest(ctx, &p3l_nest_, p3l_status_);

#define P3L_SUBTREE_(name, T, size, half)                                                          \
    static inline int p3l_tree##size##_##name(p3l_ctx *ctx, const T *in, size_t at, T *out)        \
    {                                                                                              \
        T left = P3L_ZERO_, right = P3L_ZERO_;                                                     \
        if (p3l_tree##half##_##name(ctx, in, at, &left) ||                                         \
            p3l_tree##half##_##name(ctx, in, at + half, &right))                                   \
            return P3L_ERROR;                                                                      \
        ctx->item = at + size - 1;                                                                 \
        return name(ctx, &left, &right, out);                                                      \
    }

/* Subtrees of 16 leaves are unrolled, which lets their calls overlap; a stack joins them. */
#define P3L_TREE_(name, T)                                                                         \
    static inline int p3l_tree1_##name(p3l_ctx *ctx, const T *in, size_t at, T *out)               \
    {                                                                                              \
        (void)ctx;                                                                                 \
        *out = in[at];                                                                             \
        return P3L_OK;                                                                             \
    }                                                                                              \
    P3L_SUBTREE_(name, T, 2, 1)                                                                    \
    P3L_SUBTREE_(name, T, 4, 2)                                                                    \
    P3L_SUBTREE_(name, T, 8, 4)                                                                    \
    P3L_SUBTREE_(name, T, 16, 8)                                                                   \
    P3L_LOOP_HEAD_(p3l_run_##name)                                                                 \
    {                                                                                              \
        T pending[32];                                                                             \
        size_t depth = 0, leaves = count < 16 ? 1 : 16;                                            \
        for (size_t i = 0, subtree = 0; i < count; i += leaves, subtree++) {                       \
            T right = P3L_ZERO_;                                                                   \
            int failed = leaves == 1 ? p3l_tree1_##name(ctx, (const T *)in, i, &right)             \
                                     : p3l_tree16_##name(ctx, (const T *)in, i, &right);           \
            for (size_t carry = subtree; !failed && carry % 2; carry /= 2) {                       \
                T joined = P3L_ZERO_;                                                              \
                ctx->item = i + leaves - 1;                                                        \
                failed = name(ctx, &pending[--depth], &right, &joined);                            \
                right = joined;                                                                    \
            }                                                                                      \
            if (failed) {                                                                          \
                ctx->status = P3L_ERROR;                                                           \
                return 0;                                                                          \
            }                                                                                      \
            pending[depth++] = right;                                                              \
            if (i + leaves == count)                                                               \
                *(T *)out = right;                                                                 \
        }                                                                                          \
        return count;                                                                              \
    }

/* f(r, x) for each of up to P3L_MAX_FIELDS further arguments x, joined by commas. */
#define P3L_EACH_(f, r, ...)                                                                       \
    P3L_EACH_OF_(P3L_COUNT_(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19,   \
                            18, 17, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0),     \
                 f, r, __VA_ARGS__)
#define P3L_COUNT_(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, _15, _16, _17,     \
                   _18, _19, _20, _21, _22, _23, _24, _25, _26, _27, _28, _29, _30, _31, _32, n,   \
                   ...)                                                                            \
    n
#define P3L_EACH_OF_(n, ...) P3L_EACH_N_(n, __VA_ARGS__)
#define P3L_EACH_N_(n, ...) P3L_EACH_##n##_(__VA_ARGS__)
#define P3L_EACH_1_(f, r, x) f(r, x)
#define P3L_EACH_2_(f, r, x, ...) f(r, x), P3L_EACH_1_(f, r, __VA_ARGS__)
#define P3L_EACH_3_(f, r, x, ...) f(r, x), P3L_EACH_2_(f, r, __VA_ARGS__)
#define P3L_EACH_4_(f, r, x, ...) f(r, x), P3L_EACH_3_(f, r, __VA_ARGS__)
#define P3L_EACH_5_(f, r, x, ...) f(r, x), P3L_EACH_4_(f, r, __VA_ARGS__)
#define P3L_EACH_6_(f, r, x, ...) f(r, x), P3L_EACH_5_(f, r, __VA_ARGS__)
#define P3L_EACH_7_(f, r, x, ...) f(r, x), P3L_EACH_6_(f, r, __VA_ARGS__)
#define P3L_EACH_8_(f, r, x, ...) f(r, x), P3L_EACH_7_(f, r, __VA_ARGS__)
#define P3L_EACH_9_(f, r, x, ...) f(r, x), P3L_EACH_8_(f, r, __VA_ARGS__)
#define P3L_EACH_10_(f, r, x, ...) f(r, x), P3L_EACH_9_(f, r, __VA_ARGS__)
#define P3L_EACH_11_(f, r, x, ...) f(r, x), P3L_EACH_10_(f, r, __VA_ARGS__)
#define P3L_EACH_12_(f, r, x, ...) f(r, x), P3L_EACH_11_(f, r, __VA_ARGS__)
#define P3L_EACH_13_(f, r, x, ...) f(r, x), P3L_EACH_12_(f, r, __VA_ARGS__)
#define P3L_EACH_14_(f, r, x, ...) f(r, x), P3L_EACH_13_(f, r, __VA_ARGS__)
#define P3L_EACH_15_(f, r, x, ...) f(r, x), P3L_EACH_14_(f, r, __VA_ARGS__)
#define P3L_EACH_16_(f, r, x, ...) f(r, x), P3L_EACH_15_(f, r, __VA_ARGS__)
#define P3L_EACH_17_(f, r, x, ...) f(r, x), P3L_EACH_16_(f, r, __VA_ARGS__)
#define P3L_EACH_18_(f, r, x, ...) f(r, x), P3L_EACH_17_(f, r, __VA_ARGS__)
#define P3L_EACH_19_(f, r, x, ...) f(r, x), P3L_EACH_18_(f, r, __VA_ARGS__)
#define P3L_EACH_20_(f, r, x, ...) f(r, x), P3L_EACH_19_(f, r, __VA_ARGS__)
#define P3L_EACH_21_(f, r, x, ...) f(r, x), P3L_EACH_20_(f, r, __VA_ARGS__)
#define P3L_EACH_22_(f, r, x, ...) f(r, x), P3L_EACH_21_(f, r, __VA_ARGS__)
#define P3L_EACH_23_(f, r, x, ...) f(r, x), P3L_EACH_22_(f, r, __VA_ARGS__)
#define P3L_EACH_24_(f, r, x, ...) f(r, x), P3L_EACH_23_(f, r, __VA_ARGS__)
#define P3L_EACH_25_(f, r, x, ...) f(r, x), P3L_EACH_24_(f, r, __VA_ARGS__)
#define P3L_EACH_26_(f, r, x, ...) f(r, x), P3L_EACH_25_(f, r, __VA_ARGS__)
#define P3L_EACH_27_(f, r, x, ...) f(r, x), P3L_EACH_26_(f, r, __VA_ARGS__)
#define P3L_EACH_28_(f, r, x, ...) f(r, x), P3L_EACH_27_(f, r, __VA_ARGS__)
#define P3L_EACH_29_(f, r, x, ...) f(r, x), P3L_EACH_28_(f, r, __VA_ARGS__)
#define P3L_EACH_30_(f, r, x, ...) f(r, x), P3L_EACH_29_(f, r, __VA_ARGS__)
#define P3L_EACH_31_(f, r, x, ...) f(r, x), P3L_EACH_30_(f, r, __VA_ARGS__)
#define P3L_EACH_32_(f, r, x, ...) f(r, x), P3L_EACH_31_(f, r, __VA_ARGS__)

#endif
