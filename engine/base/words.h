/* A list of strings, such as a command line. */
#ifndef P3L_BASE_WORDS_H
#define P3L_BASE_WORDS_H

#include "base/base.h"

/* Zero is the empty list. Unless it is empty, NULL follows the last item. */
typedef struct words {
    char **items;
    size_t count;
} words;

/* These copy. `list` ends with NULL, or is NULL. */
void words_add(words *self, const char *word);
void words_add_all(words *self, const char *const *list);
/* Adds the words of `text` as a shell splits them, with quotes and backslashes but no expansion of
 * any kind. False if a quote is left open. */
bool words_split(words *self, const char *text);
bool words_contain(const words *self, const char *word);
void words_free(words *self);

static inline const char *const *words_list(const words *self)
{
    return (const char *const *)self->items;
}

#endif
