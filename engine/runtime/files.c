#include "runtime/files.h"

#include <sys/stat.h>
#include <time.h>

#define LARGEST_FILE (256 * MIB)
/* A file system may stamp two writes that are this close with the same time. */
#define STAMP_GRAIN (20 * MILLISECOND)

/* All zeros for a file that is not there. */
typedef struct stamp {
    uint64_t device, inode, size, changed;
} stamp;

typedef struct file {
    char *path;
    stamp stamp;
    bool recent; /* it could change again and keep its stamp */
    batch content;
    UT_hash_handle hh;
} file;

struct files {
    unsigned refs;
    uint64_t epoch;
    file *by_path;
};

static stamp stamp_of(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return (stamp){0};
    return (stamp){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                   timespec_ns(status.st_ctim)};
}

static bool is_current(const files *self)
{
    for (const file *next = self->by_path; next; next = next->hh.next) {
        stamp now = stamp_of(next->path);
        if (next->recent || memcmp(&now, &next->stamp, sizeof now) != 0)
            return false;
    }
    return true;
}

files *files_for_run(files **current)
{
    if (!*current || !is_current(*current)) {
        files *renewed = NEW(files);
        *renewed = (files){1, *current ? (*current)->epoch + 1 : 1};
        files_release(*current);
        *current = renewed;
    }
    (*current)->refs++;
    return *current;
}

uint64_t files_epoch(const files *self)
{
    return self->epoch;
}

static batch read_file(arena *memory, const char *path, uint64_t size)
{
    FILE *in = size <= LARGEST_FILE ? fopen(path, "rbe") : NULL;
    block *home = in ? arena_alloc(memory, size) : NULL;
    batch content = {0};
    if (home) {
        size_t len = fread(memory->writable + home->offset, 1, size, in);
        content = batch_of_block(home);
        content.count = len;
        if (ferror(in))
            batch_release(&content);
    }
    if (in)
        fclose(in);
    return content;
}

batch files_fetch(files *self, arena *memory, const char *path)
{
    file *found;
    HASH_FIND_STR(self->by_path, path, found);
    if (!found) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        found = NEW(file);
        *found = (file){must_strdup(path), stamp_of(path)};
        found->recent = timespec_ns(now) - found->stamp.changed < STAMP_GRAIN;
        if (found->stamp.inode)
            found->content = read_file(memory, path, found->stamp.size);
        HASH_ADD_KEYPTR(hh, self->by_path, found->path, strlen(path), found);
    }
    return batch_share(&found->content);
}

void files_release(files *self)
{
    if (!self || --self->refs > 0)
        return;
    file *next = self->by_path, *after;
    HASH_CLEAR(hh, self->by_path);
    for (; next; next = after) {
        after = next->hh.next;
        batch_release(&next->content);
        free(next->path);
        free(next);
    }
    free(self);
}
