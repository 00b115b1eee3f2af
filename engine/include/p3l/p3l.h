/*
 * The p3l engine, for programs that embed it.
 *
 * A function that takes `p3l_error **error` returns NULL or false on failure and, unless `error` is
 * NULL, stores an error for the caller to free. An engine and its skeletons may be used from any
 * thread. On one run, one thread at a time may feed and one may read; any may cancel.
 * Timeouts are in seconds: 0 polls, and a negative one waits without end.
 */
#ifndef P3L_H
#define P3L_H

#include <p3l/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define P3L_VERSION "0.1.0"

#define P3L_MAX_NODES 4096                     /* in one process graph */
#define P3L_MAX_NESTING 200                    /* of skeletons */
#define P3L_MAX_ITEM_BYTES (UINT64_C(1) << 32) /* of one string, packed array or encoded table */

/* Errors */

typedef struct p3l_error {
    /* "kernel", "crash", "timeout", "type", "usage", "plugin", "limit", "launch", "source",
     * "sink", "pipe" (the reader of stdout has gone) or "interrupt" */
    const char *kind;
    const char *message;
    const char *stage, *host, *traceback; /* each may be NULL */
    uint64_t item;                        /* position in the source, from 1; 0 if none */
    p3l_value value;                      /* that item, or P3L_T_NONE */
    p3l_value raised;                     /* what a kernel raised, if it was not just text */
    int signal;
    bool seeded; /* the error comes from a run, whose seed follows */
    uint64_t seed;
} p3l_error;

/* A deep copy. */
p3l_error *p3l_error_copy(const p3l_error *error);
void p3l_error_free(p3l_error *error);

/* Types and items */

typedef struct p3l_type p3l_type; /* constant, and never freed */

/* For P3L_T_BOOLEAN ... P3L_T_F64_ARRAY and P3L_T_VALUE. */
const p3l_type *p3l_type_of(p3l_kind kind);
const char *p3l_type_name(const p3l_type *type);
size_t p3l_type_size(const p3l_type *type);

/* A C array of items, laid out as a kernel sees them. */
typedef struct p3l_items {
    const p3l_type *type;
    const void *data;
    size_t count;
} p3l_items;

/* Engines */

typedef struct p3l_engine p3l_engine;
typedef struct p3l_provider p3l_provider; /* see provider.h */

/*
 * Other hosts, spelled as the command's flags are. They are started by the first parallel run, and
 * workers then run there; sources and sinks stay with the driver. Zero is the default of every
 * field.
 */
typedef struct p3l_cluster {
    const char *hosts;      /* "A,B:8"; a host without a number has a slot for each of its CPUs */
    const char *hostfile;   /* or the path of a file with one a line */
    const char *launcher;   /* "local", "ssh", "slurm" or "mpi"; slurm in an allocation, else ssh */
    const char *ssh;        /* the command, split into words as by a shell */
    const char *remote_p3l; /* the node program on the other hosts; the same path as here */
    const char *interface;  /* the name, address or subnet ("10.1.0.0/16") to listen on */
    const char *ports;      /* "LOW-HIGH"; any free one */
    const char *ticket;     /* a file to write, with which `PROGRAM node --ticket FILE` joins */
    double join_timeout;    /* for the hosts to start; 30 */
    double host_timeout;    /* of silence, after which a host is given up; 10 */
} p3l_cluster;

/* Zero is the default of every field. Strings are copied. */
typedef struct p3l_config {
    const char *node_program;     /* started as `PROGRAM node`; it must call p3l_node_main */
    const char *prefix;           /* holds include/p3l and the bundled plugins in lib/p3l */
    const p3l_provider *provider; /* the node program must have the same */
    unsigned workers;             /* the default degree; by default the CPUs available */
    size_t stack_bytes;           /* for kernels; 256 MiB */
    bool bind;                    /* pin each worker to a CPU */
    /* Gets whole lines that kernels print to stream 1 or 2, on a thread of the engine's. By default
     * they go to stdout and stderr. */
    void (*on_output)(void *user, int stream, const char *lines, size_t len);
    void *user;
    p3l_cluster cluster;
} p3l_config;

