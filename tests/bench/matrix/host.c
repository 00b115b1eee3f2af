/* A cell run through the C library. */
#include "cell.h"

#include <p3l/p3l.h>

#include <msgpuck.h>
#include <pthread.h>

static p3l_engine *engine;
static p3l_error *error;
static p3l_skeleton *skeleton;
static p3l_source source;
static p3l_sink sink;
static scratch memory;

static void *checked(void *result)
{
    if (!result)
        errx(1, "%s", error->message);
    return result;
}

static p3l_skeleton *seq(const char *kernel)
{
    return checked(p3l_seq(engine, kernel, NULL, &error));
}

#define PARTS(...)                                                                                 \
    .parts = (p3l_skeleton *[]){__VA_ARGS__},                                                      \
    .count = sizeof(p3l_skeleton *[]){__VA_ARGS__} / sizeof(p3l_skeleton *)
#define COMPOSE(name, ...)                                                                         \
    checked(p3l_compose(&(p3l_shape){.pattern = P3L_S_##name, __VA_ARGS__}, &error))

static p3l_skeleton *farm(p3l_skeleton *body)
{
    return COMPOSE(FARM, PARTS(body));
}

/* The same as in programs.lua. They last as long as the process. */
static p3l_skeleton *skeleton_named(const char *name)
{
    p3l_skeleton *once = seq("step"), *twice = COMPOSE(PIPE, PARTS(once, once));
    const struct {
        const char *name;
        p3l_skeleton *skeleton;
    } all[] = {
        {"seq", once},
        {"pipe", twice},
        {"farm", farm(once)},
        {"fuse", farm(COMPOSE(FUSE, PARTS(twice)))},
        {"filter", farm(COMPOSE(FILTER, PARTS(seq("keep"))))},
        {"flatmap", farm(COMPOSE(FLATMAP, PARTS(seq("spread"))))},
        {"scan", COMPOSE(SCAN, PARTS(seq("running")), .init = {.kind = P3L_T_I64})},
        {"reduce", COMPOSE(PIPE, PARTS(farm(once), COMPOSE(REDUCE, PARTS(seq("combine")))))},
        {"mapvector", COMPOSE(MAPVECTOR, PARTS(once))},
        {"reducevector", COMPOSE(REDUCEVECTOR, PARTS(seq("combine")))},
        {"loop", COMPOSE(LOOP, PARTS(seq("again"), farm(once)))},
        {"fddc", COMPOSE(FDDC, PARTS(seq("is_leaf"), once, seq("split"), seq("join")))},
        {"maptask", farm(seq("task"))},
#ifdef ITEM_IS_GRID
        {"stencil", COMPOSE(STENCIL, PARTS(seq("blur")), .grid = {ROWS, COLUMNS}, .radius = 1)},
#endif
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (is(all[i].name, name))
            return all[i].skeleton;
    errx(2, "no skeleton is called %s", name);
}

static p3l_skeleton *source_kernel(const cell *self)
{
    char table[64], *end = mp_encode_map(table, 2);
    end = mp_encode_uint(mp_encode_str(end, "count", 5), (uint64_t)self->count);
    end = mp_encode_uint(mp_encode_str(end, "width", 5), (uint64_t)self->width);
    p3l_value params = {.as.data = table, .kind = P3L_T_TABLE, .len = (size_t)(end - table)};
    return checked(p3l_seq(engine, self->width > 1 ? "vectors" : "items", &params, &error));
}

static p3l_source source_of(const cell *self)
{
    uint64_t count = (uint64_t)self->count;
    if (is(self->source, "kernel"))
        return (p3l_source){.kind = P3L_FROM_KERNEL, .kernel = source_kernel(self)};
    if (is(self->source, "range"))
        return (p3l_source){.kind = P3L_FROM_RANGE, .range = {0, 1, count}};
    if (is(self->source, "list")) {
        item_list all = make_vector(&memory.ctx, 0, self->count);
        return (p3l_source){.kind = P3L_FROM_ITEMS,
                            .items = {p3l_input_type(skeleton), all.data, all.len}};
    }
#ifdef ITEM_IS_TEXT
    if (is(self->source, "lines"))
        return (p3l_source){.kind = P3L_FROM_LINES, .path = self->input};
    if (is(self->source, "blocks"))
        return (p3l_source){
            .kind = P3L_FROM_BLOCKS, .path = self->input, .block_bytes = TEXT_BYTES};
#endif
    return (p3l_source){.kind = P3L_FROM_PUSH};
}

static p3l_sink sink_of(const cell *self)
{
    if (is(self->sink, "kernel"))
        return (p3l_sink){.kind = P3L_TO_KERNEL,
                          .kernel =
                              seq(is(self->skeleton, "mapvector") ? "check_vector" : "check_item")};
    if (is(self->sink, "write"))
        return (p3l_sink){.kind = P3L_TO_FILE, .path = self->output, .lines = true};
    return (p3l_sink){.kind = P3L_TO_PULL};
}

typedef struct {
    p3l_run *run;
    int64_t count;
} feeding;

static void *push_one_by_one(void *argument)
{
    const feeding *feed = argument;
    const p3l_type *type = p3l_input_type(skeleton);
    for (int64_t i = 0; i < feed->count; i++) {
        item x = item_make(scratch_reuse(&memory), i % KEYS);
        if (p3l_push(feed->run, &(p3l_items){type, &x, 1}, -1) != P3L_READY)
            break;
    }
    p3l_finish(feed->run, NULL);
    return NULL;
}

static int64_t run_cell(const cell *self)
{
    p3l_run *run = checked(p3l_start(engine, skeleton, &source, &sink, NULL, &error));
    feeding feed = {run, self->count};
    pthread_t feeder;
    bool pushed = source.kind == P3L_FROM_PUSH, pulled = sink.kind == P3L_TO_PULL;
    if (pushed && pthread_create(&feeder, NULL, push_one_by_one, &feed) != 0)
        errx(1, "no thread");

    const p3l_type *type = pulled ? p3l_output_type(skeleton) : p3l_type_of(P3L_T_I64);
    int64_t checksum = 0;
    p3l_items results;
    p3l_status status;
    while ((status = p3l_pull(run, type, &results, -1)) == P3L_READY) {
        if (pulled)
            take(&checksum, results.data, results.count);
        else
            checksum = *(const int64_t *)results.data;
    }
    if (status == P3L_FAILED)
        errx(1, "%s", p3l_run_error(run)->message);
    if (pushed)
        pthread_join(feeder, NULL);
    p3l_run_free(run);
    return checksum;
}

int main(int argc, char **argv)
{
    cell self = cell_of(argc, argv);
    scratch_open(&memory);
    engine = checked(p3l_engine_new(&(p3l_config){.workers = PEER_WORKERS}, &error));
    if (!p3l_load(engine, getenv("P3L_BENCH_PLUGIN"), NULL, &error))
        errx(1, "%s", error->message);
    skeleton = skeleton_named(self.skeleton);
    source = source_of(&self);
    sink = sink_of(&self);
    report(&self, run_cell);
    p3l_engine_free(engine);
    return 0;
}
