/* Residents are asked of the driver when a message first names them, whoever sent that. */
#include "runtime/agent.h"

#include "base/files.h"
#include "base/staged_file.h"
#include "image/compile_cache.h"

#include <sodium.h>
#include <sys/stat.h>

typedef struct held_resident {
    uint64_t id;
    block *block; /* NULL while it is on its way, or if it is gone */
    batch content;
    char *cache_path; /* of a plugin that is on its way */
    bool is_gone;
    UT_hash_handle hh;
} held_resident;

static held_resident *find_held(const agent *self, uint64_t id)
{
    held_resident *found;
    HASH_FIND(hh, self->residents, &id, sizeof id, found);
    return found;
}

static block *find(resident_store *store, uint64_t id)
{
    const held_resident *found = find_held(CONTAINER_OF(store, agent, store), id);
    return found ? found->block : NULL;
}

const batch *agent_resident(agent *self, uint64_t id)
{
    const held_resident *found = find_held(self, id);
    return found && found->block ? &found->content : NULL;
}

static void ask_for(agent *self, uint64_t id, bool has_looked)
{
    writer note = note_of(NOTE_WANT, id);
    put_number(&note, has_looked);
    link_note(self->driver, &note, NULL);
}

static bool request(resident_store *store, uint64_t id)
{
    agent *self = CONTAINER_OF(store, agent, store);
    held_resident *wanted = find_held(self, id);
    if (!wanted && self->driver) {
        wanted = NEW(held_resident);
        wanted->id = id;
        HASH_ADD(hh, self->residents, id, sizeof id, wanted);
        ask_for(self, id, false);
    }
    return wanted && !wanted->is_gone;
}

/* Takes `content`. */
static void settle(agent *self, held_resident *wanted, batch content)
{
    wanted->content = content;
    wanted->block = content.holding->blocks[0];
    wanted->block->resident = wanted->id;
    links_resume(&self->links);
}

static bool settle_copy(agent *self, held_resident *wanted, const char *bytes, size_t len)
{
    block *home = arena_alloc(self->arena, len);
    if (!home)
        return false;
    arena_fill(self->arena, home->offset, bytes, len);
    batch content = batch_of_block(home);
    content.count = len;
    settle(self, wanted, content);
    return true;
}

/* A cache that is damaged or cannot be written costs only time. */
static void on_offer(agent *self, held_resident *wanted, reader *note)
{
    size_t len;
    const unsigned char *hash = (const unsigned char *)get_bytes(note, &len);
    if ((note->failed |= len != HASH_SIZE))
        return;
    char hex[2 * HASH_SIZE + 1];
    char *name = must_format("plugins/%s.so", sodium_bin2hex(hex, sizeof hex, hash, HASH_SIZE));
    free(wanted->cache_path);
    wanted->cache_path = cache_path(name);
    char *bytes = wanted->cache_path ? file_read(wanted->cache_path, GIB, &len) : NULL;
    unsigned char actual[HASH_SIZE];
    if (bytes)
        hash_bytes(bytes, len, actual);
    if (!bytes || memcmp(actual, hash, HASH_SIZE) != 0 || !settle_copy(self, wanted, bytes, len))
        ask_for(self, wanted->id, true);
    free(bytes);
    free(name);
}

static bool on_content(agent *self, held_resident *wanted, const batch *content)
{
    if (!content->type)
        return settle_copy(self, wanted, "", 0);
    settle(self, wanted, batch_share(content));
    if (wanted->cache_path) {
        cache_make_folders(wanted->cache_path);
        file_replace(wanted->cache_path, S_IRUSR | S_IWUSR, self->arena->readable + content->data,
                     content->count);
    }
    return true;
}

static void on_gone(agent *self, held_resident *wanted)
{
    wanted->is_gone = true;
    links_resume(&self->links);
}

static void forget(agent *self, held_resident *held)
{
    HASH_DEL(self->residents, held);
    batch_release(&held->content);
    free(held->cache_path);
    free(held);
}

void agent_residents_note(agent *self, note_kind kind, reader *note, const batch *enclosure)
{
    held_resident *held = find_held(self, get_number(note));
    /* One that is on its way will be said to be gone. */
    if (held && held->block && kind == NOTE_FORGET)
        forget(self, held);
    else if (!held || held->block || kind == NOTE_FORGET)
        return;
    else if (kind == NOTE_RESIDENT)
        note->failed |= !on_content(self, held, enclosure);
    else if (kind == NOTE_GONE)
        on_gone(self, held);
    else
        on_offer(self, held, note);
}

void agent_residents_open(agent *self)
{
    self->store = (resident_store){find, request};
}

void agent_residents_close(agent *self)
{
    while (self->residents)
        forget(self, self->residents);
}
