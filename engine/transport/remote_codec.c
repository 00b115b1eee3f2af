#include "transport/remote_codec.h"

#include "transport/narrow.h"
#include "values/relocate.h"
#include "values/table.h"

#define SMALLEST_KEPT_CONTEXT (16 * KIB)

/* Narrowing holds the lock. */
enum { FEWEST_NARROWED = 64, MOST_NARROWED = 1 << 20 };

/* How a batch crosses. The last two are followed by the number of a slot. */
enum { CROSS_NOT, CROSS_PLAIN, CROSS_AND_KEEP, CROSS_KEPT };

/* Walks a batch's origins, then its items, leaving what the mover makes of both offsets. */
static bool walk_batch(batch *items, mover *how)
{
    static const p3l_type origin_type = {P3L_T_RECORD, true, sizeof(origin)};
    uint64_t *offsets[] = {&items->origins, &items->data};
    const p3l_type *elements[] = {&origin_type, items->type};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        vector all = {(const void *)(uintptr_t)*offsets[i], items->count}; // NOLINT(*-int-to-ptr)
        p3l_type as_vector = {.kind = P3L_T_LIST, .size = sizeof all, .element = elements[i]};
        if (all.data && !relocate(&as_vector, &all, 1, how))
            return false;
        *offsets[i] = all.len ? (uintptr_t)all.data : 0;
    }
    return true;
}

/* Sending */

typedef struct loading {
    batch_codec codec;
    mover mover;
    const message *letter;
    arena *arena;
    resident_store *store;
    context_cache *contexts;
    shipment *shipment;
    holding *residents;
    const holding *visible; /* of the batch in hand */
    const block *recent;
    bool recent_is_resident;
} loading;

/* A channel's items may outlive the runs that keep a resident. */
static bool is_resident(const loading *self, const block *home)
{
    return home->resident && self->letter->kind != M_PEER &&
           self->store->find(self->store, home->resident) == home;
}

static void add_extent(shipment *self, uint64_t offset, uint64_t size)
{
    extent *last = self->extent_count ? &self->body[self->extent_count - 1] : NULL;
    if (last && last->offset + last->size == offset)
        last->size += size;
    else
        *APPEND(self->body, self->extent_count) = (extent){offset, size};
    self->body_size += size;
}

static void *load_span(mover *base, const void **data, size_t size, bool flat)
{
    loading *self = CONTAINER_OF(base, loading, mover);
    uint64_t offset = (uintptr_t)*data;
    if (!(self->recent && block_holds(self->recent, offset, size))) {
        block *home = holding_find(self->visible, offset, size);
        if (!(self->recent = home))
            return NULL;
        self->recent_is_resident = is_resident(self, home);
        holding_add(self->recent_is_resident ? self->residents : self->shipment->blocks, home);
    }
    if (!self->recent_is_resident)
        add_extent(self->shipment, offset, round_up(size, 8));
    return flat || !self->recent_is_resident ? (void *)(self->arena->readable + offset) : NULL;
}

static bool is_same(const batch *kept, const batch *items)
{
    return kept->holding == items->holding && kept->data == items->data &&
           kept->count == items->count && kept->type == items->type;
}

/* Returns whether the other end has it already. */
static bool write_context(context_cache *cache, writer *out, const batch *items)
{
    unsigned slot = 0;
    while (slot < CONTEXT_SLOTS && !is_same(&cache->slots[slot], items))
        slot++;
    bool kept = slot < CONTEXT_SLOTS;
    if (!kept) {
        for (unsigned tried = 0; tried == 0 || (tried < CONTEXT_SLOTS && cache->slots[slot].type);
             tried++)
            slot = cache->turn++ % CONTEXT_SLOTS;
        batch_release(&cache->slots[slot]);
        cache->slots[slot] = batch_share(items);
    }
    put_number(out, kept ? CROSS_KEPT : CROSS_AND_KEEP);
    put_number(out, slot);
    return kept;
}

/* A target and a grant are places in one host's memory. */
static bool stays_home(const message *letter, const batch *items)
{
    bool stays = items == &letter->target;
    for (size_t i = 0; i < letter->hop_count; i++)
        stays |= items == &letter->hops[i].grant;
    return stays;
}

