/* A cell with no p3l: the plain C loop or, given a chunk size, an ordered OpenMP loop. */
#include "cell.h"

#include <omp.h>

typedef enum {
    ONCE,
    TWICE,
    FILTER,
    FLATMAP,
    SCAN,
    REDUCE,
    REDUCEVECTOR,
    LOOP,
    RECURSE,
    STENCIL
} meaning;

static const struct {
    const char *skeleton;
    meaning meaning;
} meanings[] = {
    {"seq", ONCE},      {"farm", ONCE},       {"mapvector", ONCE},
    {"pipe", TWICE},    {"fuse", TWICE},      {"filter", FILTER},
    {"scan", SCAN},     {"flatmap", FLATMAP}, {"reducevector", REDUCEVECTOR},
    {"reduce", REDUCE}, {"loop", LOOP},       {"stencil", STENCIL},
    {"fddc", RECURSE},  {"maptask", RECURSE},
};

static meaning work;
static scratch threads[PEER_WORKERS], list, reduction;
static item_list listed;

typedef struct {
    FILE *input, *output;
    bool lines, reducing;
    int64_t checksum, total;
    item combined;
} progress;

static item recurse(p3l_ctx *ctx, item x)
{
    bool leaf;
    is_leaf(ctx, &x, &leaf);
    if (leaf)
        return item_step(ctx, &x);
    item_list parts;
    split(ctx, &x, &parts);
    for (size_t i = 0; i < parts.len; i++)
        parts.data[i] = recurse(ctx, parts.data[i]);
    join(ctx, &parts, &x);
    return x;
}

static inline item blurred(p3l_ctx *ctx, item x)
{
#ifdef ITEM_IS_GRID
    item y = new_grid(ctx, 0);
    memcpy(y.data, x.data, CELLS * sizeof(double));
    for (size_t row = 1; row < ROWS - 1; row++)
        for (size_t i = row * COLUMNS + 1; i < (row + 1) * COLUMNS - 1; i++)
            y.data[i] =
                mean_of(x.data[i - COLUMNS], x.data[i + COLUMNS], x.data[i - 1], x.data[i + 1]);
    return y;
#else
    abort();
#endif
}

static inline item draw(p3l_ctx *ctx, progress *run, int64_t position)
{
#ifdef ITEM_IS_TEXT
    if (run->input) {
        char *text = room(ctx, TEXT_BYTES + 2);
        if (run->lines ? !fgets(text, TEXT_BYTES + 2, run->input)
                       : fread(text, TEXT_BYTES, 1, run->input) != 1)
            errx(1, "the input is too short");
        return (item){text, TEXT_BYTES};
    }
#endif
    return listed.data ? listed.data[position] : item_make(ctx, position % KEYS);
}

/* Stores the results for `width` items from `position` on, and returns how many there are. */
__attribute__((always_inline)) static inline size_t
compute(p3l_ctx *ctx, progress *run, int64_t position, int64_t width, item *out)
{
    item x = draw(ctx, run, position);
    item_list many;
    bool yes = true;
    switch (work) {
    case TWICE:
        x = item_step(ctx, &x);
        /* fall through */
    case ONCE:
    case REDUCE:
        *out = item_step(ctx, &x);
        return 1;
    case FILTER:
        keep(ctx, &x, &yes);
        *out = x;
        return yes;
    case FLATMAP:
        spread(ctx, &x, &many);
        for (size_t i = 0; i < many.len; i++)
            out[i] = many.data[i];
        return many.len;
    case SCAN:
        running(ctx, &run->total, &x, out);
        return 1;
    case REDUCEVECTOR:
        for (int64_t i = 1; i < width; i++) {
            item next = draw(ctx, run, position + i);
            combine(ctx, &x, &next, &x);
        }
        break;
    case LOOP:
        for (; yes; again(ctx, &x, &yes))
            x = item_step(ctx, &x);
        break;
    case RECURSE:
        x = recurse(ctx, x);
        break;
    case STENCIL:
        x = blurred(ctx, x);
        break;
    }
    *out = x;
    return 1;
}

static inline void deliver(progress *run, const item *results, size_t count)
{
#ifdef ITEM_IS_TEXT
    if (run->output) {
        for (size_t i = 0; i < count; i++)
            if (fwrite(results[i].data, results[i].len, 1, run->output) != 1 ||
                putc('\n', run->output) == EOF)
                err(1, "write");
        return;
    }
#endif
    if (run->reducing) /* combine has read its operands when it writes over them */
        combine(scratch_reuse(&reduction), &run->combined, results, &run->combined);
    else
        take(&run->checksum, results, count);
}

static void run_plainly(progress *run, int64_t count, int64_t width)
{
    item results[MOST_SPREAD];
    for (int64_t i = 0; i < count; i += width)
        deliver(run, results, compute(scratch_reuse(threads), run, i, width, results));
}

static void run_in_chunks(progress *run, int64_t count, int64_t width, int64_t chunk)
{
#pragma omp parallel for ordered schedule(dynamic) num_threads(PEER_WORKERS)
    for (int64_t first = 0; first < count; first += chunk * width) {
        p3l_ctx *ctx = scratch_reuse(&threads[omp_get_thread_num()]);
        item *results = room(ctx, (size_t)chunk * MOST_SPREAD * sizeof(item));
        size_t made = 0;
        for (int64_t i = first; i < first + chunk * width && i < count; i += width)
            made += compute(ctx, run, i, width, results + made);
        for (size_t i = 1; run->reducing && i < made; i++)
            combine(ctx, results, &results[i], results);
#pragma omp ordered
        deliver(run, results, made);
    }
}

static int64_t run_cell(const cell *self)
{
    progress run = {.lines = is(self->source, "lines"), .reducing = work == REDUCE};
    if (run.lines || is(self->source, "blocks"))
        run.input = open_file(self->input, "r");
    if (is(self->sink, "write"))
        run.output = open_file(self->output, "w");
    if (run.reducing)
        run.combined = item_make(scratch_reuse(&reduction), 0);
    int64_t width = work == REDUCEVECTOR ? self->width : 1;
    if (self->chunk)
        run_in_chunks(&run, self->count, width, self->chunk);
    else
        run_plainly(&run, self->count, width);
    if (run.reducing)
        take(&run.checksum, &run.combined, 1);
    if ((run.input && fclose(run.input)) || (run.output && fclose(run.output)))
        err(1, "close");
    return run.checksum;
}

int main(int argc, char **argv)
{
    cell self = cell_of(argc, argv);
    for (size_t i = 0; i < sizeof meanings / sizeof *meanings; i++)
        if (is(meanings[i].skeleton, self.skeleton))
            work = meanings[i].meaning;
    for (int i = 0; i < PEER_WORKERS; i++)
        scratch_open(&threads[i]);
    scratch_open(&reduction);
    scratch_open(&list);
    if (is(self.source, "list") || is(self.source, "array"))
        listed = make_vector(&list.ctx, 0, self.count);
    if (self.chunk) {
#pragma omp parallel num_threads(PEER_WORKERS)
        __asm__ volatile("");
    }
    report(&self, run_cell);
    return 0;
}
