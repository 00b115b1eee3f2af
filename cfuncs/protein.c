/*
 * Protein folding in the HP model, as the four parts of an fddc. A chain of hydrophobic (H) and
 * polar (P) residues walks a square or cubic lattice without crossing itself. A contact is two H
 * on neighbouring sites that are not neighbours in the chain; the best fold has the most.
 *
 * Tasks share no best score. They prune against a goal, which the caller lowers until it is met.
 */
#include <p3l/kernel.h>

#include <string.h>

enum { MAX_RESIDUES = 64, MAX_MOVES = 6 };

/* A site is x + 256 y + 65536 z. Moves come in opposite pairs, one pair an axis. */
static const char move_names[MAX_MOVES + 1] = "RLUDFB";
static const int32_t move_steps[MAX_MOVES] = {1, -1, 1 << 8, -(1 << 8), 1 << 16, -(1 << 16)};

typedef struct {
    p3l_bytes chain;
    int32_t dimensions;
} protein_model;
P3L_RECORD(protein_model, chain, dimensions);

typedef struct {
    p3l_bytes moves; /* from each residue placed so far to the next */
    int32_t contacts, goal;
} protein_fold;
P3L_RECORD(protein_fold, moves, contacts, goal);

static int check_model(p3l_ctx *ctx)
{
    const protein_model *model = ctx->params;
    if (model->dimensions != 2 && model->dimensions != 3)
        return p3l_fail(ctx, "dimensions must be 2 or 3, not %d", model->dimensions);
    if (model->chain.len < 1 || model->chain.len > MAX_RESIDUES)
        return p3l_fail(ctx, "a chain has from 1 to %d residues, not %zu", MAX_RESIDUES,
                        model->chain.len);
    for (size_t i = 0; i < model->chain.len; i++)
        if (model->chain.data[i] != 'H' && model->chain.data[i] != 'P')
            return p3l_fail(ctx, "residue %zu of the chain is neither H nor P", i + 1);
    return P3L_OK;
}

typedef struct {
    const char *chain;
    int length, directions;
    int placed, axes_used;
    int32_t sites[MAX_RESIDUES];
} layout;

static int lay_out(p3l_ctx *ctx, const protein_fold *fold, layout *self)
{
    const protein_model *model = ctx->params;
    *self = (layout){model->chain.data, (int)model->chain.len, 2 * model->dimensions, 1, 0, {0}};
    if (fold->moves.len >= model->chain.len)
        return p3l_fail(ctx, "the fold is longer than the chain");
    for (size_t i = 0; i < fold->moves.len; i++, self->placed++) {
        const char *name = memchr(move_names, fold->moves.data[i], (size_t)self->directions);
        if (!name)
            return p3l_fail(ctx, "move %zu is not one of %.*s", i + 1, self->directions,
                            move_names);
        int move = (int)(name - move_names);
        self->sites[i + 1] = self->sites[i] + move_steps[move];
        if (move / 2 >= self->axes_used)
            self->axes_used = move / 2 + 1;
    }
    return P3L_OK;
}

static bool is_free(const layout *self, int32_t site)
{
    int matches = 0;
    for (int i = 0; i < self->placed; i++)
        matches += self->sites[i] == site;
    return matches == 0;
}

/* Of the rotations and reflections of a fold, only the one that enters axes in order, forward. */
static int legal_moves(const layout *self, int moves[MAX_MOVES])
{
    int count = 0;
    if (self->placed < self->length)
        for (int move = 0; move < self->directions && move <= 2 * self->axes_used; move++)
            if (is_free(self, self->sites[self->placed - 1] + move_steps[move]))
                moves[count++] = move;
    return count;
}

/* What the next residue gains at `site`. Neighbouring sites hold residues of opposite parity. */
static int contacts_at(const layout *self, int32_t site)
{
    int contacts = 0;
    if (self->chain[self->placed] == 'H')
        for (int i = self->placed - 3; i >= 0; i -= 2)
            for (int move = 0; move < self->directions; move++)
                contacts += self->chain[i] == 'H' && self->sites[i] + move_steps[move] == site;
    return contacts;
}