/* Writes the width, or 0 if the items are to cross as they are. Returns whether they have gone. */
static bool write_narrowed(loading *self, writer *out, const batch *items)
{
    const uint64_t *wide = (const uint64_t *)(self->arena->readable + items->data);
    const block *home =
        items->type == TYPE(I64) && items->count >= FEWEST_NARROWED && items->count <= MOST_NARROWED
            ? holding_find(items->holding, items->data, items->count * sizeof *wide)
            : NULL;
    size_t width = home && !home->resident ? narrow_width(wide, items->count) : sizeof *wide;
    block *copy = width < sizeof *wide ? arena_alloc(self->arena, items->count * width) : NULL;
    put_number(out, copy ? width : 0);
    if (!copy)
        return false;
    put_number(out, wide[0]);
    narrow_pack(self->arena->writable + copy->offset, wide, items->count, width);
    add_extent(self->shipment, copy->offset, round_up(items->count * width, 8));
    holding_add(self->shipment->blocks, copy);
    block_release(copy);
    return true;
}

static void write_remote(batch_codec *codec, writer *out, const batch *items)
{
    loading *self = CONTAINER_OF(codec, loading, codec);
    const message *letter = self->letter;
    if (stays_home(letter, items)) {
        put_number(out, CROSS_NOT);
        return;
    }
    if (items != &letter->context || letter->kind != M_JOB || letter->work == WORK_SCAN ||
        items->bytes < SMALLEST_KEPT_CONTEXT)
        put_number(out, CROSS_PLAIN);
    else if (write_context(self->contexts, out, items))
        return;
    batch_write_header(out, items);
    batch walked = *items;
    if (write_narrowed(self, out, items))
        walked.data = 0;
    put_number(out, walked.data);
    put_number(out, walked.origins);
    self->visible = items->holding;
    self->recent = NULL;
    put_number(out, walk_batch(&walked, &self->mover));
}

shipment shipment_of(const message *letter, arena *memory, resident_store *residents,
                     context_cache *contexts)
{
    shipment made = {.blocks = holding_new()};
    loading walk = {{write_remote}, {load_span}, letter, memory,
                    residents,      contexts,    &made,  holding_new()};
    writer encoded = {0};
    message_encode(letter, &walk.codec, &encoded);
    put_number(&made.head, walk.residents->count);
    for (size_t i = 0; i < walk.residents->count; i++)
        put_numbers(&made.head, walk.residents->blocks[i], offsetof(block, refs));
    put_bytes(&made.head, encoded.data, encoded.len);
    free(encoded.data);
    holding_release(walk.residents);
    return made;
}

void shipment_free(shipment *self)
{
    free(self->head.data);
    free(self->body);
    holding_release(self->blocks);
}

/* Receiving */

typedef struct named_block {
    block there;
    block *here; /* NULL if it is gone */
} named_block;

typedef struct unloading {
    batch_codec codec;
    mover mover;
    arena *arena;
    context_cache *contexts;
    batch rest; /* of the body */
    named_block *residents;
    size_t resident_count;
    holding *holding; /* of the batch in hand */
    bool stale;
} unloading;

static block read_name(reader *head)
{
    block named = {0};
    get_numbers(head, &named, offsetof(block, refs));
    return named;
}

bool arrival_is_ready(reader head, resident_store *residents)
{
    bool ready = true;
    for (size_t left = residents->request ? get_count(&head) : 0; left > 0; left--) {
        uint64_t id = read_name(&head).resident;
        if (!head.failed && !residents->find(residents, id) && residents->request(residents, id))
            ready = false;
    }
    return ready;
}

/* Each of these returns the span's offset on this host, or 0. */

static uint64_t place_in_resident(unloading *self, const named_block *named, uint64_t there,
                                  size_t size)
{
    uint64_t offset = named->here ? named->here->offset + (there - named->there.offset) : 0;
    if (!offset || !block_holds(named->here, offset, size))
        return 0;
    holding_add(self->holding, named->here);
    return offset;
}

static uint64_t take_from_body(unloading *self, size_t size)
{
    if (size > self->rest.count || round_up(size, 8) > self->rest.count)
        return 0;
    uint64_t offset = self->rest.data;
    self->rest.data += round_up(size, 8);
    self->rest.count -= round_up(size, 8);
    return offset;
}

static uint64_t place_in_body(unloading *self, size_t size)
{
    holding_add_all(self->holding, self->rest.holding);
    return take_from_body(self, size);
}

