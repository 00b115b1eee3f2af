/* OpenMP loops and tasks over the same functions as p3l's kernels. */
#include "../work.h"
#include "peer.h"

#include "../../../cfuncs/mandel.h"
#include "../../../cfuncs/mergesort.h"
#include "../../../cfuncs/nas_cg.h"
#include "../../../cfuncs/nas_ep.h"
#include "../../../cfuncs/queens.h"
#include "../../../cfuncs/relax.h"

/* With its pages touched, as those of a warm pool are. */
static void *warm_memory(size_t size)
{
    void *memory = malloc(size + 1);
    if (!memory)
        abort();
    return memset(memory, 1, size);
}

static void start(void)
{
#pragma omp parallel
    __asm__ volatile("");
    peer_start();
}

/* numbers: side, iterations */
static int64_t mandelbrot(const int64_t *numbers)
{
    int32_t side = (int32_t)numbers[0];
    mandel_view view =
        mandel_view_of(side, side, (int32_t)numbers[1], MANDEL_CENTER_X, 0, MANDEL_SPAN);
    uint8_t *shades = warm_memory((size_t)side * side);
    work_check check = {0};
    start();
#pragma omp parallel for schedule(dynamic)
    for (int64_t row = 0; row < side; row++)
        for (int64_t pixel = row * side; pixel < (row + 1) * side; pixel++)
            shades[pixel] = mandel_pixel(&view, pixel);
    for (int64_t pixel = 0; pixel < (int64_t)side * side; pixel++)
        work_take(&check, shades[pixel]);
    free(shades);
    return work_checksum(&check);
}

/* numbers: items, steps an item, items a chunk */
static int64_t spin(const int64_t *numbers)
{
    int64_t count = numbers[0], steps = numbers[1], size = numbers[2];
    work_check check = {0};
    start();
#pragma omp parallel
    {
        int64_t *results = warm_memory((size_t)size * sizeof *results);
#pragma omp for ordered schedule(dynamic)
        for (int64_t first = 0; first < count; first += size) {
            int64_t len = count - first < size ? count - first : size;
            for (int64_t i = 0; i < len; i++)
                results[i] = work_spin(first + i, steps);
#pragma omp ordered
            for (int64_t i = 0; i < len; i++)
                work_take(&check, results[i]);
        }
        free(results);
    }
    return work_checksum(&check);
}

static double *cells(int64_t count)
{
    double *all = warm_memory((size_t)count * sizeof *all);
    for (int64_t i = 0; i < count; i++)
        all[i] = work_cell(i);
    return all;
}

/* These leave their vectors to the end of the process, so that freeing them is not timed. */
static double *in, *out;

/* numbers: elements, whether the result goes to memory that has never been touched */
static int64_t map(const int64_t *numbers)
{
    int64_t count = numbers[0];
    in = cells(count);
    out = (numbers[1] ? malloc : warm_memory)((size_t)count * sizeof *out);
    start();
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        out[i] = work_scale(in[i]);
    return work_checksum_of(work_sample_f64(out, (size_t)count));
}

/* numbers: elements */
static int64_t reduce(const int64_t *numbers)
{
    int64_t count = numbers[0];
    double sum = 0;
    in = cells(count);
    start();
#pragma omp parallel for simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++)
        sum += in[i];
    return (int64_t)sum;
}

/* numbers: side */
static int64_t stencil(const int64_t *numbers)
{
    int64_t side = numbers[0];
    in = cells(side * side);
    out = warm_memory((size_t)(side * side) * sizeof *out);
    start();
#pragma omp parallel for
    for (int64_t row = 0; row < side; row++) {
        const double *restrict from = in + row * side;
        double *restrict to = out + row * side;
        if (row == 0 || row == side - 1) {
            memcpy(to, from, (size_t)side * sizeof *to);
            continue;
        }
        to[0] = from[0];
        for (int64_t i = 1; i < side - 1; i++)
            to[i] = relax_mean(from[i - side], from[i + side], from[i - 1], from[i + 1]);
        to[side - 1] = from[side - 1];
    }
    return work_checksum_of(work_sample_f64(out, (size_t)(side * side)));
}

/* numbers: batches */
static int64_t ep(const int64_t *numbers)
{
    int64_t pairs = 0;
    double x = 0, y = 0;
    start();
#pragma omp parallel for schedule(dynamic) reduction(+ : pairs, x, y)
    for (int64_t batch = 0; batch < numbers[0]; batch++) {
        ep_sums sums = ep_sum_batch((uint64_t)batch);
        x += sums.x;
        y += sums.y;
        for (int i = 0; i < EP_ANNULI; i++)
            pairs += sums.annuli[i];
    }
    return pairs + (int64_t)x + (int64_t)y;
}

