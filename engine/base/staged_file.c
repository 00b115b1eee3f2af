#include "base/staged_file.h"

#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static char *follow_links(const char *path)
{
    char *current = must_strdup(path), target[PATH_MAX];
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t len = readlink(current, target, sizeof target);
        if (len <= 0)
            break;
        int kept = target[0] == '/' ? 0 : (int)(path_name(current) - current);
        char *next = must_format("%.*s%.*s", kept, current, (int)len, target);
        free(current);
        current = next;
    }
    return current;
}

/* Gives the open file a temporary name, or creates one under such a name if none is open. */
static bool take_temporary_name(staged_file *self, mode_t mode)
{
    char open_file[32];
    snprintf(open_file, sizeof open_file, "/proc/self/fd/%d", self->fd);
    bool named = false;
    do {
        snprintf(self->temporary, sizeof self->temporary, ".p3l-%08x%08x.tmp", arc4random(),
                 arc4random());
        if (self->fd >= 0) {
            named = !linkat(AT_FDCWD, open_file, self->folder, self->temporary, AT_SYMLINK_FOLLOW);
        } else {
            self->fd = openat(self->folder, self->temporary,
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
            named = self->fd >= 0;
        }
    } while (!named && errno == EEXIST);
    if (!named)
        self->temporary[0] = '\0';
    return named;
}

static bool create(staged_file *self, mode_t mode)
{
    self->fd = openat(self->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    return self->fd >= 0 || (errno == EOPNOTSUPP && take_temporary_name(self, mode));
}

static bool create_in_folder(staged_file *self, mode_t mode)
{
    struct stat old;
    if (fstatat(self->folder, self->name, &old, 0) != 0)
        return errno == ENOENT && *self->name && create(self, mode);
    if (!S_ISREG(old.st_mode)) {
        errno = S_ISDIR(old.st_mode) ? EISDIR : EMEDIUMTYPE;
        return false;
    }
    if (faccessat(self->folder, self->name, W_OK, AT_EACCESS) != 0 || !create(self, 0600))
        return false;
    if (!(mode & (S_IRWXG | S_IRWXO)))
        return true; /* a secret must at no time be as open as the file that it replaces */
    /* Only root can keep the owner, and some file systems have neither owners nor modes. */
    bool same_owner = fchown(self->fd, old.st_uid, old.st_gid) == 0;
    bool same_group = same_owner || fchown(self->fd, (uid_t)-1, old.st_gid) == 0;
    fchmod(self->fd, old.st_mode & (same_owner && same_group ? 07777 : 0777));
    return true;
}

bool staged_file_open(staged_file *self, const char *path, mode_t mode)
{
    char *target = follow_links(path), *folder = path_folder(target);
    *self = (staged_file){.fd = -1, .name = must_strdup(path_name(target))};
    self->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool opened = self->folder >= 0 && create_in_folder(self, mode);
    free(folder);
    free(target);
    if (!opened)
        staged_file_close(self);
    return opened;
}

bool staged_file_commit(staged_file *self)
{
    if (!*self->temporary && !take_temporary_name(self, 0))
        return false;
    int fd = self->fd;
    self->fd = -1;
    /* Network file systems report a full disk as late as this. */
    if (close(fd) != 0 || renameat(self->folder, self->temporary, self->folder, self->name) != 0)
        return false;
    self->temporary[0] = '\0';
    return true;
}

void staged_file_close(staged_file *self)
{
    int cause = errno;
    if (self->fd >= 0)
        close(self->fd);
    if (*self->temporary)
        unlinkat(self->folder, self->temporary, 0);
    if (self->folder >= 0)
        close(self->folder);
    free(self->name);
    *self = (staged_file){.fd = -1, .folder = -1};
    errno = cause;
}

bool file_replace(const char *path, mode_t mode, const void *data, size_t len)
{
    staged_file file;
    if (!staged_file_open(&file, path, mode))
        return false;
    bool replaced = file_write_all(file.fd, data, len) && staged_file_commit(&file);
    staged_file_close(&file);
    return replaced;
}
