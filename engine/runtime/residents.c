#include "runtime/residents.h"

#include "runtime/run.h"

#include <inttypes.h>

#define CACHED_BYTES (256 * MIB)
enum { CACHED_COUNT = 256 };

typedef struct cached {
    unsigned char hash[HASH_SIZE];
    block *block;
    batch content;
    bool is_plugin;
    UT_hash_handle hh, by_id;
} cached;

/* Tables can name a shared array where the driver does not see it, so runs keep it too. */
typedef struct share {
    uint64_t id;
    block *block;
    uint64_t size;
    size_t refs;
    uint64_t last_run; /* that had started when the last reference went */
    UT_hash_handle hh;
} share;

static void evict(residents *self, cached *entry)
{
    HASH_DEL(self->cache, entry);
    HASH_DELETE(by_id, self->cache_by_id, entry);
    self->dropped(self, entry->block->resident);
    self->cached_bytes -= entry->content.bytes;
    batch_release(&entry->content);
    free(entry);
}

static const batch *recall(residents *self, const unsigned char *hash)
{
    cached *found;
    HASH_FIND(hh, self->cache, hash, HASH_SIZE, found);
    if (!found)
        return NULL;
    HASH_DEL(self->cache, found);
    HASH_ADD(hh, self->cache, hash, HASH_SIZE, found);
    return &found->content;
}

/* One that a run is using stays, since another host may yet ask for it. */
static void make_room(residents *self)
{
    cached *oldest, *next;
    HASH_ITER (hh, self->cache, oldest, next) {
        if (HASH_COUNT(self->cache) < CACHED_COUNT && self->cached_bytes <= CACHED_BYTES)
            break;
        if (oldest->block->refs == 1)
            evict(self, oldest);
    }
}

static const batch *remember(residents *self, const unsigned char *hash, block *home, size_t len,
                             bool is_plugin)
{
    make_room(self);
    home->resident = ++self->last_id;
    cached *added = NEW(cached);
    *added = (cached){.block = home, .content = batch_of_block(home), .is_plugin = is_plugin};
    memcpy(added->hash, hash, HASH_SIZE);
    added->content.count = added->content.bytes = len;
    self->cached_bytes += len;
    HASH_ADD(hh, self->cache, hash, HASH_SIZE, added);
    HASH_ADD_KEYPTR(by_id, self->cache_by_id, &home->resident, sizeof home->resident, added);
    return &added->content;
}

static block *allocate(arena *memory, uint64_t size, p3l_error **error)
{
    block *home = arena_alloc(memory, size);
    if (!home)
        fail(error, "limit", "out of shared memory for %" PRIu64 " bytes", size);
    return home;
}

/* Points `span` at the resident copy of its bytes. */
static bool make_resident(residents *self, arena *memory, const unsigned char *hash, vector *span,
                          bool is_plugin, holding *visible, p3l_error **error)
{
    const batch *known = recall(self, hash);
    if (!known) {
        block *home = allocate(memory, span->len, error);
        if (!home)
            return false;
        memcpy(memory->writable + home->offset, span->data, span->len);
        known = remember(self, hash, home, span->len, is_plugin);
    }
    span->data = memory->readable + known->data;
    holding_add_all(visible, known->holding);
    return true;
}

bool residents_image(residents *self, arena *memory, const image *wanted, batch *out,
                     p3l_error **error)
{
    size_t count = 2 + wanted->plugin_count;
    vector *spans = NEW_ARRAY(vector, count);
    holding *visible = holding_new();
    spans[0] = (vector){wanted->hash, HASH_SIZE};
    spans[1] = (vector){wanted->bytes, wanted->len};
    bool placed = make_resident(self, memory, wanted->hash, &spans[1], false, visible, error);
    for (size_t i = 0; placed && i < wanted->plugin_count; i++) {
        const plugin *used = wanted->plugins[i];
        spans[2 + i] = (vector){used->bytes, used->len};
        placed = make_resident(self, memory, used->hash, &spans[2 + i], true, visible, error);
    }
    placed =
        placed &&
        batch_capture(memory, &(packing){memory, visible, {TYPE(BYTES), spans, count}}, out, error);
    holding_release(visible);
    free(spans);
    return placed;
}

static share *find_share(residents *self, uint64_t id)
{
    share *found;
    HASH_FIND(hh, self->shares, &id, sizeof id, found);
    return found;
}

