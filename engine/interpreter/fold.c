/*
 * Reductions. Items are the leaves, by rank, of one endless binary tree, and each complete subtree
 * is folded on its own, so no result depends on how the items were cut into batches. The subtrees
 * that are left at the end are combined from the right, and init comes first of all.
 */
#include "interpreter/patterns.h"

enum { MAX_SUBTREES = 2 * 64 + 2 };

typedef struct subtree {
    uint64_t rank, size;
    origin last; /* of its last leaf, to which a failure is put down */
} subtree;

typedef struct forest {
    frame frame;
    part *op;
    region *memory;
    lineage leaves;
    uint64_t first_rank;
    size_t count;
    subtree trees[MAX_SUBTREES];
    char *values;
} forest;

static void *value_of(const forest *self, size_t index)
{
    return item_at(self->op->in, self->values, index);
}

static void blame(machine *owner, origin leaf)
{
    owner->error->item = leaf.position + 1;
}

/* Folds a power of two of values into the slot after the last subtree. */
static bool call_operator(forest *self, const void *values, size_t count)
{
    void *result = value_of(self, self->count);
    if (count == 1) {
        memcpy(result, values, self->op->in->size);
        return true;
    }
    self->frame.ctx.careful = 0;
    call_loop(&self->frame, self->op, values, result, count, self->memory);
    return !self->frame.machine->error;
}

static bool combine_last_two(forest *self)
{
    subtree *left = &self->trees[self->count - 2], *right = left + 1;
    self->frame.seam = right->rank;
    if (!call_operator(self, value_of(self, self->count - 2), 2)) {
        blame(self->frame.machine, right->last);
        self->count -= 2;
        return false;
    }
    memcpy(value_of(self, self->count - 2), value_of(self, self->count), self->op->in->size);
    *left = (subtree){left->rank, left->size + right->size, right->last};
    self->count--;
    return true;
}

/* Adds the subtree whose value is in the next slot. */
static bool plant(forest *self, subtree tree)
{
    self->trees[self->count++] = tree;
    while (self->count > 1) {
        const subtree *left = &self->trees[self->count - 2];
        if (left[0].size != left[1].size || left->rank % (2 * left->size) != 0)
            break;
        if (!combine_last_two(self))
            return false;
    }
    return true;
}

/* The size of the largest subtree that starts at `rank` and has at most `most` leaves. */
static uint64_t largest_subtree(uint64_t rank, uint64_t most)
{
    uint64_t size = floor_power(most);
    return rank ? min_u64(size, rank & -rank) : size;
}

static size_t strip_fold(frame *current)
{
    forest *self = CONTAINER_OF(current, forest, frame);
    machine *owner = current->machine;
    const p3l_type *type = self->op->in;
    size_t begin = current->begin;
    uint64_t rank = self->first_rank + begin;
    size_t most = self->op->pairwise ? 1 : current->end - begin;
    items leaves = items_slice(&current->in, begin, largest_subtree(rank, most));
    frame_claim(current, begin, leaves.count); /* the rest can be lent meanwhile */
    region *temp = machine_temp(owner, self->memory);
    mark level = region_mark(temp);
    const void *values = NULL;
    size_t count = machine_view(owner, self->op, &leaves, type, &values, temp);
    if (count == 0) {
        blame(owner, origin_at(&self->leaves, begin));
    } else {
        machine_forgive(owner); /* a leaf of the wrong type will be met again */
        count = largest_subtree(rank, count);
        bool folded = call_operator(self, values, count);
        if (count > 1 && self->op->pairwise && !owner->dropped) {
            /* It has turned out to draw random numbers, so these leaves are folded again. */
            machine_forgive(owner);
            count = 0;
        } else if (!folded) {
            blame(owner, origin_at(&self->leaves, begin + min_u64(current->ctx.item, count - 1)));
            count = 0;
        }
    }
    if (!machine_rescue(owner, temp, level, type, value_of(self, self->count), count > 0,
                        self->memory) ||
        count == 0)
        return 0;
    return plant(self, (subtree){rank, count, origin_at(&self->leaves, begin + count - 1)}) ? count
                                                                                            : 0;
}

