/*
 * Kernels written in another language. A provider turns opaque code into kernels that take and
 * return p3l_value; the engine calls them through the same loop as a plugin's (see abi.h).
 */
#ifndef P3L_PROVIDER_H
#define P3L_PROVIDER_H

#include <p3l/kernel.h>
#include <p3l/p3l.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Where a kernel stands in its skeleton, which fixes how its loop is called. */
typedef enum p3l_role {
    P3L_AS_KERNEL,    /* p3l_value[] to p3l_value[] */
    P3L_AS_PREDICATE, /* p3l_value[] to bool[] */
    P3L_AS_SPLIT,     /* as a kernel that is also told p3l_degree */
    P3L_AS_OPERATOR,  /* a power of two of p3l_value to one, by the balanced tree, left first */
    P3L_AS_SCAN,      /* as a kernel; ctx->carry is a p3l_value, stored back on any return */
    P3L_AS_STENCIL    /* one p3l_cell to numbers of the cell's kind */
} p3l_role;

typedef struct p3l_foreign {
    p3l_role role;
    const char *code;
    size_t code_len;
    p3l_value params;          /* or P3L_T_NONE */
    const unsigned char *hash; /* 32 bytes that identify code and params; NULL for a task */
} p3l_foreign;

/* All but `interrupt` are called on the one thread that runs a node's kernels. */
struct p3l_provider {
    const char *name; /* of the virtual machine; a node with another is refused */
    /* A machine serves many runs, until a file that it fetched changes. */
    void *(*create)(void);
    void (*destroy)(void *machine);
    /* Once a run for each kernel: sets ctx->state, and returns P3L_OK or fails. */
    int (*open)(void *machine, p3l_ctx *ctx, const p3l_foreign *kernel);
    void (*close)(void *machine, void *state);
    /* Must always behave as the careful loop of abi.h, except in an operator or a scan, where it
     * only stores ctx->item. Outputs point into memory from p3l_alloc. */
    p3l_loop *run;
    /* From another thread: make the innermost `run` under way fail soon, and no later one. Those
     * that wait in a maptask get an "interrupt" error from it. */
    void (*interrupt)(void *machine);
};

/* A seq of foreign code. `label` names the stage, and with its place fixes its random stream. */
p3l_skeleton *p3l_seq_foreign(const char *label, const char *code, size_t code_len,
                              const p3l_value *params, p3l_error **error);

/* Like p3l_fail, with the kind, message, traceback and raised value of `error`, which is copied. */
int p3l_raise(p3l_ctx *ctx, const p3l_error *error);

/*
 * Like p3l_maptask, for code that `open` will be given, but what the outputs point to lasts only
 * until the next call. After a failure, the kernel passes the task's error on by returning
 * P3L_ERROR without raising one of its own.
 */
int p3l_maptask_foreign(p3l_ctx *ctx, const char *code, size_t code_len, const p3l_value *inputs,
                        p3l_value *outputs, size_t count);
/* The error that the current item has so far, or NULL. p3l_forgive drops it. */
const p3l_error *p3l_failure(p3l_ctx *ctx);
void p3l_forgive(p3l_ctx *ctx);

/*
 * A file of the driver's host, as it was when the run first asked for it, so that no run mixes two
 * versions. False if it cannot be read. The bytes last as memory from p3l_alloc does.
 */
bool p3l_fetch(p3l_ctx *ctx, const char *path, p3l_bytes *content);

/* The first element of a shared slice, valid until the run ends; NULL if the array is gone. */
const void *p3l_shared_data(p3l_ctx *ctx, const p3l_shared *shared);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