/*
 * At least as many contacts as can still be made. Each uses a side of an H that is yet to be
 * placed; and each uses a side of an even H and a side of an odd one.
 */
static int most_to_gain(const layout *self)
{
    int unplaced = 0, sides[2] = {0, 0};
    for (int i = 0; i < self->length; i++) {
        if (self->chain[i] != 'H')
            continue;
        if (i < self->placed) {
            for (int move = 0; move < self->directions; move++)
                sides[i % 2] += is_free(self, self->sites[i] + move_steps[move]);
        } else {
            int spare = self->directions - (i + 1 < self->length ? 2 : 1);
            sides[i % 2] += spare;
            unplaced += spare;
        }
    }
    int scarcer = sides[0] < sides[1] ? sides[0] : sides[1];
    return scarcer < unplaced ? scarcer : unplaced;
}

/* Finished, trapped or hopeless. */
static int protein_atomic(p3l_ctx *ctx, const protein_fold *fold, bool *atomic)
{
    layout self;
    int moves[MAX_MOVES];
    if (lay_out(ctx, fold, &self) != P3L_OK)
        return P3L_ERROR;
    *atomic = legal_moves(&self, moves) == 0 ||
              (int64_t)fold->contacts + most_to_gain(&self) < fold->goal;
    return P3L_OK;
}
P3L_KERNEL(protein_atomic, protein_fold, boolean);
P3L_PARAMS(protein_atomic, protein_model, .dimensions = 2);
P3L_SETUP(protein_atomic, check_model, NULL);

/* A fold that stopped short of the end has -1 contacts. */
static int protein_solve(p3l_ctx *ctx, const protein_fold *fold, protein_fold *scored)
{
    const protein_model *model = ctx->params;
    *scored = *fold;
    if (fold->moves.len + 1 != model->chain.len)
        scored->contacts = -1;
    return P3L_OK;
}
P3L_KERNEL(protein_solve, protein_fold, protein_fold);
P3L_PARAMS(protein_solve, protein_model, .dimensions = 2);

static int protein_split(p3l_ctx *ctx, const protein_fold *fold, protein_fold_list *longer)
{
    layout self;
    int moves[MAX_MOVES];
    if (lay_out(ctx, fold, &self) != P3L_OK)
        return P3L_ERROR;
    size_t count = (size_t)legal_moves(&self, moves), len = fold->moves.len + 1;
    *longer = (protein_fold_list){p3l_alloc(ctx, count * sizeof *longer->data), count};
    char *names = p3l_alloc(ctx, count * len);
    if (!longer->data || !names)
        return P3L_ERROR;
    for (size_t i = 0; i < count; i++, names += len) {
        if (len > 1)
            memcpy(names, fold->moves.data, len - 1);
        names[len - 1] = move_names[moves[i]];
        int gain = contacts_at(&self, self.sites[len - 1] + move_steps[moves[i]]);
        longer->data[i] = (protein_fold){{names, len}, fold->contacts + gain, fold->goal};
    }
    return P3L_OK;
}
P3L_KERNEL(protein_split, protein_fold, protein_fold_list);
P3L_PARAMS(protein_split, protein_model, .dimensions = 2);
P3L_SETUP(protein_split, check_model, NULL);

/* The first of those with the most contacts. */
static int protein_join(p3l_ctx *ctx, const protein_fold_list *folds, protein_fold *best)
{
    if (folds->len == 0)
        return p3l_fail(ctx, "no folds to choose from");
    *best = folds->data[0];
    for (size_t i = 1; i < folds->len; i++)
        if (folds->data[i].contacts > best->contacts)
            *best = folds->data[i];
    return P3L_OK;
}
P3L_KERNEL(protein_join, protein_fold_list, protein_fold);
