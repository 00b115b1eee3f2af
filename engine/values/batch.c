#include "values/batch.h"

#include "values/relocate.h"

#include <inttypes.h>

holding *holding_new(void)
{
    holding *self = NEW(holding);
    self->refs = 1;
    return self;
}

void holding_add(holding *self, block *added)
{
    for (size_t i = self->count; i-- > 0;)
        if (self->blocks[i]->offset == added->offset)
            return;
    *APPEND(self->blocks, self->count) = block_retain(added);
}

void holding_add_all(holding *self, const holding *other)
{
    for (size_t i = 0; other && i < other->count; i++)
        holding_add(self, other->blocks[i]);
}

block *holding_find(const holding *self, uint64_t offset, uint64_t size)
{
    for (size_t i = self && offset ? self->count : 0; i-- > 0;)
        if (block_holds(self->blocks[i], offset, size))
            return self->blocks[i];
    return NULL;
}

bool holding_identify(const holding *self, uint64_t offset, uint64_t *id, uint64_t *within)
{
    const block *found = holding_find(self, offset, 1);
    if (!found || !(found->resident & RESIDENT_SHARE))
        return false;
    *id = found->resident;
    *within = offset - found->offset;
    return true;
}

const void *share_locate(const arena *mapped, const block *share, const p3l_shared *slice)
{
    if (!share || !kind_is_array(slice->kind))
        return NULL;
    uint64_t size = p3l_type_of(slice->kind)->element->size, capacity = share->size / size;
    if (slice->first > capacity || slice->len > capacity - slice->first)
        return NULL;
    return mapped->readable + share->offset + slice->first * size;
}

void holding_release(holding *self)
{
    if (!self || --self->refs > 0)
        return;
    for (size_t i = 0; i < self->count; i++)
        block_release(self->blocks[i]);
    free(self->blocks);
    free(self);
}

batch batch_share(const batch *self)
{
    if (self->holding)
        self->holding->refs++;
    return *self;
}

batch batch_view(const batch *self, uint64_t start, uint64_t count)
{
    batch slice = *self;
    slice.count = count;
    slice.first = range_at(self->first, self->step, start);
    slice.position += start;
    slice.rank += start;
    if (self->data)
        slice.data += start * self->type->size;
    if (self->origins)
        slice.origins += start * sizeof(origin);
    if (count != self->count)
        slice.bytes = (uint64_t)((double)self->bytes / (double)self->count * (double)count);
    return slice;
}

batch batch_slice(const batch *self, uint64_t start, uint64_t count)
{
    batch view = batch_view(self, start, count);
    return batch_share(&view);
}

batch batch_take(batch *self, uint64_t count)
{
    batch head = batch_slice(self, 0, count);
    batch tail = batch_slice(self, count, self->count - count);
    batch_release(self);
    *self = tail;
    return head;
}

bool batch_extend(batch *self, const batch *next)
{
    if (self->type != next->type || !self->type->flat || self->span || self->origins ||
        self->data + self->count * self->type->size != next->data ||
        !holding_find(self->holding, self->data, (self->count + next->count) * self->type->size))
        return false;
    self->count += next->count;
    self->bytes += next->bytes;
    return true;
}

void batch_release(batch *self)
{
    holding_release(self->holding);
    *self = (batch){0};
}

batch batch_of_block(block *whole)
{
    batch self = {TYPE(U8), whole->size, whole->offset, .holding = holding_new()};
    holding_add(self.holding, whole);
    block_release(whole);
    return self;
}

/* Packing walks twice: to measure, with no holding, and then to copy. */
typedef struct packer {
    mover mover;
    const packing *what;
    holding *holding;
    block *recent;
    uint64_t next; /* the offset of the next copy */
    uint64_t bytes, largest;
} packer;

static void *pack_span(mover *base, const void **data, size_t size, bool flat)
{
    packer *self = CONTAINER_OF(base, packer, mover);
    const arena *mapped = self->what->arena;
    void *source = (void *)*data;
    uint64_t offset = flat ? arena_offset(mapped, source) : 0;
    if (offset && !(self->recent && block_holds(self->recent, offset, size))) {
        self->recent = holding_find(self->what->visible, offset, size);
        if (self->recent && self->holding)
            holding_add(self->holding, self->recent);
    }
    if (flat)
        self->largest = max_u64(self->largest, size);
    if (offset && self->recent) {
        self->bytes += self->recent->resident ? 0 : size;
    } else {
        offset = self->next;
        self->next += round_up(size, 8);
        self->bytes += size;
        if (self->holding) {
            arena_fill(mapped, offset, source, size);
            source = mapped->writable + offset;
        }
    }
    if (self->holding)
        *data = (const void *)(uintptr_t)offset; // NOLINT(performance-no-int-to-ptr)
    return source;
}

