/*
 * Counts the words of UTF-8 text. A word is a run of letters, digits and their accents, in any
 * script, and may have apostrophes inside. Words are folded to lower case.
 */
#include <p3l/kernel.h>

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#define HASH_FUNCTION HASH_FNV /* the quickest on short keys */
#include <uthash.h>

#define CURLY_APOSTROPHE "\xe2\x80\x99"

/* Each word is followed by a newline, and has one count. */
typedef struct {
    p3l_bytes words;
    p3l_i64_array counts;
} word_tally;
P3L_RECORD(word_tally, words, counts);

typedef struct {
    const char *text;
    size_t len;
    int64_t count;
} word;

static int by_spelling(const void *left, const void *right)
{
    const word *a = left, *b = right;
    int order = memcmp(a->text, b->text, a->len < b->len ? a->len : b->len);
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

static int by_frequency(const void *left, const void *right)
{
    const word *a = left, *b = right;
    return a->count == b->count ? by_spelling(a, b) : a->count > b->count ? -1 : 1;
}

/* Makes room in an empty tally. */
static int reserve(p3l_ctx *ctx, word_tally *tally, size_t bytes, size_t words)
{
    tally->words.data = p3l_alloc(ctx, bytes);
    tally->counts.data = p3l_alloc(ctx, words * sizeof *tally->counts.data);
    return tally->words.data && tally->counts.data ? P3L_OK : P3L_ERROR;
}

static void append(word_tally *tally, const word *next)
{
    memcpy(tally->words.data + tally->words.len, next->text, next->len);
    tally->words.len += next->len;
    tally->words.data[tally->words.len++] = '\n';
    tally->counts.data[tally->counts.len++] = next->count;
}

/* Takes the first word off `rest`, if it has one. */
static bool take(word_tally *rest, word *first)
{
    if (rest->counts.len == 0 || rest->words.len == 0)
        return false;
    char *end = memchr(rest->words.data, '\n', rest->words.len);
    if (!end)
        return false;
    *first = (word){rest->words.data, (size_t)(end - rest->words.data), rest->counts.data[0]};
    *rest = (word_tally){{end + 1, rest->words.len - first->len - 1},
                         {rest->counts.data + 1, rest->counts.len - 1}};
    return true;
}

static int pack(p3l_ctx *ctx, const word *words, size_t count, word_tally *tally)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += words[i].len + 1;
    if (reserve(ctx, tally, bytes, count) != P3L_OK)
        return P3L_ERROR;
    for (size_t i = 0; i < count; i++)
        append(tally, &words[i]);
    return P3L_OK;
}

typedef struct {
    locale_t utf8;
    wctype_t accent;
    char ascii[128]; /* in lower case; 0 for what is not a letter or a digit */
} alphabet;

static int open_alphabet(p3l_ctx *ctx)
{
    alphabet *self = malloc(sizeof *self);
    if (!self)
        return p3l_fail(ctx, "out of memory");
    self->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!self->utf8) {
        free(self);
        return p3l_fail(ctx, "the locale C.UTF-8 is not installed");
    }
    self->accent = wctype_l("combining", self->utf8);
    for (wint_t c = 0; c < sizeof self->ascii; c++)
        self->ascii[c] = (char)(iswalnum_l(c, self->utf8) ? towlower_l(c, self->utf8) : 0);
    ctx->state = self;
    return P3L_OK;
}

static void close_alphabet(p3l_ctx *ctx)
{
    freelocale(((alphabet *)ctx->state)->utf8);
    free(ctx->state);
}

/* Copies one character that is not ASCII to *out if it belongs in a word. 0 if it is not UTF-8. */
static size_t fold_wide(const alphabet *self, const char *at, const char *end, bool in_word,
                        char **out)
{
    wchar_t wide;
    mbstate_t state = {0};
    size_t len = mbrtowc(&wide, at, (size_t)(end - at), &state);
    if (len > (size_t)(end - at))
        return 0;
    if (iswalnum((wint_t)wide) || (in_word && iswctype((wint_t)wide, self->accent)))
        *out += wcrtomb(*out, (wchar_t)towlower((wint_t)wide), &state);
    return len;
}

/*
 * Spells the next word at `start`, sets its `len` (0 at the end of the text) and returns where it
 * stopped reading; NULL if the text is not UTF-8. The thread's locale must be the alphabet's.
 */
static const char *next_word(const alphabet *self, const char *at, const char *end, char *start,
                             size_t *len)
{
    char *out = start;
    while (at < end) {
        unsigned char byte = (unsigned char)*at;
        if (byte < sizeof self->ascii && self->ascii[byte]) {
            *out++ = self->ascii[byte];
            at++;
            continue;
        }
        const char *before = out;
        size_t size = byte < sizeof self->ascii ? 1 : fold_wide(self, at, end, out > start, &out);
        if (size == 0 || byte == 0) /* zeros are the mark of UTF-16, or of a binary file */
            return NULL;
        bool apostrophe = byte == '\'' || (size == 3 && memcmp(at, CURLY_APOSTROPHE, 3) == 0);
        at += size;
        if (out > before || out == start)
            continue;
        if (!apostrophe || out[-1] == '\'')
            break;
        *out++ = '\'';
    }
    *len = (size_t)(out - start) - (out > start && out[-1] == '\'');
    return at;
}

