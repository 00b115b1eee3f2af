/*
 * NAS CG: the inverse power method on a random sparse symmetric matrix, each of its linear systems
 * solved by conjugate gradients. The caller supplies the product of the matrix and a vector.
 */
#ifndef CFUNCS_NAS_CG_H
#define CFUNCS_NAS_CG_H

#include "nas_random.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { CG_SEED = 314159265, CG_ITERATIONS = 25 };
#define CG_CONDITION 0.1 /* the smallest eigenvalue before the shift; the largest is about 1 */

/* Row i is entries row_start[i] up to row_start[i + 1], in order of column. All count from 0. */
typedef struct {
    int32_t order;
    int32_t *row_start, *columns;
    double *values;
} cg_sparse;

/* The matrix is a weighted sum of outer products v v', one sparse vector v for each row. */
typedef struct {
    int32_t index, next; /* `next` is the following entry with this index, or -1 */
    double value;
} cg_entry;

static inline int32_t cg_find(const cg_entry *vector, int32_t len, int32_t index)
{
    int32_t at = 0;
    while (at < len && vector[at].index != index)
        at++;
    return at;
}

/* `nonzeros` random entries, and 1/2 at `own`. Has room for one more; if unused, its index is -1.
 */
static inline void cg_draw_vector(uint64_t *state, int32_t order, int32_t nonzeros, int32_t own,
                                  cg_entry *vector)
{
    double range = exp2(ceil(log2(order)));
    for (int32_t len = 0; len < nonzeros;) {
        double value = nas_random(state);
        int32_t index = (int32_t)(range * nas_random(state));
        if (index < order && cg_find(vector, len, index) == len)
            vector[len++] = (cg_entry){.index = index, .value = value};
    }
    vector[nonzeros].index = -1;
    vector[cg_find(vector, nonzeros, own)] = (cg_entry){.index = own, .value = 0.5};
}

/*
 * Adds up the products column by column, which leaves each row sorted. `first` heads each column's
 * list of entries, and `end` is where each row ends so far.
 */
static inline void cg_add_products(cg_sparse *matrix, const cg_entry *entries, int32_t stride,
                                   double shift, const int32_t *first, int32_t *end)
{
    for (int32_t column = 0; column < matrix->order; column++) {
        for (int32_t e = first[column]; e >= 0; e = entries[e].next) {
            int32_t v = e / stride;
            const cg_entry *vector = entries + (size_t)v * (size_t)stride;
            double scale = entries[e].value * pow(CG_CONDITION, (double)v / matrix->order);
            for (int32_t i = 0; i < stride && vector[i].index >= 0; i++) {
                int32_t row = vector[i].index;
                if (end[row] == matrix->row_start[row] || matrix->columns[end[row] - 1] != column) {
                    matrix->columns[end[row]] = column;
                    matrix->values[end[row]++] = row == column ? CG_CONDITION - shift : 0;
                }
                matrix->values[end[row] - 1] += scale * vector[i].value;
            }
        }
    }
}

static inline void cg_close_gaps(cg_sparse *matrix, const int32_t *end)
{
    int32_t len = 0;
    for (int32_t row = 0; row < matrix->order; row++) {
        int32_t from = matrix->row_start[row];
        for (matrix->row_start[row] = len; from < end[row]; from++, len++) {
            matrix->columns[len] = matrix->columns[from];
            matrix->values[len] = matrix->values[from];
        }
    }
    matrix->row_start[matrix->order] = len;
}

/* The room that cg_generate needs in `columns` and `values`; it must fit an int32_t. */
static inline size_t cg_capacity(int32_t order, int32_t nonzeros)
{
    return (size_t)order * (size_t)(nonzeros + 1) * (size_t)(nonzeros + 1);
}

/* Fills the arrays of `matrix`, whose order is set. False if memory runs out. */
static inline bool cg_generate(cg_sparse *matrix, int32_t nonzeros, double shift)
{
    int32_t order = matrix->order, stride = nonzeros + 1;
    cg_entry *entries = calloc((size_t)order * (size_t)stride, sizeof *entries);
    int32_t *first = calloc((size_t)order, sizeof *first);
    int32_t *end = calloc((size_t)order, sizeof *end);
    bool enough = entries && first && end;
    if (enough) {
        uint64_t state = nas_skip(CG_SEED, 1); /* the benchmark discards its first draw */
        for (int32_t v = 0; v < order; v++) {
            cg_draw_vector(&state, order, nonzeros, v, entries + (size_t)v * (size_t)stride);
            first[v] = -1;
        }
        for (int32_t e = order * stride - 1; e >= 0; e--) {
            int32_t index = entries[e].index;
            if (index >= 0) {
                entries[e].next = first[index];
                first[index] = e;
                end[index] += stride;
            }
        }
        for (int32_t row = 0, start = 0; row < order; row++) {
            matrix->row_start[row] = start;
            start += end[row];
            end[row] = matrix->row_start[row];
        }
        cg_add_products(matrix, entries, stride, shift, first, end);
        cg_close_gaps(matrix, end);
    }
    free(entries);
    free(first);
    free(end);
    return enough;
}

/* One element of the product of the matrix and `vector`. */
static inline double cg_row_product(const cg_sparse *matrix, int32_t row, const double *vector)
{
    double sum = 0;
    for (int32_t i = matrix->row_start[row]; i < matrix->row_start[row + 1]; i++)
        sum += matrix->values[i] * vector[matrix->columns[i]];
    return sum;
}

/* Four sums, so that an addition need not wait for the one before. */
static inline double cg_dot(const double *a, const double *b, size_t len)
{
    double sums[4] = {0};
    size_t whole = len - len % 4;
    for (size_t i = 0; i < whole; i += 4)
        for (size_t lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (size_t i = whole; i < len; i++)
        sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* product = A vector. Returns false to give up. */
typedef bool cg_multiply(void *user, double *vector, double *product);

typedef struct {
    double zeta;     /* without the shift */
    double residual; /* |x - A z| */
} cg_estimate;

/* Solves A z = x, then replaces x by z / |z|. `scratch` has room for 4 vectors. */
static inline bool cg_power_step(cg_multiply *multiply, void *user, size_t order, double *x,
                                 double *scratch, cg_estimate *estimate)
{
    double *z = scratch, *r = z + order, *p = r + order, *q = p + order;
    for (size_t i = 0; i < order; i++) {
        z[i] = 0;
        r[i] = p[i] = x[i];
    }
    double rho = cg_dot(r, r, order);
    for (int iteration = 0; iteration < CG_ITERATIONS && rho > 0; iteration++) {
        if (!multiply(user, p, q))
            return false;
        double alpha = rho / cg_dot(p, q, order), previous = rho;
        for (size_t i = 0; i < order; i++) {
            z[i] += alpha * p[i];
            r[i] -= alpha * q[i];
        }
        rho = cg_dot(r, r, order);
        double beta = rho / previous;
        for (size_t i = 0; i < order; i++)
            p[i] = r[i] + beta * p[i];
    }
    if (!multiply(user, z, q))
        return false;
    estimate->zeta = 1 / cg_dot(x, z, order);
    double scale = 1 / sqrt(cg_dot(z, z, order));
    for (size_t i = 0; i < order; i++) {
        r[i] = x[i] - q[i];
        x[i] = z[i] * scale;
    }
    estimate->residual = sqrt(cg_dot(r, r, order));
    return true;
}

#endif
