/* Blocks are powers of two and never merge: addresses are cheap, and only touched pages cost. */
#include "values/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALLEST_BLOCK (16 * KIB)
#define SMALLEST_ARENA (256 * MIB)
#define OPENED_AT_ONCE (16 * MIB)
#define KEEP_WARM (2 * SECOND)
#define LARGEST_BATCH_BLOCK (32 * MIB)
#define OUT_OF_USE (20 * MILLISECOND)

static bool map_views(arena *self, int protection)
{
    int flags = MAP_SHARED | MAP_NORESERVE;
    void *readable = mmap(NULL, self->size, PROT_READ, flags, self->fd, 0);
    if (readable == MAP_FAILED)
        return false;
    void *writable = mmap(NULL, self->size, protection, flags, self->fd, 0);
    if (writable == MAP_FAILED) {
        munmap(readable, self->size);
        return false;
    }
    /* Dumping core would otherwise touch every page. */
    madvise(readable, self->size, MADV_DONTDUMP);
    madvise(writable, self->size, MADV_DONTDUMP);
    self->readable = readable;
    self->writable = writable;
    self->mapped = must_alloc(self->size / PREFAULT_BYTES);
    return true;
}

/* The hub makes writable only what it may have handed out. A leak checker reads all writable
 * memory at exit, and would so give every page of the arena a place in RAM. */
static bool open_up(arena *self, uint64_t end)
{
    if (end <= self->opened)
        return true;
    end = min_u64(round_up(end, OPENED_AT_ONCE), self->size);
    if (mprotect(self->writable + self->opened, end - self->opened, PROT_READ | PROT_WRITE) != 0)
        return false;
    self->opened = end;
    return true;
}

static arena *abandon(arena *self, p3l_error **error, const char *advice)
{
    fail(error, "limit", "cannot map shared memory: %s%s", strerror(errno), advice);
    arena_free(self);
    return NULL;
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

arena *arena_create(p3l_error **error)
{
    arena *self = NEW(arena);
    uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    self->warm_limit = memory / 4;
    self->fd = memfd_create("p3l", MFD_CLOEXEC);
    if (self->fd < 0)
        return abandon(self, error, errno == EMFILE ? "; raise the limit of `ulimit -n`" : "");
    uint64_t wanted = min_u64(max_u64(8 * memory, 64 * GIB), soft_limit(RLIMIT_AS) / 4);
    wanted = min_u64(wanted, soft_limit(RLIMIT_FSIZE));
    errno = ENOMEM;
    /* valgrind and small address spaces refuse a large mapping. */
    for (self->size = wanted & ~(MIB - 1); self->size >= SMALLEST_ARENA; self->size /= 2)
        if (ftruncate(self->fd, (off_t)self->size) == 0 && map_views(self, PROT_READ)) {
            self->unused =
                round_up(sizeof(arena_header) + self->size / PREFAULT_BYTES, SMALLEST_BLOCK);
            return open_up(self, self->unused) ? self : abandon(self, error, "");
        }
    return abandon(self, error, "; `ulimit -v` must allow 1 GiB, and `ulimit -f` 256 MiB");
}

arena *arena_attach(int fd, p3l_error **error)
{
    arena *self = NEW(arena);
    struct stat status;
    self->fd = fd;
    if (fstat(fd, &status) == 0) {
        self->size = (uint64_t)status.st_size;
        if (map_views(self, PROT_READ | PROT_WRITE))
            return self;
    }
    return abandon(self, error, "");
}

static void free_list(block *list)
{
    while (list) {
        block *next = list->next_free;
        free(list);
        list = next;
    }
}

void arena_free(arena *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < ARENA_CLASSES; i++) {
        free_list(self->warm[i]);
        free_list(self->cold[i]);
    }
    HASH_CLEAR(hh, self->live);
    if (self->readable) {
        munmap((void *)self->readable, self->size);
        munmap(self->writable, self->size);
    }
    if (self->fd >= 0)
        close(self->fd);
    free(self->mapped);
    free(self);
}

static unsigned class_of(uint64_t size)
{
    return 64 - (unsigned)__builtin_clzll(max_u64(size, SMALLEST_BLOCK) - 1);
}

static block *pop(block **list)
{
    block *top = *list;
    if (top)
        *list = top->next_free;
    return top;
}