/* Leaves the offsets of the items and of their origins in `out`. */
static bool pack_all(packer *self, batch *out)
{
    const items *all = &self->what->items;
    const void *data = all->count ? all->data : NULL;
    const void *origins = all->count ? self->what->lineage.listed : NULL;
    void *copy =
        data ? pack_span(&self->mover, &data, all->count * all->type->size, all->type->flat) : NULL;
    if (origins)
        pack_span(&self->mover, &origins, all->count * sizeof(origin), true);
    out->data = (uintptr_t)data;
    out->origins = (uintptr_t)origins;
    self->largest = 0; /* the limit is on items, not on batches */
    return !copy || relocate(all->type, copy, all->count, &self->mover);
}

bool batch_measure(const packing *what, uint64_t *size, p3l_error **error)
{
    packer walk = {{pack_span}, what};
    if (!pack_all(&walk, &(batch){0}))
        return fail(error, "type", "an item of type %s is malformed, or has a length and no data",
                    what->items.type->name);
    *size = walk.next;
    return walk.largest <= P3L_MAX_ITEM_BYTES ||
           fail(error, "limit", "an item of %" PRIu64 " bytes is past the limit of 4 GiB",
                walk.largest);
}

batch batch_pack(const packing *what, block *home, uint64_t space)
{
    const items *all = &what->items;
    batch out = {all->type, all->count, 0, all->first, all->step, what->lineage.first};
    packer walk = {{pack_span}, what, holding_new(), .next = space};
    pack_all(&walk, &out);
    if (walk.next != space)
        holding_add(walk.holding, home);
    out.holding = walk.holding;
    out.bytes = walk.bytes;
    return out;
}

bool batch_capture(arena *owner, const packing *what, batch *out, p3l_error **error)
{
    uint64_t size = 0;
    if (!batch_measure(what, &size, error))
        return false;
    block *home = size ? arena_alloc(owner, size) : NULL;
    if (size && !home)
        return fail(error, "limit", "out of shared memory for %" PRIu64 " bytes", size);
    *out = batch_pack(what, home, home ? home->offset : 0);
    if (home)
        block_release(home);
    return true;
}

typedef struct opener {
    mover mover;
    const arena *arena;
    const holding *holding;
    const block *recent;
    region *memory;
} opener;

static void *open_span(mover *base, const void **data, size_t size, bool flat)
{
    opener *self = CONTAINER_OF(base, opener, mover);
    uint64_t offset = (uintptr_t)*data;
    if (!(self->recent && block_holds(self->recent, offset, size)) &&
        !(self->recent = holding_find(self->holding, offset, size)))
        return NULL;
    void *span = (void *)(self->arena->readable + offset);
    if (!flat) {
        void *copy = region_alloc(self->memory, size);
        span = copy ? memcpy(copy, span, size) : NULL;
    }
    *data = span;
    return span;
}

bool batch_open(const arena *mapped, const batch *self, region *memory, items *out,
                p3l_error **error)
{
    *out = (items){self->type, NULL, self->count, self->first, self->step};
    if (!self->data)
        return true;
    opener walk = {{open_span}, mapped, self->holding, NULL, memory};
    vector all = {(const void *)(uintptr_t)self->data, self->count}; // NOLINT(*-no-int-to-ptr)
    p3l_type as_vector = {.kind = P3L_T_LIST, .size = sizeof all, .element = self->type};
    if (!relocate(&as_vector, &all, 1, &walk.mover))
        return fail(error, "limit", "a batch is damaged, or too large for the memory left");
    out->data = self->count ? all.data : NULL;
    return true;
}

lineage batch_lineage(const arena *mapped, const batch *self, uint64_t parent)
{
    const void *listed = self->origins ? mapped->readable + self->origins : NULL;
    return (lineage){parent, self->position, listed};
}