static bool plant_partials(frame *current, const parcel *partials)
{
    forest *self = CONTAINER_OF(current, forest, frame);
    machine *owner = current->machine;
    const p3l_type *type = self->op->in;
    uint64_t rank = partials->rank, end = rank + partials->span;
    for (size_t i = 0; i < partials->items.count && rank < end; i++) {
        items one = items_slice(&partials->items, i, 1);
        subtree tree = {rank, largest_subtree(rank, end - rank), origin_at(&partials->lineage, i)};
        void *slot = value_of(self, self->count);
        if (machine_convert(owner, self->op, &one, type, slot, self->memory) != 1) {
            blame(owner, tree.last);
            return false;
        }
        if (!machine_adopt(owner, type, slot, 1, self->memory) || !plant(self, tree))
            return false;
        rank += tree.size;
    }
    return true;
}

/* Enters the forest's frame, even if it fails. */
static bool forest_open(forest *self, machine *owner, part *reduction, const items *leaves,
                        uint64_t key, region *memory)
{
    self->op = reduction->parts[0];
    self->memory = memory;
    self->leaves = (lineage){key};
    self->first_rank = self->count = 0;
    frame_enter(&self->frame, owner, self->op, leaves, key);
    self->frame.work = WORK_FOLD;
    self->frame.seam = 0;
    if (!self->op->ready && !part_prepare(&self->frame, self->op))
        return false;
    self->values = machine_alloc(owner, memory, MAX_SUBTREES + 1, self->op->in->size);
    return self->values != NULL;
}

/* Leaves one value, or none if there is neither a leaf nor an init. */
static bool forest_finish(forest *self, const part *reduction)
{
    while (self->count > 1)
        if (!combine_last_two(self))
            return false;
    const p3l_value *init = &reduction->entry.constant;
    if (init->kind == P3L_T_NONE)
        return true;
    if (self->count++ == 0)
        self->trees[0] = (subtree){.last.position = NO_POSITION};
    self->trees[1] = self->trees[0];
    memcpy(value_of(self, 1), value_of(self, 0), self->op->in->size);
    return machine_convert(self->frame.machine, reduction, &(items){TYPE(VALUE), init, 1},
                           self->op->in, value_of(self, 0), self->memory) == 1 &&
           (self->count == 1 || combine_last_two(self));
}

static void forest_report(const forest *self, parcel *out)
{
    origin *lasts = machine_alloc(self->frame.machine, self->memory, self->count, sizeof *lasts);
    if (!lasts || self->count == 0)
        return;
    const subtree *last = &self->trees[self->count - 1];
    for (size_t i = 0; i < self->count; i++)
        lasts[i] = self->trees[i].last;
    *out = (parcel){{self->op->in, self->values, self->count},
                    {.listed = lasts},
                    self->trees[0].rank,
                    last->rank + last->size - self->trees[0].rank};
}

void fold_parcels(machine *owner, part *reduction, const parcel *in, size_t count, bool final,
                  parcel *out)
{
    forest *self = NEW(forest);
    bool raw = count == 1 && in->span == 0;
    items none = {TYPE(I64)};
    bool going = forest_open(self, owner, reduction, raw ? &in->items : &none,
                             count ? in->lineage.parent : 0, &owner->results);
    if (going && raw) {
        self->leaves = in->lineage;
        self->first_rank = in->rank;
        frame_offer(&self->frame, self->op->in, NULL, &owner->results);
        frame_run(&self->frame, strip_fold);
    }
    for (size_t i = 0; going && !raw && i < count; i++)
        going = plant_partials(&self->frame, &in[i]);
    if (going && final && !forest_finish(self, reduction))
        self->count = 0;
    forest_report(self, out);
    frame_leave(&self->frame);
    free(self);
}

size_t eval_reducevector(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items leaves;
    forest trees;
    if (machine_elements(owner, what, "the item of reducevector", in, &leaves, temp)) {
        if (forest_open(&trees, owner, what, &leaves, frame_key(self), temp)) {
            frame_offer(&trees.frame, what->out, NULL, temp);
            frame_join(&trees.frame, frame_run(&trees.frame, strip_fold), plant_partials);
        }
        if (!owner->error && forest_finish(&trees, what)) {
            if (trees.count > 0)
                memcpy(out, trees.values, what->out->size);
            else
                machine_fail(owner, what,
                             error_new("kernel", "an empty vector cannot be reduced without init"));
        }
        frame_leave(&trees.frame);
    }
    return machine_rescue(owner, temp, level, what->out, out, !owner->error, keep) && !owner->error;
}
