/* A frame over a grid's cell numbers. Inner cells are read in place, a run of a row at a time. */
#include "interpreter/patterns.h"

#include <inttypes.h>

/* With leading axes of size 1 and no reach, so that every grid has three. */
typedef struct grid {
    p3l_cell cell;
    size_t reach[3];
    p3l_border border;
    const char *data;
    size_t size; /* of an element */
} grid;

static grid grid_of(const struct image_numbers *stencil, const items *cells)
{
    int axes = 1 + (stencil->grid[1] != 0) + (stencil->grid[2] != 0);
    grid self = {{.shape = {1, 1, 1},
                  .axes = axes,
                  .radius = (int)stencil->radius,
                  .kind = cells->type->kind},
                 .border = (p3l_border)stencil->border,
                 .data = cells->data,
                 .size = cells->type->size};
    for (int i = 0; i < axes; i++) {
        self.cell.shape[3 - axes + i] = max_u64(stencil->grid[i], 1);
        self.reach[3 - axes + i] = stencil->radius;
    }
    self.cell.stride[1] = (ptrdiff_t)self.cell.shape[2];
    self.cell.stride[0] = (ptrdiff_t)(self.cell.shape[1] * self.cell.shape[2]);
    return self;
}

static bool is_inner(const grid *self, int axis)
{
    size_t at = self->cell.at[axis];
    return at >= self->reach[axis] && at + self->reach[axis] < self->cell.shape[axis];
}

/* Where a neighbour really is along one axis, or -1 if it reads as zero. */
static ptrdiff_t resolve(const grid *self, int axis, size_t step)
{
    ptrdiff_t at = (ptrdiff_t)(self->cell.at[axis] + step - self->reach[axis]);
    ptrdiff_t size = (ptrdiff_t)self->cell.shape[axis];
    if (at >= 0 && at < size)
        return at;
    if (self->border == P3L_BORDER_WRAP)
        return (at % size + size) % size;
    if (self->border == P3L_BORDER_CLAMP)
        return at < 0 ? 0 : size - 1;
    return -1;
}

/* A cell whose neighbourhood is a copy in `patch`. */
static p3l_cell gather_patch(const grid *self, char *patch)
{
    size_t width[3] = {2 * self->reach[0] + 1, 2 * self->reach[1] + 1, 2 * self->reach[2] + 1};
    p3l_cell cell = self->cell;
    cell.stride[0] = (ptrdiff_t)(width[1] * width[2]);
    cell.stride[1] = (ptrdiff_t)width[2];
    cell.centre = patch + width[0] * width[1] * width[2] / 2 * self->size;
    for (size_t i = 0; i < width[0]; i++)
        for (size_t j = 0; j < width[1]; j++) {
            ptrdiff_t x = resolve(self, 0, i), y = resolve(self, 1, j);
            for (size_t k = 0; k < width[2]; k++, patch += self->size) {
                ptrdiff_t z = resolve(self, 2, k);
                ptrdiff_t index = x * self->cell.stride[0] + y * self->cell.stride[1] + z;
                if (x < 0 || y < 0 || z < 0)
                    memset(patch, 0, self->size);
                else
                    memcpy(patch, self->data + (size_t)index * self->size, self->size);
            }
        }
    return cell;
}

static size_t call_on_patch(frame *self, const grid *cells, void *out, region *temp)
{
    size_t count = 1;
    for (int axis = 0; axis < 3; axis++)
        count *= 2 * cells->reach[axis] + 1;
    char *patch = machine_alloc(self->machine, temp, count, cells->size);
    if (!patch)
        return 0;
    p3l_cell cell = gather_patch(cells, patch);
    return call_loop(self, self->body, &cell, out, 1, temp);
}

/* Does up to `most` cells of one row, from cell number `index`. */
static size_t run_cells(frame *self, grid *cells, size_t index, size_t most, void *out,
                        region *temp)
{
    p3l_cell *cell = &cells->cell;
    size_t row = index / cell->shape[2];
    cell->at[0] = row / cell->shape[1];
    cell->at[1] = row % cell->shape[1];
    cell->at[2] = index % cell->shape[2];
    cell->centre = cells->data + index * cells->size;
    bool inner_row = is_inner(cells, 0) && is_inner(cells, 1);
    most = min_u64(most, cell->shape[2] - cell->at[2]);
    if (inner_row && is_inner(cells, 2))
        return call_loop(self, self->body, cell, out,
                         min_u64(most, cell->shape[2] - cells->reach[2] - cell->at[2]), temp);
    if (cells->border != P3L_BORDER_KEEP)
        return call_on_patch(self, cells, out, temp);
    size_t kept = inner_row ? 1 : most;
    memcpy(out, cell->centre, kept * cells->size);
    return kept;
}

size_t strip_cells(frame *self)
{
    machine *owner = self->machine;
    if (!self->body->ready && !part_prepare(self, self->body))
        return 0;
    /* In preorder, the stencil comes just before its kernel. */
    grid cells = grid_of(&self->body[-1].entry.is, &self->context);
    region *temp = machine_temp(owner, self->keep);
    mark level = region_mark(temp);
    size_t next = self->begin;
    call_choose_loop(self, self->body);
    while (next < min_u64(self->end, self->limit) && !owner->error) {
        self->cursor = next;
        self->ctx.item = 0;
        next += run_cells(self, &cells, (size_t)self->in.first + next,
                          min_u64(self->end, self->limit) - next,
                          item_at(self->out_type, self->out, next), temp);
        region_release(temp, level);
    }
    self->body->calls_out |= self->ctx.calls_out;
    return next - self->begin;
}

static bool read_grid(machine *owner, part *what, const items *in, items *cells, region *temp)
{
    const uint64_t *shape = what->entry.is.grid;
    uint64_t count = shape[0] * max_u64(shape[1], 1) * max_u64(shape[2], 1);
    items given;
    if (!machine_elements(owner, what, "the grid", in, &given, temp))
        return false;
    if (given.count != count)
        return machine_fail(owner, what,
                            error_new("type",
                                      "the grid has %" PRIu64 " cells, but its shape has %" PRIu64,
                                      given.count, count));
    const kernel_info *kernel = what->parts[0]->kernel.info;
    *cells = (items){kernel                             ? kernel->in
                     : kind_is_number(given.type->kind) ? given.type
                                                        : TYPE(F64),
                     NULL, count};
    return machine_view(owner, what, &given, cells->type, &cells->data, temp) == count;
}

size_t eval_stencil(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items cells = *in;
    void *results = NULL;
    if (read_grid(owner, what, in, &cells, temp) &&
        (results = machine_alloc(owner, keep, cells.count, cells.type->size))) {
        frame inner;
        frame_enter(&inner, owner, what->parts[0], &(items){TYPE(I64), NULL, cells.count, 0, 1},
                    frame_key(self));
        inner.work = WORK_CELLS;
        inner.context = cells;
        frame_offer(&inner, cells.type, results, keep);
        frame_join(&inner, frame_run(&inner, strip_cells), collect_in_place);
        frame_leave(&inner);
        *(p3l_value *)out = (p3l_value){
            .as.data = results, .kind = P3L_ARRAY_OF(cells.type->kind), .len = cells.count};
    }
    region_release(temp, level);
    return !owner->error;
}