/* Starts no thread or process until the first run. `config` may be NULL. */
p3l_engine *p3l_engine_new(const p3l_config *config, p3l_error **error);
/* Ends every worker. Free the engine's runs first; its skeletons may be freed before or after. */
void p3l_engine_free(p3l_engine *engine);
unsigned p3l_default_degree(p3l_engine *engine);

/* The whole of `PROGRAM node ...`, given the arguments from "node" on. Returns its exit status. */
int p3l_node_main(int argc, char **argv, const p3l_provider *provider);

/* Monotonic seconds. */
double p3l_clock(void);

/* Plugins */

/* Registers the kernels of a .so, or of a C or C++ file, compiled with `flags` (may be NULL). */
bool p3l_load(p3l_engine *engine, const char *path, const char *flags, p3l_error **error);

/* Compiles a plugin. `sources` and `flags` end with NULL. */
bool p3l_build(p3l_engine *engine, const char *const *sources, const char *output,
               const char *const *flags, p3l_error **error);

typedef struct p3l_kernel_info {
    const char *name, *plugin;
    const char *form;      /* "kernel", "batch", "operator", "scan", "stencil", "source", "sink" */
    const char *signature; /* such as "i64 -> f64" */
    const char *params;    /* such as "width: i64, path: bytes"; NULL if it takes none */
} p3l_kernel_info;

/* Visits the kernels of one plugin, or with a NULL path those of all loaded and bundled ones. */
bool p3l_kernels(p3l_engine *engine, const char *path,
                 void (*visit)(void *user, const p3l_kernel_info *kernel), void *user,
                 p3l_error **error);

/* Shared arrays */

/* Copies a packed array (numbers of one type) to read-only memory that reaches each host once. */
bool p3l_share(p3l_engine *engine, const p3l_items *numbers, p3l_shared *shared, p3l_error **error);
/* Takes one more reference, and returns the slice's first element; NULL if the array is gone. */
const void *p3l_shared_retain(p3l_engine *engine, const p3l_shared *shared);
/* Drops the reference of p3l_share or p3l_shared_retain. Runs under way keep the array. */
void p3l_shared_release(p3l_engine *engine, const p3l_shared *shared);

/* Skeletons: immutable and counted. Each constructor returns one reference and takes none. */

typedef struct p3l_skeleton p3l_skeleton;

typedef enum p3l_pattern {                     /* parts */
                           P3L_S_SEQ,          /* none; made by p3l_seq */
                           P3L_S_PIPE,         /* the stages; nested pipes are flattened */
                           P3L_S_FARM,         /* body */
                           P3L_S_FUSE,         /* body, all of which then runs in one process */
                           P3L_S_FILTER,       /* predicate */
                           P3L_S_FLATMAP,      /* body that returns a vector */
                           P3L_S_SCAN,         /* a seq */
                           P3L_S_REDUCE,       /* a seq */
                           P3L_S_MAPVECTOR,    /* body */
                           P3L_S_REDUCEVECTOR, /* a seq */
                           P3L_S_LOOP,         /* condition, body */
                           P3L_S_FDDC,         /* atomic, solve, split, join */
                           P3L_S_STENCIL       /* a seq */
} p3l_pattern;

/* What a stencil does where a neighbourhood leaves the grid. */
typedef enum p3l_border {
    P3L_BORDER_KEEP,  /* such cells keep their value */
    P3L_BORDER_CLAMP, /* the nearest cell stands in */
    P3L_BORDER_WRAP,
    P3L_BORDER_ZERO
} p3l_border;

/* Zero is the default of every field after `count`. */
typedef struct p3l_shape {
    p3l_pattern pattern;
    p3l_skeleton *const *parts;
    size_t count;
    uint64_t workers; /* the degree of a farm, reduce, mapvector, reducevector, fddc or stencil */
    uint64_t batch;   /* farm: items a batch */
    bool unordered, static_schedule, fresh; /* farm */
    p3l_value init;                         /* scan, reduce, reducevector */
    uint64_t degree;                        /* fddc: the number of parts of each split */
    uint64_t grid[3];                       /* stencil: its axes, slowest first, then zeros */
    uint64_t radius;                        /* stencil */
    p3l_border border;                      /* stencil */
} p3l_shape;

