#include "runtime/destination.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

/* The host's descriptor that `path` stands for, or -1. A file that the shell opened there, perhaps
 * to append, must not be replaced. */
static int named_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    const char *name = path_name(path);
    size_t digits = strspn(name, "0123456789");
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (digits > 0 && digits < 10 && !name[digits] && name == path + strlen(folders[i]) &&
            strncmp(path, folders[i], strlen(folders[i])) == 0)
            return (int)strtol(name, NULL, 10);
    return -1;
}

static bool open_in_place(destination *self, const char *path)
{
    self->fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    self->owns_fd = self->fd >= 0;
    return self->owns_fd;
}

static bool borrow(destination *self, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return false;
    }
    self->stream = fd == STDOUT_FILENO ? stdout : fd == STDERR_FILENO ? stderr : NULL;
    /* A pipe opened anew has flags of its own. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (!S_ISFIFO(status.st_mode) || !open_in_place(self, path)) {
        self->fd = fd;
        self->may_block = !S_ISREG(status.st_mode);
    }
    return true;
}

static bool open_target(destination *self, const char *path)
{
    int fd = named_descriptor(path);
    if (fd >= 0)
        return borrow(self, fd);
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        self->in_place = false;
        bool opened = staged_file_open(&self->staged, path, 0666);
        self->fd = self->staged.fd;
        return opened;
    }
    if (open_in_place(self, path))
        return true;
    if (errno == ENXIO && S_ISFIFO(status.st_mode))
        self->awaited_fifo = path_absolute(path);
    return self->awaited_fifo != NULL;
}

bool destination_open(destination *self, const char *path)
{
    *self = (destination){.in_place = true, .stop.fd = -1, .fd = -1};
    return open_target(self, path) && stop_signal_open(&self->stop);
}

static bool await_reader(destination *self)
{
    while (self->fd < 0 && self->awaited_fifo && !open_in_place(self, self->awaited_fifo))
        if (errno != ENXIO || !stop_signal_pause(&self->stop))
            return false;
    free(self->awaited_fifo);
    self->awaited_fifo = NULL;
    errno = ECANCELED;
    return !self->stop.raised;
}

/* After poll, even a blocking descriptor takes PIPE_BUF bytes at once. */
static bool write_stoppably(destination *self, const char *data, size_t len)
{
    for (bool full = false; len > 0;) {
        if ((full || self->may_block || self->stop.raised) &&
            !stop_signal_await(&self->stop, self->fd, POLLOUT))
            return false;
        ssize_t written =
            write(self->fd, data, min_u64(len, self->may_block ? PIPE_BUF : 16 * MIB));
        full = written < 0;
        if (full && errno != EAGAIN && errno != EINTR)
            return false;
        if (!full) {
            data += written;
            len -= (size_t)written;
        }
    }
    return true;
}

bool destination_write(destination *self, const char *data, size_t len)
{
    if (!await_reader(self))
        return false;
    if (!self->stream)
        return write_stoppably(self, data, len);
    /* What the host printed comes first, and nothing that kernels print lands inside these bytes.
     * Whoever holds the lock may be blocked on the same pipe. */
    while (ftrylockfile(self->stream) != 0)
        if (!stop_signal_pause(&self->stop))
            return false;
    bool written = stop_signal_await(&self->stop, self->fd, POLLOUT);
    if (written) {
        fflush(self->stream);
        written = write_stoppably(self, data, len);
    }
    funlockfile(self->stream);
    return written;
}

bool destination_commit(destination *self)
{
    if (!await_reader(self))
        return false;
    int fd = self->fd;
    self->fd = -1;
    if (!self->in_place)
        return staged_file_commit(&self->staged);
    return !self->owns_fd || close(fd) == 0;
}

void destination_close(destination *self)
{
    if (self->awaited_fifo) /* so that a reader who has come since sees the end */
        open_in_place(self, self->awaited_fifo);
    if (self->owns_fd && self->fd >= 0)
        close(self->fd);
    if (!self->in_place)
        staged_file_close(&self->staged);
    stop_signal_close(&self->stop);
    free(self->awaited_fifo);
}