typedef struct {
    word word;
    UT_hash_handle hh;
} entry;

/* New words stay where they were spelled, so `spellings` needs room for all the text. */
static int gather(p3l_ctx *ctx, const p3l_bytes *text, char *spellings, entry **table)
{
    for (const char *at = text->data, *end = at + text->len;;) {
        size_t len;
        at = next_word(ctx->state, at, end, spellings, &len);
        if (!at)
            return p3l_fail(
                ctx, "the text is not UTF-8, or has a NUL byte; iconv converts other encodings");
        if (len == 0)
            return P3L_OK;
        entry *found;
        HASH_FIND(hh, *table, spellings, len, found);
        if (!found) {
            found = malloc(sizeof *found);
            if (!found)
                return p3l_fail(ctx, "out of memory");
            found->word = (word){spellings, len, 0};
            HASH_ADD_KEYPTR(hh, *table, spellings, len, found);
            spellings += len;
        }
        found->word.count++;
    }
}

/* Frees the table, and returns its words unless memory has run out. */
static word *drain(entry *table)
{
    word *words = malloc((HASH_COUNT(table) + 1) * sizeof *words);
    entry *next = table;
    HASH_CLEAR(hh, table);
    for (size_t i = 0; next; i++) {
        entry *current = next;
        next = current->hh.next;
        if (words)
            words[i] = current->word;
        free(current);
    }
    return words;
}

/* The tally is in order of spelling, as merge_tallies needs it. */
static int count_words(p3l_ctx *ctx, const p3l_bytes *text, word_tally *tally)
{
    if (text->len == 0)
        return P3L_OK;
    char *spellings = malloc(2 * text->len); /* lower case can be longer, but not twice as long */
    if (!spellings)
        return p3l_fail(ctx, "out of memory");
    entry *table = NULL;
    locale_t usual = uselocale(((const alphabet *)ctx->state)->utf8);
    int status = gather(ctx, text, spellings, &table);
    uselocale(usual);
    size_t count = HASH_COUNT(table);
    word *words = drain(table);
    if (!words) {
        status = p3l_fail(ctx, "out of memory");
    } else if (status == P3L_OK) {
        qsort(words, count, sizeof *words, by_spelling);
        status = pack(ctx, words, count, tally);
    }
    free(words);
    free(spellings);
    return status;
}
P3L_KERNEL(count_words, bytes, word_tally);
P3L_SETUP(count_words, open_alphabet, close_alphabet);

static int merge_tallies(p3l_ctx *ctx, const word_tally *a, const word_tally *b, word_tally *sum)
{
    if (reserve(ctx, sum, a->words.len + b->words.len, a->counts.len + b->counts.len) != P3L_OK)
        return P3L_ERROR;
    word_tally left = *a, right = *b;
    word x = {0}, y = {0};
    bool has_x = take(&left, &x), has_y = take(&right, &y);
    while (has_x || has_y) {
        int order = !has_y ? -1 : !has_x ? 1 : by_spelling(&x, &y);
        if (order == 0)
            x.count += y.count;
        append(sum, order <= 0 ? &x : &y);
        if (order <= 0)
            has_x = take(&left, &x);
        if (order >= 0)
            has_y = take(&right, &y);
    }
    return P3L_OK;
}
P3L_OPERATOR(merge_tallies, word_tally);

typedef struct {
    int64_t top;
} ranking_options;
P3L_RECORD(ranking_options, top);

typedef struct {
    int64_t total, distinct;
    p3l_bytes words; /* the commonest first; otherwise as in a tally */
    p3l_i64_array counts;
} word_ranking;
P3L_RECORD(word_ranking, total, distinct, words, counts);

static int rank_words(p3l_ctx *ctx, const word_tally *tally, word_ranking *ranking)
{
    int64_t top = ((const ranking_options *)ctx->params)->top;
    if (top < 0)
        return p3l_fail(ctx, "top must not be negative");
    word *words = malloc((tally->counts.len + 1) * sizeof *words);
    if (!words)
        return p3l_fail(ctx, "out of memory");
    size_t count = 0;
    for (word_tally rest = *tally; take(&rest, &words[count]); count++)
        ranking->total += words[count].count;
    qsort(words, count, sizeof *words, by_frequency);
    word_tally best = {0};
    int status = pack(ctx, words, count < (size_t)top ? count : (size_t)top, &best);
    free(words);
    *ranking = (word_ranking){ranking->total, (int64_t)count, best.words, best.counts};
    return status;
}
P3L_KERNEL(rank_words, word_tally, word_ranking);
P3L_PARAMS(rank_words, ranking_options, .top = 10);
