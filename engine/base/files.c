#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(const char *path)
{
    size_t len = (size_t)(path_name(path) - path);
    return len ? must_copy(path, len > 1 ? len - 1 : 1) : must_strdup(".");
}

char *path_absolute(const char *path)
{
    char *folder = path_folder(path), *real = realpath(folder, NULL);
    char *absolute = real ? must_format("%s/%s", real[1] ? real : "", path_name(path)) : NULL;
    free(real);
    free(folder);
    return absolute;
}

static char *give_up(char *text, int cause)
{
    free(text);
    errno = cause;
    return NULL;
}

char *file_read_open(int fd, size_t limit, size_t *len)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return NULL;
    if (!S_ISREG(status.st_mode))
        return give_up(NULL, S_ISDIR(status.st_mode) ? EISDIR : EMEDIUMTYPE);
    /* The size is only a hint: files of /proc and /sys have none, or a false one. */
    char *text = NULL;
    size_t capacity = 0, expected = status.st_size > 4096 ? (size_t)status.st_size : 0;
    for (*len = 0; expected <= limit && *len <= limit;) {
        if (*len == capacity) {
            capacity = max_u64(2 * capacity, expected + 4096);
            char *larger = realloc(text, capacity);
            if (!larger)
                return give_up(text, ENOMEM);
            text = larger;
        }
        ssize_t got = pread(fd, text + *len, capacity - *len, (off_t)*len);
        if (got == 0) {
            text[*len] = '\0';
            return text;
        }
        if (got > 0)
            *len += (size_t)got;
        else if (errno != EINTR)
            return give_up(text, errno);
    }
    return give_up(text, EFBIG);
}

char *file_read(const char *path, size_t limit, size_t *len)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    char *text = file_read_open(fd, limit, len);
    int cause = errno;
    close(fd);
    errno = cause;
    return text;
}

bool file_write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t written = write(fd, (const char *)data + done, len - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

const char *file_failure(int cause)
{
    return cause == EMEDIUMTYPE ? "Not a regular file" : strerror(cause);
}
