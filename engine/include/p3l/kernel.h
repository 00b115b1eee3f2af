/*
 * Everything a plugin needs. A plugin links to nothing of p3l: the engine reads the declarations
 * below from the file, and hands its services over in the context.
 *
 * Types, as the macros spell them:
 *   boolean u8 i32 i64 f32 f64      bool, uint8_t, int32_t, int64_t, float, double
 *   bytes                           p3l_bytes
 *   u8_array ... f64_array          p3l_u8_array ... p3l_f64_array
 *   value                           p3l_value
 *   NAME                            a struct declared with P3L_RECORD
 *   NAME_list                       { NAME *data; size_t len; }; likewise p3l_bytes_list,
 *                                   p3l_value_list and p3l_u8_array_list ... p3l_f64_array_list
 *
 * Inputs are read-only and last for the call. An output starts zeroed unless it is a number, and
 * may point into the input, into memory from p3l_alloc, or at constant data.
 */
#ifndef P3L_KERNEL_H
#define P3L_KERNEL_H

#include <p3l/abi.h>

#include <stdarg.h>

/* Fails the current item: `return p3l_fail(ctx, "bad size %zu", n);` */
__attribute__((format(printf, 2, 3), cold, unused)) static int p3l_fail(p3l_ctx *ctx,
                                                                        const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ctx->services->raise(ctx, format, arguments);
    va_end(arguments);
    return P3L_ERROR;
}

/*
 * Memory for an output, aligned to 16 bytes. The engine owns it and frees it once the item has
 * moved on, so keep no pointer to it. If there is none left, fails the item and returns NULL.
 */
static inline void *p3l_alloc(p3l_ctx *ctx, size_t size)
{
    p3l_heap *heap = ctx->heap;
    if (size >= (size_t)(heap->end - heap->next))
        return ctx->services->alloc(ctx, size);
    char *memory = heap->next;
    heap->next += (size + 15) & ~(size_t)15;
    return memory;
}

/* The next 64 bits of the current item's random stream (SplitMix64). */
static inline uint64_t p3l_random_bits(p3l_ctx *ctx)
{
    if (ctx->random_item != ctx->item) {
        ctx->random_item = ctx->item;
        ctx->random = ctx->services->seed(ctx);
    }
    return p3l_scramble_(ctx->random += UINT64_C(0x9e3779b97f4a7c15));
}

/* The next draw from [0, 1). */
static inline double p3l_random(p3l_ctx *ctx)
{
    return (double)(p3l_random_bits(ctx) >> 11) / 9007199254740992.0;
}

/* In a batch kernel: p3l_random now draws for in[index]. Finish one item before the next. */
static inline void p3l_select(p3l_ctx *ctx, size_t index)
{
    ctx->item = index;
}

/* In the `split` of an fddc: how many parts it must return, or 0 if that is free. */
static inline size_t p3l_degree(const p3l_ctx *ctx)
{
    return ctx->degree;
}

/*
 * outputs[i] = task(inputs[i]) for i < count, in parallel. `task` is a P3L_KERNEL of this plugin,
 * often the caller itself. Returns P3L_OK, or P3L_ERROR, which the caller must return in turn.
 * Recursion is fastest where a task calls itself, and neither allocates nor draws random numbers.
 * What the outputs point to lasts until the caller returns, and its own output may point there.
 */
#define p3l_maptask(ctx, task, inputs, outputs, count)                                             \
    __extension__({                                                                                \
        p3l_ctx *p3l_ctx_ = (ctx);                                                                 \
        __typeof__(&*(inputs)) p3l_in_ = (inputs);                                                 \
        __typeof__(&*(outputs)) p3l_out_ = (outputs);                                              \
        size_t p3l_count_ = (count);                                                               \
        int p3l_status_ = P3L_OK;                                                                  \
        if (p3l_ctx_->nesting == (void (*)(void))task &&                                           \
            (uintptr_t)__builtin_frame_address(0) > p3l_ctx_->stack_floor) {                       \
            P3L_NEST_(p3l_ctx_, p3l_in_, p3l_out_, p3l_count_,                                     \
                      task(p3l_ctx_, p3l_in_ + p3l_i_, p3l_out_ + p3l_i_))                         \
        } else {                                                                                   \
            p3l_status_ = p3l_ctx_->services->maptask(p3l_ctx_, #task, sizeof #task - 1, p3l_in_,  \
                                                      p3l_out_, p3l_count_);                       \
        }                                                                                          \
        p3l_status_;                                                                               \
    })

