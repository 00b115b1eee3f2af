/*
 * The exact solution of an integer system a x = b, as x = numerators / determinant. Each image is
 * that solution modulo one prime, and the Chinese remainder theorem puts enough of them together.
 */
/* pkg-config: gmp */
#include <p3l/kernel.h>

#include <gmp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Primes lie between 2^30 and 2^31, where no two neighbours are STRIDE apart. */
enum { FIRST_CANDIDATE = 1 << 30, STRIDE = 512, PRIME_COUNT = FIRST_CANDIDATE / STRIDE - 1 };

typedef struct {
    p3l_i64_array a, b; /* `a` row by row */
} integer_system;
P3L_RECORD(integer_system, a, b);

/* With a determinant of 0, the prime is unlucky and there are no numerators. */
typedef struct {
    int64_t prime, determinant;
    p3l_i64_array numerators;
} system_image;
P3L_RECORD(system_image, prime, determinant, numerators);

/* In decimal. The numerators each end with a space. */
typedef struct {
    p3l_bytes determinant, numerators;
} exact_solution;
P3L_RECORD(exact_solution, determinant, numerators);

static int check_system(p3l_ctx *ctx)
{
    const integer_system *system = ctx->params;
    size_t size = system->b.len;
    if (size == 0 || system->a.len != size * size)
        return p3l_fail(ctx, "a must be a square matrix with a row for each of b's %zu elements",
                        size);
    return P3L_OK;
}

/* Each number from 1 has a prime of its own. */
static int linsolv_prime(p3l_ctx *ctx, const int64_t *number, int64_t *prime)
{
    if (*number < 1 || *number > PRIME_COUNT)
        return p3l_fail(ctx, "%" PRId64 " is not from 1 to %d", *number, PRIME_COUNT);
    mpz_t found;
    mpz_init_set_si(found, FIRST_CANDIDATE + (*number - 1) * STRIDE);
    mpz_nextprime(found, found);
    *prime = mpz_get_si(found);
    mpz_clear(found);
    return P3L_OK;
}
P3L_KERNEL(linsolv_prime, i64, i64);

static uint64_t inverse(uint64_t value, uint64_t prime)
{
    mpz_t result, modulus;
    mpz_init_set_ui(result, value);
    mpz_init_set_ui(modulus, prime);
    mpz_invert(result, result, modulus);
    value = mpz_get_ui(result);
    mpz_clears(result, modulus, NULL);
    return value;
}

static void swap_rows(uint32_t *a, uint32_t *b, size_t len)
{
    for (size_t j = 0; j < len; j++) {
        uint32_t kept = a[j];
        a[j] = b[j];
        b[j] = kept;
    }
}

/* Makes the rows, which end with b, triangular with ones on the diagonal. Gives the determinant. */
static uint64_t eliminate(uint32_t *rows, size_t size, uint64_t prime)
{
    size_t width = size + 1;
    uint64_t determinant = 1;
    for (size_t k = 0; k < size; k++) {
        uint32_t *pivot = rows + k * width;
        size_t found = k;
        while (found < size && rows[found * width + k] == 0)
            found++;
        if (found == size)
            return 0;
        swap_rows(pivot, rows + found * width, width);
        determinant = determinant * (found == k ? pivot[k] : prime - pivot[k]) % prime;
        uint64_t scale = inverse(pivot[k], prime);
        for (size_t j = k; j < width; j++)
            pivot[j] = (uint32_t)(pivot[j] * scale % prime);
        for (uint32_t *row = pivot + width; row < rows + size * width; row += width)
            for (size_t j = k + 1; j < width; j++)
                row[j] = (uint32_t)((row[j] + (prime - row[k]) * pivot[j]) % prime);
    }
    return determinant;
}

static void substitute_back(const uint32_t *rows, size_t size, system_image *image)
{
    uint64_t prime = (uint64_t)image->prime;
    int64_t *numerators = image->numerators.data;
    for (size_t i = size; i-- > 0;) {
        const uint32_t *row = rows + i * (size + 1);
        uint64_t sum = row[size] * (uint64_t)image->determinant % prime;
        for (size_t j = i + 1; j < size; j++)
            sum = (sum + (prime - row[j]) * (uint64_t)numerators[j]) % prime;
        numerators[i] = (int64_t)sum;
    }
    image->numerators.len = size;
}

static int linsolv_image(p3l_ctx *ctx, const int64_t *number, system_image *image)
{
    const integer_system *system = ctx->params;
    size_t size = system->b.len;
    image->numerators = (p3l_i64_array){p3l_alloc(ctx, size * sizeof(int64_t)), 0};
    if (!image->numerators.data || linsolv_prime(ctx, number, &image->prime) != P3L_OK)
        return P3L_ERROR;
    uint32_t *rows = malloc(size * (size + 1) * sizeof *rows), *next = rows;
    if (!rows)
        return p3l_fail(ctx, "out of memory");
    for (size_t i = 0; i < size; i++)
        for (size_t j = 0; j <= size; j++) {
            int64_t rest =
                (j < size ? system->a.data[i * size + j] : system->b.data[i]) % image->prime;
            *next++ = (uint32_t)(rest < 0 ? rest + image->prime : rest);
        }
    image->determinant = (int64_t)eliminate(rows, size, (uint64_t)image->prime);
    if (image->determinant)
        substitute_back(rows, size, image);
    free(rows);
    return P3L_OK;
}
P3L_KERNEL(linsolv_image, i64, system_image);
P3L_PARAMS(linsolv_image, integer_system, .a = {0});
P3L_SETUP(linsolv_image, check_system, NULL);