/* A kernel by name. `params` is NULL or a table. */
p3l_skeleton *p3l_seq(p3l_engine *engine, const char *kernel, const p3l_value *params,
                      p3l_error **error);
/* Every other skeleton. Checks the nesting and the declared types. */
p3l_skeleton *p3l_compose(const p3l_shape *shape, p3l_error **error);
p3l_skeleton *p3l_skeleton_retain(p3l_skeleton *skeleton);
void p3l_skeleton_free(p3l_skeleton *skeleton);

/* What it was composed from; lasts as long as the skeleton. */
const p3l_shape *p3l_shape_of(const p3l_skeleton *skeleton);
/* The kernel's name for a seq, else the pattern's, such as "farm". */
const char *p3l_skeleton_name(const p3l_skeleton *skeleton);
/* "kernel", "source", "sink", ... as in p3l_kernel_info; NULL unless it is the seq of a plugin. */
const char *p3l_skeleton_form(const p3l_skeleton *skeleton);
bool p3l_is_one_to_one(const p3l_skeleton *skeleton);
/* The declared types; that of P3L_T_VALUE where none is declared. */
const p3l_type *p3l_input_type(const p3l_skeleton *skeleton);
const p3l_type *p3l_output_type(const p3l_skeleton *skeleton);
/* The expression, for the caller to free(). */
char *p3l_expression(const p3l_skeleton *skeleton);

/* Runs */

typedef struct p3l_run p3l_run;

#define P3L_ENDLESS UINT64_MAX /* the count of a range without end */

typedef struct p3l_source {
    enum p3l_source_kind {
        P3L_FROM_PUSH,   /* p3l_push and p3l_finish */
        P3L_FROM_RANGE,  /* range */
        P3L_FROM_ITEMS,  /* items, copied at the start unless they lie in a shared array */
        P3L_FROM_LINES,  /* path */
        P3L_FROM_BLOCKS, /* path, block_bytes, whole_lines */
        P3L_FROM_KERNEL  /* kernel: the seq of a P3L_SOURCE */
    } kind;
    p3l_range range;
    p3l_items items;
    const char *path; /* "-" is stdin */
    size_t block_bytes;
    bool whole_lines;
    p3l_skeleton *kernel;
} p3l_source;

typedef struct p3l_sink {
    enum p3l_sink_kind {
        P3L_TO_PULL,  /* p3l_pull */
        P3L_TO_FILE,  /* path, lines */
        P3L_TO_KERNEL /* kernel: the seq of a P3L_SINK, whose result is the one item to pull */
    } kind;
    const char *path; /* "-" is stdout */
    bool lines;
    p3l_skeleton *kernel;
} p3l_sink;

/* One batch on one worker. Times are seconds since the run began. */
typedef struct p3l_span {
    unsigned stage, replica; /* indices into p3l_stats */
    double start, end;
    uint64_t items;
    uint64_t produced, consumed; /* by the whole run so far */
} p3l_span;

#define P3L_NO_RETRIES (-1)

/* Zero is the default of every field. */
typedef struct p3l_options {
    bool sequential;
    bool seeded; /* use `seed`; otherwise one is drawn */
    uint64_t seed;
    uint64_t window; /* the most items drawn and not yet consumed */
    double timeout;  /* for one kernel call */
    int retries;     /* 2, or P3L_NO_RETRIES for none */
    bool keep_going; /* an item's error gives P3L_ITEM_FAILED instead of failing the run */
    /* Called with the engine locked, from any of its threads: it must not call p3l. */
    void (*on_span)(void *user, const p3l_span *span);
    void *user;
} p3l_options;

/* The process graph as text, for the caller to free(). Any of the middle three may be NULL. */
char *p3l_explain(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                  const p3l_sink *sink, const p3l_options *options, p3l_error **error);

