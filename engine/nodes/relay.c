/*
 * Only the relay's thread reads pipes, passes text on, and takes pipes off the list. Others add to
 * the head of the list, so that thread can walk on from any pipe without the lock.
 */
#include "nodes/relay.h"

#include "base/files.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <utlist.h>

enum { READ_BYTES = 65536 };

typedef struct inlet {
    struct inlet *prev, *next;
    int fd, stream;
    char *line; /* the unfinished one, or NULL */
    size_t len, capacity;
} inlet;

struct relay {
    relay_config config;
    pthread_t thread;
    int epoll, wake;
    /* Non-zero from before text leaves a pipe until it has been passed on. */
    _Atomic size_t holding;
    pthread_mutex_t lock; /* for the next four; never held while passing text on */
    pthread_cond_t flushed;
    inlet *inlets;
    uint64_t flushes_asked, flushes_done;
    bool stopping;
    char buffer[READ_BYTES];
};

void relay_pass_on(const relay_config *config, int stream, const char *text, size_t len)
{
    if (config->on_output) {
        config->on_output(config->output_user, stream, text, len);
        return;
    }
    /* fwrite would cut lines at its buffer's size, and drop text if the host's stdout is
     * non-blocking. */
    FILE *file = stream == STDOUT_FILENO ? stdout : stderr;
    flockfile(file);
    fflush(file);
    bool broken = !file_write_all(fileno(file), text, len) && errno == EPIPE;
    funlockfile(file);
    if (broken && file == stdout && config->on_broken_pipe)
        config->on_broken_pipe(config->broken_pipe_user);
}

static void release_line(relay *self, inlet *from)
{
    if (!from->line)
        return;
    relay_pass_on(&self->config, from->stream, from->line, from->len);
    free(from->line);
    from->line = NULL;
    from->len = from->capacity = 0;
    self->holding--;
}

static void hold(relay *self, inlet *from, const char *text, size_t len)
{
    if (len == 0)
        return;
    if (!from->line || from->len + len > from->capacity) {
        size_t capacity = min_u64(2 * (from->len + len), RELAY_MAX_LINE_BYTES + READ_BYTES);
        char *larger = from->len <= RELAY_MAX_LINE_BYTES ? realloc(from->line, capacity) : NULL;
        if (!larger) {
            release_line(self, from);
            relay_pass_on(&self->config, from->stream, text, len);
            return;
        }
        self->holding += from->capacity == 0;
        from->line = larger;
        from->capacity = capacity;
    }
    memcpy(from->line + from->len, text, len);
    from->len += len;
}

static void take_text(relay *self, inlet *from, const char *text, size_t len)
{
    const char *last_newline = memrchr(text, '\n', len);
    size_t whole = last_newline ? (size_t)(last_newline - text) + 1 : 0;
    if (whole && from->line) {
        hold(self, from, text, whole);
        release_line(self, from);
    } else if (whole) {
        relay_pass_on(&self->config, from->stream, text, whole);
    }
    hold(self, from, text + whole, len - whole);
}

static void end_inlet(relay *self, inlet *ended)
{
    if (ended->line)
        take_text(self, ended, "\n", 1);
    /* Closing alone would not do while a child of the host has a copy of the descriptor. */
    epoll_ctl(self->epoll, EPOLL_CTL_DEL, ended->fd, NULL);
    close(ended->fd);
    pthread_mutex_lock(&self->lock);
    DL_DELETE(self->inlets, ended);
    pthread_mutex_unlock(&self->lock);
    free(ended);
}

/* Reads once, and returns the count. After 0 the inlet may be gone. */
static size_t pump(relay *self, inlet *from)
{
    self->holding++;
    ssize_t got = read(from->fd, self->buffer, sizeof self->buffer);
    if (got > 0)
        take_text(self, from, self->buffer, (size_t)got);
    else if (got == 0)
        end_inlet(self, from);
    self->holding--;
    return got > 0 ? (size_t)got : 0;
}