/* In a stencil: the cell at an offset of at most `radius` on each axis, slowest axis first. */
#define p3l_near1(cell, i) ((cell)->centre[i])
#define p3l_near2(cell, i, j) ((cell)->centre[(i) * (cell)->stride[1] + (j)])
#define p3l_near3(cell, i, j, k)                                                                   \
    ((cell)->centre[(i) * (cell)->stride[0] + (j) * (cell)->stride[1] + (k)])

/* A struct that Lua sees as a table. Fields are booleans, numbers, bytes or packed arrays. */
#define P3L_RECORD(name, ...)                                                                      \
    typedef name p3l_type_##name;                                                                  \
    P3L_VECTOR_(name##_list, name);                                                                \
    typedef name##_list p3l_type_##name##_list;                                                    \
    P3L_DECLARE_(record_##name, P3L_FORM_RECORD, name, "", "", "", sizeof(name),                   \
                 P3L_EACH_(P3L_FIELD_, name, __VA_ARGS__))

/* int name(p3l_ctx *, const IN *, OUT *) */
#define P3L_KERNEL(name, IN, OUT)                                                                  \
    P3L_CHECK_(name, p3l_ctx *, const p3l_type_##IN *, p3l_type_##OUT *);                          \
    P3L_LOOPS_(name, (void)0, name(ctx, (const p3l_type_##IN *)in + i, (p3l_type_##OUT *)out + i)) \
    P3L_PUBLISH_(name, P3L_FORM_KERNEL, #IN, #OUT, "", p3l_run_carefully_##name, NULL)

/*
 * int name(p3l_ctx *, const IN *, OUT *, size_t count): a slice at a time, for vector instructions.
 * No result may depend on where slices are cut. A slice that fails is run again item by item.
 */
#define P3L_BATCH_KERNEL(name, IN, OUT)                                                            \
    P3L_CHECK_(name, p3l_ctx *, const p3l_type_##IN *, p3l_type_##OUT *, size_t);                  \
    P3L_LOOP_HEAD_(p3l_run_##name)                                                                 \
    {                                                                                              \
        ctx->status = name(ctx, (const p3l_type_##IN *)in, (p3l_type_##OUT *)out, count);          \
        return ctx->status == P3L_OK ? count : 0;                                                  \
    }                                                                                              \
    P3L_PUBLISH_(name, P3L_FORM_BATCH, #IN, #OUT, "", p3l_run_##name, NULL)

/* int name(p3l_ctx *, const T *a, const T *b, T *out), for reduce and reducevector. */
#define P3L_OPERATOR(name, T)                                                                      \
    P3L_CHECK_(name, p3l_ctx *, const p3l_type_##T *, const p3l_type_##T *, p3l_type_##T *);       \
    P3L_TREE_(name, p3l_type_##T)                                                                  \
    P3L_PUBLISH_(name, P3L_FORM_OPERATOR, #T, #T, "", p3l_run_##name, NULL)

/*
 * int name(p3l_ctx *, STATE *, const IN *, OUT *), for scan. The state changes in place, but what
 * it points to is read-only: point it at new memory instead. A failed call leaves it as it was.
 */
#define P3L_SCAN(name, STATE, IN, OUT)                                                             \
    P3L_CHECK_(name, p3l_ctx *, p3l_type_##STATE *, const p3l_type_##IN *, p3l_type_##OUT *);      \
    static inline int p3l_step_##name(p3l_ctx *ctx, p3l_type_##STATE *P3L_RESTRICT_ state,         \
                                      const p3l_type_##IN *in, p3l_type_##OUT *out)                \
    {                                                                                              \
        p3l_type_##STATE next = *state;                                                            \
        int status = name(ctx, &next, in, out);                                                    \
        if (status == P3L_OK)                                                                      \
            *state = next;                                                                         \
        return status;                                                                             \
    }                                                                                              \
    P3L_LOOPS_(name, (void)0,                                                                      \
               p3l_step_##name(ctx, (p3l_type_##STATE *)ctx->carry, (const p3l_type_##IN *)in + i, \
                               (p3l_type_##OUT *)out + i))                                         \
    P3L_PUBLISH_(name, P3L_FORM_SCAN, #IN, #OUT, #STATE, p3l_run_carefully_##name, NULL)

/* int name(p3l_ctx *, const p3l_T_cell *, T *out), where T is u8, i32, i64, f32 or f64. */
#define P3L_STENCIL(name, T)                                                                       \
    P3L_CHECK_(name, p3l_ctx *, const p3l_##T##_cell *, p3l_type_##T *);                           \
    static inline int p3l_step_##name(p3l_ctx *ctx, p3l_##T##_cell cell, size_t i,                 \
                                      p3l_type_##T *out)                                           \
    {                                                                                              \
        cell.centre += i;                                                                          \
        cell.at[2] += i;                                                                           \
        return name(ctx, &cell, out);                                                              \
    }                                                                                              \
    P3L_LOOPS_(name, p3l_##T##_cell first;                                                         \
               __builtin_memcpy(&first, in, sizeof first),                                         \
               p3l_step_##name(ctx, first, i, (p3l_type_##T *)out + i))                            \
    P3L_PUBLISH_(name, P3L_FORM_STENCIL, #T, #T, "", p3l_run_carefully_##name, NULL)

/* int name(p3l_ctx *, OUT *): called until it returns P3L_END. It may block. */
#define P3L_SOURCE(name, OUT)                                                                      \
    P3L_CHECK_(name, p3l_ctx *, p3l_type_##OUT *);                                                 \
    P3L_LOOPS_(name, (void)in, name(ctx, (p3l_type_##OUT *)out + i))                               \
    P3L_PUBLISH_(name, P3L_FORM_SOURCE, "", #OUT, "", p3l_run_carefully_##name, NULL)

/*
 * int name(p3l_ctx *, const IN *) takes each result. After the last one of a run that succeeded,
 * int finish(p3l_ctx *, RESULT *) gives what `pardo` returns.
 */
#define P3L_SINK(name, IN, finish, RESULT)                                                         \
    P3L_CHECK_(name, p3l_ctx *, const p3l_type_##IN *);                                            \
    P3L_CHECK_(finish, p3l_ctx *, p3l_type_##RESULT *);                                            \
    P3L_LOOPS_(name, (void)out, name(ctx, (const p3l_type_##IN *)in + i))                          \
    static int p3l_finish_##name(p3l_ctx *ctx, void *result)                                       \
    {                                                                                              \
        return finish(ctx, (p3l_type_##RESULT *)result);                                           \
    }                                                                                              \
    P3L_PUBLISH_(name, P3L_FORM_SINK, #IN, #RESULT, "", p3l_run_carefully_##name, p3l_finish_##name)

/*
 * Gives a kernel parameters: `ctx->params` points to a RECORD that holds these defaults, overlaid
 * with the table given to seq. P3L_PARAMS(blur, options, .radius = 2);
 */
#define P3L_PARAMS(name, RECORD, ...)                                                              \
    P3L_EXPORT_ const p3l_type_##RECORD p3l_params_##name;                                         \
    const p3l_type_##RECORD p3l_params_##name = {__VA_ARGS__};                                     \
    P3L_DECLARE_(params_##name, P3L_FORM_PARAMS, name, #RECORD, "", "", 0, P3L_NO_FIELDS_)

/*
 * int setup(p3l_ctx *) runs once a run on each worker, before the kernel's first item there, and
 * may set `ctx->state`. void teardown(p3l_ctx *), which may be NULL, runs before the run returns.
 */
#define P3L_SETUP(name, setup, teardown)                                                           \
    P3L_CHECK_(setup, p3l_ctx *);                                                                  \
    P3L_EXPORT_ const p3l_lifecycle p3l_setup_##name;                                              \
    const p3l_lifecycle p3l_setup_##name = {setup, teardown};                                      \
    P3L_DECLARE_(setup_##name, P3L_FORM_SETUP, name, "", "", "", 0, P3L_NO_FIELDS_)

#endif