static bool multiply(void *user, double *vector, double *product)
{
    const cg_sparse *matrix = user;
#pragma omp parallel for
    for (int32_t row = 0; row < matrix->order; row++)
        product[row] = cg_row_product(matrix, row, vector);
    return true;
}

/* numbers: order, nonzeros, shift, steps */
static int64_t cg(const int64_t *numbers)
{
    int32_t order = (int32_t)numbers[0], nonzeros = (int32_t)numbers[1];
    size_t capacity = cg_capacity(order, nonzeros);
    static cg_sparse matrix;
    matrix = (cg_sparse){order, warm_memory(((size_t)order + 1) * sizeof(int32_t)),
                         warm_memory(capacity * sizeof(int32_t)),
                         warm_memory(capacity * sizeof(double))};
    in = warm_memory((size_t)order * sizeof *in);
    out = warm_memory(4 * (size_t)order * sizeof *out);
    cg_estimate estimate = {0};
    if (!cg_generate(&matrix, nonzeros, (double)numbers[2]))
        abort();
    for (int32_t i = 0; i < order; i++)
        in[i] = 1;
    start();
    for (int64_t step = 0; step < numbers[3]; step++)
        cg_power_step(multiply, &matrix, (size_t)order, in, out, &estimate);
    return (int64_t)(((double)numbers[2] + estimate.zeta) * 1e9);
}

/* Sorts `from` into `to`, using `spare`. Parts of `cutoff` or fewer make no tasks. */
static void sort(const int64_t *from, int64_t *to, int64_t *spare, size_t len, size_t cutoff)
{
    if (len == 1)
        *to = *from;
    if (len == 2)
        mergesort_pair(from, to);
    if (len <= 2)
        return;
    size_t middle = len / 2;
    if (len <= cutoff) { // NOLINT(bugprone-branch-clone): the pragmas differ
        sort(from, spare, to, middle, cutoff);
        sort(from + middle, spare + middle, to + middle, len - middle, cutoff);
    } else {
#pragma omp task
        sort(from, spare, to, middle, cutoff);
#pragma omp task
        sort(from + middle, spare + middle, to + middle, len - middle, cutoff);
#pragma omp taskwait
    }
    mergesort_merge(spare, middle, spare + middle, len - middle, to);
}

/* numbers: elements, cut-off */
static int64_t merge_sort(const int64_t *numbers)
{
    size_t count = (size_t)numbers[0];
    static int64_t *all;
    all = warm_memory(3 * count * sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i] = work_unsorted((int64_t)i);
    start();
#pragma omp parallel
#pragma omp single
    sort(all, all + count, all + 2 * count, count, (size_t)numbers[1]);
    return work_checksum_of(work_sample_i64(all + count, count));
}

static int64_t complete_serially(const queens_board *board)
{
    queens_board next[QUEENS_MAX];
    int64_t total = queens_solved(board);
    for (size_t i = 0, count = queens_moves(board, next); i < count; i++)
        total += complete_serially(&next[i]);
    return total;
}

/* The next `rows` rows make tasks. */
static int64_t complete(const queens_board *board, int64_t rows)
{
    if (rows == 0)
        return complete_serially(board);
    queens_board next[QUEENS_MAX];
    int64_t ways[QUEENS_MAX], total = queens_solved(board);
    size_t count = queens_moves(board, next);
    for (size_t i = 0; i < count; i++) {
#pragma omp task shared(next, ways)
        ways[i] = complete(&next[i], rows - 1);
    }
#pragma omp taskwait
    for (size_t i = 0; i < count; i++)
        total += ways[i];
    return total;
}

/* numbers: size, rows that make tasks */
static int64_t queens(const int64_t *numbers)
{
    queens_board empty = queens_empty((int)numbers[0]);
    int64_t ways = 0;
    start();
#pragma omp parallel
#pragma omp single
    ways = complete(&empty, numbers[1]);
    return ways;
}

/* numbers: calls. A parallel loop with a reduction and next to no work. */
static int64_t overhead(const int64_t *numbers)
{
    int64_t total = 0;
    start();
    for (int64_t call = 0; call < numbers[0]; call++) {
#pragma omp parallel for reduction(+ : total)
        for (int64_t i = 0; i < 16; i++)
            total += work_tiny(i);
    }
    return total;
}

int main(int argc, char **argv)
{
    const peer_case cases[] = {
        {"mandelbrot", mandelbrot},
        {"spin", spin},
        {"map", map},
        {"reduce", reduce},
        {"stencil", stencil},
        {"ep", ep},
        {"cg", cg},
        {"mergesort", merge_sort},
        {"queens", queens},
        {"overhead", overhead},
    };
    return peer_main(argc, argv, cases, sizeof cases / sizeof *cases);
}
