/* Eight digits of key and sixteen letters. A step prints the next key and reverses the letters. */
#include "../keys.h"

#include <stdio.h>

#define ITEM bytes
#define ITEM_LIST bytes_list
#define ITEM_IS_TEXT
typedef p3l_bytes item;
typedef p3l_bytes_list item_list;

enum { DIGITS = 8, LETTERS = 16, TEXT_BYTES = DIGITS + LETTERS };

static inline item item_make(p3l_ctx *ctx, int64_t key)
{
    item x = {room(ctx, TEXT_BYTES), TEXT_BYTES};
    for (int i = 0; i < LETTERS; i++)
        x.data[DIGITS + i] = (char)('a' + key % 10 + i);
    for (int i = DIGITS - 1; i >= 0; i--, key /= 10)
        x.data[i] = (char)('0' + key % 10);
    return x;
}

static inline int64_t item_key(const item *x)
{
    int64_t key = 0;
    for (int i = 0; i < DIGITS; i++)
        key = key * 10 + x->data[i] - '0';
    return key;
}

static inline item item_step(p3l_ctx *ctx, const item *x)
{
    item y = {room(ctx, TEXT_BYTES), TEXT_BYTES};
    (void)snprintf(y.data, TEXT_BYTES, "%08d", (int)next_key(item_key(x)));
    for (int i = 0; i < LETTERS; i++)
        y.data[DIGITS + i] = x->data[TEXT_BYTES - 1 - i];
    return y;
}

static inline int64_t item_digest(const item *x)
{
    return item_key(x) + x->data[x->len - 1];
}
