/* Items point into one buffer, which holds what has been read and not yet given: [start, end). */
#include "runtime/file_source.h"

#include "runtime/stop_signal.h"
#include "values/type.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* Large enough to hide the system call, small enough to be cut while it is in the cache. */
#define READ_BYTES (256 * KIB)

struct file_source {
    char *name;
    int fd;
    bool inherited, passed_mark, ended;
    stop_signal stop;
    size_t block_bytes; /* 0 for lines */
    bool whole_lines;
    uint64_t max_item_bytes;
    char *buffer;
    size_t start, end, capacity;
    size_t searched; /* this many bytes from `start` hold no newline */
    p3l_bytes *items;
    size_t count, item_capacity;
    uint64_t given;
};

static bool fail_to_read(const file_source *self, int cause, p3l_error **error)
{
    return fail(error, "source", "cannot read %s: %s", self->name, strerror(cause));
}

static bool open_file(file_source *self, const char *path, p3l_error **error)
{
    /* On a FIFO without a writer, the open returns at once and poll waits for one. */
    self->fd =
        self->inherited ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (self->fd < 0 || fstat(self->fd, &status) != 0 || !stop_signal_open(&self->stop))
        return fail_to_read(self, errno, error);
    if (S_ISDIR(status.st_mode))
        return fail_to_read(self, EISDIR, error);
    /* Otherwise poll would wait for ever. */
    if (self->inherited && (fcntl(self->fd, F_GETFL) & O_ACCMODE) == O_WRONLY)
        return fail_to_read(self, EBADF, error);
    posix_fadvise(self->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    return true;
}

file_source *file_source_open_limited(const p3l_source *source, uint64_t max_item_bytes,
                                      p3l_error **error)
{
    bool blocks = source->kind == P3L_FROM_BLOCKS;
    if (!source->path || !*source->path) {
        fail(error, "source", "cannot read a file: the path is empty");
        return NULL;
    }
    if (blocks && (source->block_bytes == 0 || source->block_bytes > max_item_bytes)) {
        fail(error, "source",
             "cannot read %s in blocks of %zu bytes: the size must be from 1 to the limit for an "
             "item, %" PRIu64,
             source->path, source->block_bytes, max_item_bytes);
        return NULL;
    }
    file_source *self = NEW(file_source);
    self->inherited = strcmp(source->path, "-") == 0;
    self->name = must_strdup(self->inherited ? "stdin" : source->path);
    self->stop.fd = -1;
    self->block_bytes = blocks ? source->block_bytes : 0;
    self->whole_lines = source->whole_lines;
    self->max_item_bytes = max_item_bytes;
    if (open_file(self, source->path, error))
        return self;
    file_source_close(self);
    return NULL;
}

file_source *file_source_open(const p3l_source *source, p3l_error **error)
{
    return file_source_open_limited(source, P3L_MAX_ITEM_BYTES, error);
}

static bool make_room(file_source *self)
{
    if (self->start > 0) {
        self->end -= self->start;
        memmove(self->buffer, self->buffer + self->start, self->end);
        self->start = 0;
    }
    if (self->capacity - self->end >= READ_BYTES)
        return true;
    size_t capacity = min_u64(2 * self->end, max_u64(self->end, self->max_item_bytes)) + READ_BYTES;
    char *larger = realloc(self->buffer, capacity);
    if (!larger)
        return false;
    self->buffer = larger;
    self->capacity = capacity;
    return true;
}

/* Reads once, unless it is stopped. */
static bool fill(file_source *self, p3l_error **error)
{
    if (!make_room(self))
        return fail_to_read(self, ENOMEM, error);
    /* Reading up to the end of a block leaves nothing to move. */
    size_t wanted = READ_BYTES, block = self->block_bytes;
    if (block > self->end)
        wanted = min_u64(max_u64(READ_BYTES / block, 1) * block, self->capacity) - self->end;
    if (!stop_signal_await(&self->stop, self->fd, POLLIN))
        return true;
    ssize_t got = read(self->fd, self->buffer + self->end, wanted);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN || fail_to_read(self, errno, error);
    self->end += (size_t)got;
    self->ended = got == 0;
    return true;
}

static inline void add_item(file_source *self, char *data, size_t len)
{
    if (UNLIKELY(self->count == self->item_capacity)) {
        self->item_capacity = max_u64(2 * self->count, 64);
        self->items = must_realloc(self->items, self->item_capacity * sizeof *self->items);
    }
    self->items[self->count++] = (p3l_bytes){data, len};
}

static bool starts_with(const file_source *self, const char *mark, size_t len)
{
    return self->end >= len && memcmp(self->buffer, mark, len) == 0;
}

/* No mark holds a newline, so this has seen all of one before the first line is complete. */
static bool pass_byte_order_mark(file_source *self, p3l_error **error)
{
    if (starts_with(self, "\xEF\xBB\xBF", 3)) {
        self->passed_mark = true;
        self->start = 3;
        self->searched = 0;
    }
    bool wide = starts_with(self, "\xFF\xFE\0\0", 4) || starts_with(self, "\0\0\xFE\xFF", 4);
    if (wide || starts_with(self, "\xFF\xFE", 2) || starts_with(self, "\xFE\xFF", 2))
        return fail(error, "source",
                    "cannot read %s as lines: it is %s text; save it as UTF-8, or convert it with "
                    "iconv",
                    self->name, wide ? "UTF-32" : "UTF-16");
    return true;
}

/* The cutters stop before an item that is too long. */
static void cut_lines(file_source *self)
{
    char *line = self->buffer + self->start, *end = self->buffer + self->end;
    char *from = line + self->searched;
    for (char *newline; (newline = memchr(from, '\n', (size_t)(end - from)));) {
        size_t len = (size_t)(newline - line) - (newline > line && newline[-1] == '\r');
        if (UNLIKELY(len > self->max_item_bytes))
            break;
        add_item(self, line, len);
        from = line = newline + 1;
    }
    self->start = (size_t)(line - self->buffer);
    self->searched = (size_t)(end - line);
}

/* The length of the next block, given at least `block_bytes`; 0 if its end has not come. */
static size_t whole_lines_len(file_source *self, const char *block, size_t available)
{
    const char *newline = self->searched ? NULL : memrchr(block, '\n', self->block_bytes);
    if (!newline)
        newline = memchr(block + self->searched, '\n', available - self->searched);
    self->searched = newline ? 0 : available;
    return newline ? (size_t)(newline - block) + 1 : 0;
}

static void cut_blocks(file_source *self)
{
    while (self->end - self->start >= self->block_bytes) {
        char *block = self->buffer + self->start;
        size_t len = self->whole_lines ? whole_lines_len(self, block, self->end - self->start)
                                       : self->block_bytes;
        if (len == 0 || len > self->max_item_bytes)
            break;
        add_item(self, block, len);
        self->start += len;
    }
}

static bool is_rest_too_long(const file_source *self)
{
    bool newline_may_follow = !self->block_bytes && !self->ended && self->end > self->start &&
                              self->buffer[self->end - 1] == '\r';
    return self->end - self->start - newline_may_follow > self->max_item_bytes;
}

static bool cut(file_source *self, p3l_error **error)
{
    if (self->block_bytes) {
        cut_blocks(self);
        return true;
    }
    if (self->given == 0 && !self->passed_mark && !pass_byte_order_mark(self, error))
        return false;
    cut_lines(self);
    return true;
}

bool file_source_next(file_source *self, p3l_items *items, p3l_error **error)
{
    *items = (p3l_items){TYPE(BYTES), NULL, 0};
    self->count = 0;
    while (self->count == 0 && !self->stop.raised) {
        if (is_rest_too_long(self))
            return fail(error, "source",
                        "cannot read %s: %s %" PRIu64 " is longer than the limit for an item, "
                        "%" PRIu64 " bytes",
                        self->name, self->block_bytes ? "the line in block" : "line",
                        self->given + 1, self->max_item_bytes);
        if (self->ended) {
            if (self->end > self->start)
                add_item(self, self->buffer + self->start, self->end - self->start);
            self->start = self->end;
            break;
        }
        if (!fill(self, error) || !cut(self, error))
            return false;
    }
    self->given += self->count;
    items->data = self->items;
    items->count = self->count;
    return true;
}

void file_source_stop(file_source *self)
{
    stop_signal_raise(&self->stop);
}

void file_source_close(file_source *self)
{
    if (!self)
        return;
    if (!self->inherited && self->fd >= 0)
        close(self->fd);
    stop_signal_close(&self->stop);
    free(self->items);
    free(self->buffer);
    free(self->name);
    free(self);
}