batch residents_share(residents *self, uint64_t id)
{
    share *found = find_share(self, id);
    if (!found)
        return (batch){0};
    batch whole = batch_of_block(block_retain(found->block));
    whole.count = found->size;
    return whole;
}

static const cached *find_cached(const residents *self, uint64_t id)
{
    cached *found;
    HASH_FIND(by_id, self->cache_by_id, &id, sizeof id, found);
    return found;
}

static block *find_block(resident_store *store, uint64_t id)
{
    residents *self = CONTAINER_OF(store, residents, store);
    const cached *entry = find_cached(self, id);
    const share *array = entry ? NULL : find_share(self, id);
    return entry ? entry->block : array ? array->block : NULL;
}

void residents_open(residents *self, void (*dropped)(residents *self, uint64_t id))
{
    *self = (residents){{find_block}, dropped};
}

batch residents_content(residents *self, uint64_t id, const unsigned char **plugin_hash)
{
    const cached *entry = find_cached(self, id);
    if (entry && entry->is_plugin)
        *plugin_hash = entry->hash;
    return entry ? batch_share(&entry->content) : residents_share(self, id);
}

bool residents_has_share(residents *self, uint64_t id)
{
    return find_share(self, id) != NULL;
}

static void add_share(residents *self, uint64_t id, block *home, uint64_t size)
{
    share *added = NEW(share);
    *added = (share){id, home, size, 1};
    home->resident = id;
    HASH_ADD(hh, self->shares, id, sizeof id, added);
}

void residents_adopt_share(residents *self, arena *memory, uint64_t id, const void *data,
                           uint64_t size)
{
    block *home = arena_alloc(memory, size);
    if (!home)
        return;
    arena_fill(memory, home->offset, data, size);
    add_share(self, id, home, size);
}

void residents_see_share(residents *self, uint64_t offset, holding *visible)
{
    for (share *next = offset ? self->shares : NULL; next; next = next->hh.next)
        if (block_holds(next->block, offset, 1))
            holding_add(visible, next->block);
}

static void free_share(residents *self, share *freed)
{
    HASH_DEL(self->shares, freed);
    self->dropped(self, freed->id);
    block_release(freed->block);
    free(freed);
}

void residents_sweep(residents *self, uint64_t oldest)
{
    share *candidate, *next;
    HASH_ITER (hh, self->shares, candidate, next)
        if (candidate->refs == 0 && candidate->last_run < oldest)
            free_share(self, candidate);
}

void residents_free(residents *self)
{
    while (self->cache)
        evict(self, self->cache);
    while (self->shares)
        free_share(self, self->shares);
}

bool p3l_share(p3l_engine *engine, const p3l_items *numbers, p3l_shared *shared, p3l_error **error)
{
    uint64_t size;
    if (!kind_is_number(numbers->type->kind))
        return fail(error, "type", "only numbers can be shared, not %s", numbers->type->name);
    if (__builtin_mul_overflow(numbers->count, numbers->type->size, &size))
        size = UINT64_MAX;
    pthread_mutex_lock(&engine->lock);
    block *home = engine_open_arena(engine, error) ? allocate(engine->arena, size, error) : NULL;
    pthread_mutex_unlock(&engine->lock);
    if (!home)
        return false;
    arena_fill(engine->arena, home->offset, numbers->data, size);

    pthread_mutex_lock(&engine->lock);
    add_share(&engine->residents, RESIDENT_SHARE | ++engine->residents.last_id, home, size);
    *shared = (p3l_shared){home->resident, 0, numbers->count, P3L_ARRAY_OF(numbers->type->kind)};
    pthread_mutex_unlock(&engine->lock);
    return true;
}

const void *p3l_shared_retain(p3l_engine *engine, const p3l_shared *shared)
{
    pthread_mutex_lock(&engine->lock);
    share *found = find_share(&engine->residents, shared->id);
    const void *data = found ? share_locate(engine->arena, found->block, shared) : NULL;
    if (data)
        found->refs++;
    pthread_mutex_unlock(&engine->lock);
    return data;
}

void p3l_shared_release(p3l_engine *engine, const p3l_shared *shared)
{
    pthread_mutex_lock(&engine->lock);
    share *found = find_share(&engine->residents, shared->id);
    if (found && found->refs > 0 && --found->refs == 0) {
        found->last_run = engine->last_run;
        if (!engine->runs)
            free_share(&engine->residents, found);
        if (engine->hub)
            poller_wake_by(&engine->poller, now_ns() + SECOND); /* to give its pages back */
    }
    pthread_mutex_unlock(&engine->lock);
}