/* Reads what is there now, and once more to see the end; a busy writer cannot keep it here. */
static void drain(relay *self, inlet *from)
{
    int left = 0;
    ioctl(from->fd, FIONREAD, &left);
    for (size_t got; left >= 0 && (got = pump(self, from));)
        left -= (int)got;
}

static void for_each_inlet(relay *self, void (*visit)(relay *self, inlet *each))
{
    pthread_mutex_lock(&self->lock);
    inlet *first = self->inlets, *each, *next;
    pthread_mutex_unlock(&self->lock);
    DL_FOREACH_SAFE (first, each, next)
        visit(self, each);
}

/* Returns whether to go on. */
static bool serve_flush(relay *self)
{
    eventfd_t ignored;
    eventfd_read(self->wake, &ignored);
    pthread_mutex_lock(&self->lock);
    uint64_t asked = self->flushes_asked;
    bool stopping = self->stopping;
    pthread_mutex_unlock(&self->lock);

    for_each_inlet(self, drain);
    for_each_inlet(self, stopping ? end_inlet : release_line);

    pthread_mutex_lock(&self->lock);
    self->flushes_done = asked;
    pthread_cond_broadcast(&self->flushed);
    pthread_mutex_unlock(&self->lock);
    return !stopping;
}

static void *relay_thread(void *argument)
{
    relay *self = argument;
    for (bool woken = false; !woken || serve_flush(self);) {
        struct epoll_event events[64];
        int count = epoll_wait(self->epoll, events, COUNT_OF(events), -1);
        woken = false;
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                pump(self, events[i].data.ptr);
            else
                woken = true;
        }
    }
    return NULL;
}

static bool watch(relay *self, int fd, inlet *owner)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = owner};
    return epoll_ctl(self->epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static bool fail_to_open(p3l_error **error)
{
    return fail(error, "limit", "cannot carry the output of workers: %s%s", strerror(errno),
                errno == EMFILE ? "; raise `ulimit -n`" : "");
}

static void destroy(relay *self)
{
    if (self->epoll >= 0)
        close(self->epoll);
    if (self->wake >= 0)
        close(self->wake);
    pthread_cond_destroy(&self->flushed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

relay *relay_new(const relay_config *config, p3l_error **error)
{
    relay *self = NEW(relay);
    self->config = *config;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->flushed, NULL);
    self->epoll = epoll_create1(EPOLL_CLOEXEC);
    self->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (self->epoll < 0 || self->wake < 0 || !watch(self, self->wake, NULL))
        fail_to_open(error);
    else if (thread_start(&self->thread, relay_thread, self, 0, error))
        return self;
    destroy(self);
    return NULL;
}

void relay_free(relay *self)
{
    if (!self)
        return;
    relay_flush(self);
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_mutex_unlock(&self->lock);
    eventfd_write(self->wake, 1);
    pthread_join(self->thread, NULL);
    destroy(self);
}

int relay_open(relay *self, int stream, p3l_error **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail_to_open(error);
        return -1;
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    inlet *added = NEW(inlet);
    *added = (inlet){.fd = ends[0], .stream = stream};
    if (!watch(self, ends[0], added)) {
        fail_to_open(error);
        close(ends[0]);
        close(ends[1]);
        free(added);
        return -1;
    }
    pthread_mutex_lock(&self->lock);
    DL_PREPEND(self->inlets, added);
    pthread_mutex_unlock(&self->lock);
    return ends[1];
}

void relay_flush(relay *self)
{
    /* In this order: text that is no longer in a pipe is being held, or has been passed on. */
    struct epoll_event event;
    if (epoll_wait(self->epoll, &event, 1, 0) == 0 && self->holding == 0)
        return;
    pthread_mutex_lock(&self->lock);
    uint64_t ticket = ++self->flushes_asked;
    eventfd_write(self->wake, 1);
    while (self->flushes_done < ticket)
        pthread_cond_wait(&self->flushed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}
