#include "base/words.h"

static const char blanks[] = " \t\r\n";

void words_add(words *self, const char *word)
{
    self->items = must_realloc(self->items, (self->count + 2) * sizeof *self->items);
    self->items[self->count++] = must_strdup(word);
    self->items[self->count] = NULL;
}

void words_add_all(words *self, const char *const *list)
{
    for (; list && *list; list++)
        words_add(self, *list);
}

/* Returns what follows the word, or NULL if a quote is left open. */
static const char *unquote_word(const char *text, char *word)
{
    char quote = 0;
    for (; *text && (quote || !strchr(blanks, *text)); text++) {
        if (*text == quote)
            quote = 0;
        else if (!quote && (*text == '\'' || *text == '"'))
            quote = *text;
        else if (*text == '\\' && text[1] &&
                 (!quote || (quote == '"' && strchr("\"\\$`", text[1]))))
            *word++ = *++text;
        else
            *word++ = *text;
    }
    *word = '\0';
    return quote ? NULL : text;
}

bool words_split(words *self, const char *text)
{
    char *word = must_strdup(text);
    while (text && *(text += strspn(text, blanks))) {
        text = unquote_word(text, word);
        words_add(self, word);
    }
    free(word);
    return text != NULL;
}

bool words_contain(const words *self, const char *word)
{
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->items[i], word) == 0)
            return true;
    return false;
}

void words_free(words *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->items[i]);
    free(self->items);
    *self = (words){0};
}
