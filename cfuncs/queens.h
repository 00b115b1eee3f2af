/* N-Queens, row by row. Each field of a board has one bit for each square of the next row. */
#ifndef CFUNCS_QUEENS_H
#define CFUNCS_QUEENS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { QUEENS_MAX = 27 }; /* the largest board whose count is known */

typedef struct {
    int32_t open;        /* columns that have no queen */
    int32_t left, right; /* attacked along a diagonal */
} queens_board;

static inline queens_board queens_empty(int size)
{
    return (queens_board){.open = (1 << size) - 1};
}

static inline bool queens_solved(const queens_board *board)
{
    return board->open == 0;
}

/* Every way to put a queen on the next row. Returns how many there are. */
static inline size_t queens_moves(const queens_board *board, queens_board next[QUEENS_MAX])
{
    const uint32_t row = (1U << QUEENS_MAX) - 1;
    uint32_t open = (uint32_t)board->open & row;
    uint32_t left = (uint32_t)board->left, right = (uint32_t)board->right;
    size_t count = 0;
    for (uint32_t safe = open & ~(left | right); safe; safe &= safe - 1) {
        uint32_t queen = safe & -safe;
        next[count++] = (queens_board){.open = (int32_t)(open ^ queen),
                                       .left = (int32_t)((left | queen) << 1 & row),
                                       .right = (int32_t)((right | queen) >> 1)};
    }
    return count;
}

#endif