/* Appends to `text` the integer of least magnitude that has these residues. Element `index` of an
 * image is a numerator, and the one after the last is its determinant. */
static void lift(const system_image_list *images, const uint64_t *inverses, size_t index,
                 p3l_bytes *text)
{
    mpz_t value, modulus;
    mpz_init(value);
    mpz_init_set_ui(modulus, 1);
    for (size_t i = 0; i < images->len; i++) {
        const system_image *image = &images->data[i];
        uint64_t prime = (uint64_t)image->prime;
        int64_t residue =
            index < image->numerators.len ? image->numerators.data[index] : image->determinant;
        uint64_t gap = ((uint64_t)residue + prime - mpz_fdiv_ui(value, prime)) % prime;
        mpz_addmul_ui(value, modulus, gap * inverses[i] % prime);
        mpz_mul_ui(modulus, modulus, prime);
    }
    mpz_sub(modulus, value, modulus);
    mpz_get_str(text->data + text->len, 10, mpz_cmpabs(value, modulus) <= 0 ? value : modulus);
    text->len += strlen(text->data + text->len);
    mpz_clears(value, modulus, NULL);
}

/* For each image, the inverse modulo its prime of the product of the primes before it. */
static int invert_products(p3l_ctx *ctx, const system_image_list *images, uint64_t *inverses)
{
    for (size_t i = 0; i < images->len; i++) {
        const system_image *image = &images->data[i];
        uint64_t prime = (uint64_t)image->prime, product = 1;
        if (image->prime < 2 || image->prime > INT32_MAX || image->determinant == 0 ||
            image->numerators.len != images->data->numerators.len)
            return p3l_fail(ctx, "image %zu is unlucky, or of another system", i + 1);
        for (size_t before = 0; before < i; before++)
            product = product * (uint64_t)images->data[before].prime % prime;
        if (product == 0)
            return p3l_fail(ctx, "image %zu has the prime of an earlier one", i + 1);
        inverses[i] = inverse(product, prime);
    }
    return P3L_OK;
}

static int linsolv_combine(p3l_ctx *ctx, const system_image_list *images, exact_solution *solution)
{
    if (images->len == 0)
        return p3l_fail(ctx, "there are no images");
    size_t size = images->data->numerators.len, digits = 10 * images->len + 3;
    uint64_t *inverses = p3l_alloc(ctx, images->len * sizeof *inverses);
    solution->determinant = (p3l_bytes){p3l_alloc(ctx, digits), 0};
    solution->numerators = (p3l_bytes){p3l_alloc(ctx, size * digits + 1), 0};
    if (!inverses || !solution->determinant.data || !solution->numerators.data ||
        invert_products(ctx, images, inverses) != P3L_OK)
        return P3L_ERROR;
    lift(images, inverses, size, &solution->determinant);
    for (size_t i = 0; i < size; i++) {
        lift(images, inverses, i, &solution->numerators);
        solution->numerators.data[solution->numerators.len++] = ' ';
    }
    return P3L_OK;
}
P3L_KERNEL(linsolv_combine, system_image_list, exact_solution);

/* Reads `count` integers, with spaces between them. False if there are more or fewer. */
static bool parse_integers(p3l_bytes text, mpz_t *integers, size_t count)
{
    char *copy = strndup(text.len ? text.data : "", text.len), *rest = copy;
    size_t parsed = 0;
    const char *word = copy ? strtok_r(copy, " ", &rest) : NULL;
    for (; word && parsed < count && mpz_set_str(integers[parsed], word, 10) == 0; parsed++)
        word = strtok_r(NULL, " ", &rest);
    free(copy);
    return parsed == count && !word;
}

/* Whether a numerators = determinant b, with a determinant that is not 0. */
static int linsolv_verify(p3l_ctx *ctx, const exact_solution *solution, bool *holds)
{
    const integer_system *system = ctx->params;
    size_t size = system->b.len;
    mpz_t *numerators = p3l_alloc(ctx, size * sizeof *numerators), determinant, sum, term;
    if (!numerators)
        return P3L_ERROR;
    mpz_inits(determinant, sum, term, NULL);
    for (size_t j = 0; j < size; j++)
        mpz_init(numerators[j]);
    *holds = parse_integers(solution->determinant, &determinant, 1) && mpz_sgn(determinant) != 0 &&
             parse_integers(solution->numerators, numerators, size);
    for (size_t i = 0; i < size && *holds; i++) {
        mpz_mul_si(sum, determinant, system->b.data[i]);
        for (size_t j = 0; j < size; j++) {
            mpz_mul_si(term, numerators[j], system->a.data[i * size + j]);
            mpz_sub(sum, sum, term);
        }
        *holds = mpz_sgn(sum) == 0;
    }
    for (size_t j = 0; j < size; j++)
        mpz_clear(numerators[j]);
    mpz_clears(determinant, sum, term, NULL);
    return P3L_OK;
}
P3L_KERNEL(linsolv_verify, exact_solution, boolean);
P3L_PARAMS(linsolv_verify, integer_system, .a = {0});
P3L_SETUP(linsolv_verify, check_system, NULL);