static void push(block **list, block *top)
{
    top->next_free = *list;
    *list = top;
}

static void chill(arena *self, block *spare)
{
    fallocate(self->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)spare->offset,
              (off_t)spare->size);
    for (uint64_t i = 0; i < spare->size / PREFAULT_BYTES; i++)
        arena_header_of(self)->chills[spare->offset / PREFAULT_BYTES + i]++;
    push(&self->cold[class_of(spare->size)], spare);
}

/* Gives back the pages of the class's blocks that were freed before then. */
static void chill_class(arena *self, unsigned class, uint64_t freed_before)
{
    block **link = &self->warm[class];
    while (*link && (*link)->freed_at >= freed_before)
        link = &(*link)->next_free;
    for (block *stale; (stale = pop(link));) {
        self->warm_bytes -= stale->size;
        chill(self, stale);
    }
}

/* As batches change size, a stream would otherwise end up holding its peak in every class. */
static void make_way_for(arena *self, uint64_t size)
{
    if (size < MIB || size > LARGEST_BATCH_BLOCK || self->warm_bytes < LARGEST_BATCH_BLOCK)
        return;
    uint64_t before = now_ns() - OUT_OF_USE;
    for (unsigned class = class_of(MIB); class <= class_of(LARGEST_BATCH_BLOCK); class ++)
        chill_class(self, class, before);
}

block *arena_alloc(arena *self, uint64_t size)
{
    if (size > self->size)
        return NULL;
    unsigned class = class_of(size);
    size = UINT64_C(1) << class;
    block *found = pop(&self->warm[class]);
    if (!found)
        make_way_for(self, size);
    if (found) {
        self->warm_bytes -= size;
    } else if (!(found = pop(&self->cold[class]))) {
        if (size > self->size - self->unused || !open_up(self, self->unused + size))
            return NULL;
        found = NEW(block);
        *found = (block){.offset = self->unused, .size = size, .owner = self};
        self->unused += size;
    }
    found->refs = 1;
    found->resident = 0;
    HASH_ADD(hh, self->live, offset, sizeof found->offset, found);
    return found;
}

block *arena_find(arena *self, uint64_t offset)
{
    block *found;
    HASH_FIND(hh, self->live, &offset, sizeof offset, found);
    return found;
}

/* Notes that this process has mapped a stretch, and returns whether that is news. */
static bool note_mapped(const arena *self, uint64_t stretch)
{
    unsigned char stamp =
        atomic_load_explicit(&arena_header_of(self)->chills[stretch], memory_order_relaxed) + 1;
    return atomic_exchange_explicit(&self->mapped[stretch], stamp, memory_order_relaxed) != stamp;
}

void arena_prefault(const arena *self, uint64_t offset, uint64_t size)
{
    if (size < PREFAULT_BYTES || !offset)
        return;
    uint64_t end = min_u64(offset + size + PREFAULT_BYTES - 1, self->size) / PREFAULT_BYTES;
    for (uint64_t next = offset / PREFAULT_BYTES; next < end; next++) {
        uint64_t first = next;
        while (next < end && note_mapped(self, next))
            next++;
        /* Reading maps many pages at a fault, and in shared memory maps them writable too. */
        if (next > first)
            madvise(self->writable + first * PREFAULT_BYTES, (next - first) * PREFAULT_BYTES,
                    MADV_POPULATE_READ);
    }
}

void arena_fill(const arena *self, uint64_t offset, const void *data, uint64_t size)
{
    arena_prefault(self, offset, size);
    if (size)
        memcpy(self->writable + offset, data, size);
}

void block_release(block *self)
{
    if (--self->refs > 0)
        return;
    arena *owner = self->owner;
    if (!owner) {
        free(self);
        return;
    }
    HASH_DEL(owner->live, self);
    if (owner->warm_bytes + self->size > owner->warm_limit) {
        chill(owner, self);
        return;
    }
    self->freed_at = now_ns();
    owner->warm_bytes += self->size;
    push(&owner->warm[class_of(self->size)], self);
}

uint64_t arena_trim(arena *self, uint64_t now)
{
    for (unsigned i = 0; i < ARENA_CLASSES; i++)
        chill_class(self, i, now - min_u64(KEEP_WARM, now));
    return self->warm_bytes ? now + KEEP_WARM / 4 : NEVER;
}