/* Work then flows on the engine's threads. Any of the middle three may be NULL. */
p3l_run *p3l_start(p3l_engine *engine, p3l_skeleton *skeleton, const p3l_source *source,
                   const p3l_sink *sink, const p3l_options *options, p3l_error **error);

typedef enum p3l_status {
    P3L_READY,      /* the items were pushed, or there are items */
    P3L_AGAIN,      /* the timeout passed */
    P3L_CLOSED,     /* pull: the run succeeded and is drained; push: it takes no more */
    P3L_FAILED,     /* pull: every earlier result has been pulled; see p3l_run_error */
    P3L_ITEM_FAILED /* pull, with keep_going: see p3l_run_error, then call p3l_resolve */
} p3l_status;

/*
 * Copies items in, as soon as the run has room for at least one. An item never waits for a batch
 * to fill. While there is room, a push takes no lock and makes no system call.
 */
p3l_status p3l_push(p3l_run *run, const p3l_items *items, double timeout);
/* Ends a pushed stream. A `failure`, which is copied, fails the run after the items before it. */
void p3l_finish(p3l_run *run, const p3l_error *failure);

/*
 * The next results, in order, converted to `type` (NULL: as they come; look at items->type). They
 * stay valid, and count as not yet consumed, until the next p3l_pull or p3l_wait on this run.
 */
p3l_status p3l_pull(p3l_run *run, const p3l_type *type, p3l_items *items, double timeout);
/* After P3L_ITEM_FAILED: what stands in for the item's result, or NULL to drop it. */
void p3l_resolve(p3l_run *run, const p3l_value *stand_in);
/* After P3L_FAILED or P3L_ITEM_FAILED. The run owns it. */
const p3l_error *p3l_run_error(const p3l_run *run);

enum {
    P3L_CAN_PULL = 1, /* p3l_pull has results, an end, or a last batch to count as consumed */
    P3L_CAN_PUSH = 2  /* a pushed source is open and has room */
};
/* Which of the two hold now. Costs two loads. */
int p3l_poll(const p3l_run *run);
/* Waits until one of `events` holds, and returns those that do. */
int p3l_wait(p3l_run *run, int events, double timeout);
/* A descriptor that is readable while one of `events` holds; the last call's `events` count. */
int p3l_run_fd(p3l_run *run, int events);

/* Fails the run with an "interrupt" error and stops its work. Does not wait. */
void p3l_cancel(p3l_run *run);
/* Cancels it first if it has not ended. */
void p3l_run_free(p3l_run *run);

/* Statistics. Times are in seconds. */

typedef struct p3l_replica_stats {
    uint64_t items, batches, bytes; /* bytes of results */
    double busy, cpu;
    double starved;   /* idle because nothing had reached the stage */
    double blocked;   /* idle because results had not been taken */
    uint64_t retries; /* batches sent again after its death */
} p3l_replica_stats;

typedef struct p3l_stage_stats {
    const char *name;
    const char *role;             /* "source", "sink", or the name of the stage's pattern */
    const p3l_skeleton *skeleton; /* the part of the program that it runs */
    unsigned degree;              /* as compiled */
    unsigned started;             /* how many replicas got work, and are listed */
    p3l_replica_stats total;
    const p3l_replica_stats *replicas;
    uint64_t produced; /* items that it passed on */
} p3l_stage_stats;

typedef struct p3l_stats {
    uint64_t seed;
    bool sequential;
    double elapsed;
    uint64_t expected; /* the length of the source; P3L_ENDLESS if it is not known */
    /* Source items: drawn, finished by the last stage, and whose results have been taken. */
    uint64_t drawn, produced, consumed;
    double source_wait; /* the first stage wanted items and the source had none */
    double sink_wait;   /* results lay ready and work was held back for that */
    unsigned stage_count;
    const p3l_stage_stats *stages;
} p3l_stats;

/* A snapshot, at any time, that outlives the run. */
p3l_stats *p3l_run_stats(p3l_run *run);
void p3l_stats_free(p3l_stats *stats);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