static uint64_t read_narrowed(unloading *self, reader *in, const batch *items)
{
    uint64_t width = get_number(in), first = width ? get_number(in) : 0;
    bool is_sound = items->type == TYPE(I64) && items->count <= MOST_NARROWED &&
                    (width == 1 || width == 2 || width == 4);
    uint64_t narrowed = is_sound ? take_from_body(self, items->count * width) : 0;
    block *home = narrowed ? arena_alloc(self->arena, items->count * sizeof first) : NULL;
    in->failed |= width && !home && !self->stale;
    if (!home)
        return 0;
    uint64_t offset = home->offset;
    narrow_unpack((uint64_t *)(self->arena->writable + offset), self->arena->writable + narrowed,
                  items->count, width, first);
    holding_add(self->holding, home);
    block_release(home);
    return offset;
}

/* Spans of the body cannot overlap, so no pointer is changed after it has been checked. */
static void *unload_span(mover *base, const void **data, size_t size, bool flat)
{
    unloading *self = CONTAINER_OF(base, unloading, mover);
    uint64_t there = (uintptr_t)*data;
    const named_block *named = NULL;
    for (size_t i = 0; flat && !named && i < self->resident_count; i++)
        if (block_holds(&self->residents[i].there, there, size))
            named = &self->residents[i];
    uint64_t offset =
        named ? place_in_resident(self, named, there, size) : place_in_body(self, size);
    *data = (const void *)(uintptr_t)offset; // NOLINT(performance-no-int-to-ptr)
    return offset ? self->arena->writable + offset : NULL;
}

/* For items whose offsets have been checked. */
static bool tables_are_valid(const char *base, const p3l_type *type, uint64_t offset, size_t count)
{
    bool valid = true;
    if (type->kind == P3L_T_VALUE) {
        const p3l_value *values = (const p3l_value *)(base + offset);
        for (size_t i = 0; valid && i < count; i++)
            valid = values[i].kind != P3L_T_TABLE ||
                    table_is_valid(base + (uintptr_t)values[i].as.data, values[i].len);
    } else if (type->kind == P3L_T_LIST) {
        const vector *lists = (const vector *)(base + offset);
        for (size_t i = 0; valid && i < count; i++)
            valid = lists[i].len == 0 ||
                    tables_are_valid(base, type->element, (uintptr_t)lists[i].data, lists[i].len);
    }
    return valid;
}

static void read_items(unloading *self, reader *in, batch *items)
{
    batch_read_header(in, items);
    items->holding = self->holding = holding_new();
    uint64_t widened = read_narrowed(self, in, items);
    items->data = get_number(in);
    items->origins = get_number(in);
    in->failed |= !get_number(in);
    if (!in->failed && !self->stale)
        in->failed =
            (!items->data && items->count && items->type != TYPE(I64)) ||
            !walk_batch(items, &self->mover) ||
            !tables_are_valid(self->arena->writable, items->type, items->data, items->count);
    items->data = widened ? widened : items->data;
}

static void read_remote(batch_codec *codec, reader *in, batch *items)
{
    unloading *self = CONTAINER_OF(codec, unloading, codec);
    uint64_t crossing = get_number(in);
    batch *slot =
        crossing >= CROSS_AND_KEEP ? &self->contexts->slots[get_number(in) % CONTEXT_SLOTS] : NULL;
    in->failed |= crossing > CROSS_KEPT;
    if (crossing == CROSS_KEPT) {
        *items = batch_share(slot);
        self->stale |= !slot->type;
    } else if (crossing != CROSS_NOT) {
        read_items(self, in, items);
    }
    if (crossing == CROSS_AND_KEEP) {
        batch_release(slot);
        if (!in->failed && !self->stale)
            *slot = batch_share(items);
    }
}

arrival arrival_decode(message *letter, reader head, const batch *body, arena *memory,
                       resident_store *residents, context_cache *contexts)
{
    unloading walk = {{NULL, read_remote}, {unload_span}, memory, contexts, *body};
    for (size_t left = get_count(&head); left > 0 && !head.failed; left--) {
        named_block *named = APPEND(walk.residents, walk.resident_count);
        named->there = read_name(&head);
        named->here = residents->find(residents, named->there.resident);
        walk.stale |= !named->here;
    }
    size_t len;
    const char *encoded = get_bytes(&head, &len);
    bool decoded = encoded && message_decode(letter, &walk.codec, encoded, len);
    free(walk.residents);
    if (!decoded)
        return ARRIVAL_DAMAGED;
    if (!walk.stale && walk.rest.count == 0)
        return ARRIVAL_WHOLE;
    message_free(letter);
    return walk.stale ? ARRIVAL_STALE : ARRIVAL_DAMAGED;
}
