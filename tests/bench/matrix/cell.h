/* What the plain loop and the library's host share. contenders.lua describes their arguments. */
#ifndef MATRIX_CELL_H
#define MATRIX_CELL_H

#include "../peers/peer.h"
#include "kernels.h"

#include <err.h>
#include <sys/mman.h>

typedef struct {
    const char *skeleton, *source, *sink;
    int64_t count, width, runs, chunk;
    const char *input, *output;
} cell;

static inline bool is(const char *name, const char *other)
{
    return strcmp(name, other) == 0;
}

static inline cell cell_of(int argc, char **argv)
{
    if (argc != 10)
        errx(2, "run this with `make bench`");
    int64_t numbers[4];
    for (int i = 0; i < 4; i++)
        numbers[i] = strtoll(argv[4 + i], NULL, 10);
    return (cell){argv[1],    argv[2],    argv[3], numbers[0], numbers[1],
                  numbers[2], numbers[3], argv[8], argv[9]};
}

/* Memory for kernels that are called with no engine: address space, used again and again. */
typedef struct {
    _Alignas(128) p3l_ctx ctx; /* no two threads share a cache line */
    p3l_heap heap;
    char *start;
} scratch;

static const size_t scratch_bytes = (size_t)16 << 30;

static inline void scratch_open(scratch *self)
{
    char *start = mmap(NULL, scratch_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        err(1, "mmap");
    *self = (scratch){{.heap = &self->heap}, {start, start + scratch_bytes}, start};
}

static inline p3l_ctx *scratch_reuse(scratch *self)
{
    self->heap.next = self->start;
    return &self->ctx;
}

static inline FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        err(1, "%s", path);
    return file;
}

static inline int64_t checksum_of_lines(const char *path)
{
    int64_t checksum = 0;
#ifdef ITEM_IS_TEXT
    FILE *file = open_file(path, "r");
    char line[TEXT_BYTES + 1];
    while (fread(line, sizeof line, 1, file) == 1)
        take(&checksum, &(item){line, TEXT_BYTES}, 1);
    (void)fclose(file);
#endif
    return checksum;
}

static inline void report(const cell *self, int64_t (*run)(const cell *))
{
    int64_t checksum = 0;
    for (int64_t i = 0; i < self->runs; i++) {
        if (i < 2)
            peer_start();
        checksum = run(self);
    }
    double seconds = (peer_clock() - peer_started) / (double)(self->runs > 1 ? self->runs - 1 : 1);
    printf("%.12f %" PRId64 "\n", seconds,
           is(self->sink, "write") ? checksum_of_lines(self->output) : checksum);
}

#endif
