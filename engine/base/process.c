#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef PIDFD_SIGNAL_PROCESS_GROUP
#define PIDFD_SIGNAL_PROCESS_GROUP 4
#endif

static int next_spare(int after, const int *fds, size_t count)
{
    for (int spare = after + 1;; spare++) {
        size_t i = 0;
        while (i < count && fds[i] != spare)
            i++;
        if (i == count)
            return spare;
    }
}

/* Targets are filled upwards, so a source below its target first moves above them all. */
static int arrange_descriptors(posix_spawn_file_actions_t *actions, const int *fds, size_t count)
{
    int *sources = must_copy(fds, count * sizeof *fds);
    int failure = 0, spare = (int)count - 1;
    for (int i = 0; i < (int)count && !failure; i++) {
        if (fds[i] >= 0 && fds[i] < i) {
            sources[i] = spare = next_spare(spare, fds, count);
            failure = posix_spawn_file_actions_adddup2(actions, fds[i], spare);
        }
    }
    for (int i = 0; i < (int)count && !failure; i++)
        failure = sources[i] < 0
                      ? posix_spawn_file_actions_addopen(actions, i, "/dev/null", O_RDWR, 0)
                      : posix_spawn_file_actions_adddup2(actions, sources[i], i);
    free(sources);
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, (int)count);
}

static bool fail_to_start(p3l_error **error, const char *what, int cause)
{
    if (cause == EAGAIN)
        return fail(error, "limit",
                    "cannot start %s: too many processes or too little memory; raise `ulimit -u`, "
                    "the cgroup's pids.max or `ulimit -v`",
                    what);
    if (cause == EMFILE)
        return fail(error, "limit", "cannot start %s: too many open files; raise `ulimit -n`",
                    what);
    return fail(error, "launch", "cannot start %s: %s", what, strerror(cause));
}

static bool spawn(pid_t *pid, char *const argv[], char *const environment[], const int *fds,
                  size_t fd_count, p3l_error **error)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int failure = arrange_descriptors(&actions, fds, fd_count);
    if (!failure)
        failure = posix_spawnp(pid, argv[0], &actions, &attributes, argv,
                               environment ? environment : environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return !failure || fail_to_start(error, argv[0], failure);
}

static process_end wait_for_end(idtype_t type, int id, int options)
{
    siginfo_t info = {0};
    while (waitid(type, (id_t)id, &info, WEXITED | options) != 0)
        if (errno != EINTR)
            return (process_end){.status = -1};
    if (info.si_code == CLD_EXITED)
        return (process_end){.status = info.si_status};
    return (process_end){.signal = info.si_status};
}

bool process_start(process *self, char *const argv[], char *const environment[], const int *fds,
                   size_t fd_count, p3l_error **error)
{
    *self = (process){.pidfd = -1};
    if (!spawn(&self->pid, argv, environment, fds, fd_count, error))
        return false;
    self->pidfd = pidfd_open(self->pid, 0);
    if (self->pidfd >= 0)
        return true;
    int cause = errno;
    if (cause == ESRCH || cause == EINVAL) {
        /* The host has reaped it already. Like a pidfd by now, this is readable and leads to no
         * process. */
        self->pidfd = eventfd(1, EFD_CLOEXEC);
        return self->pidfd >= 0 || fail_to_start(error, argv[0], errno);
    }
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)self->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
        kill(-self->pid, SIGKILL);
        wait_for_end(P_PID, self->pid, 0);
    }
    return fail_to_start(error, argv[0], cause);
}

void process_kill(const process *self)
{
    /* It leads a session, so it cannot leave its group. */
    if (pidfd_send_signal(self->pidfd, SIGKILL, NULL, PIDFD_SIGNAL_PROCESS_GROUP) == 0)
        return;
    /* Before Linux 6.9 a group goes by number, which is ours only until the leader is reaped. */
    if (errno == EINVAL && pidfd_send_signal(self->pidfd, 0, NULL, 0) == 0)
        kill(-self->pid, SIGKILL);
}

bool process_is_stopped(const process *self)
{
    siginfo_t info = {0};
    return waitid(P_PIDFD, (id_t)self->pidfd, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           info.si_code == CLD_STOPPED;
}

process_end process_reap(process *self)
{
    process_end end = wait_for_end(P_PIDFD, self->pidfd, WNOWAIT);
    process_kill(self);
    wait_for_end(P_PIDFD, self->pidfd, 0);
    close(self->pidfd);
    self->pidfd = -1;
    return end;
}

/* Needs no pidfd, which valgrind lacks: sequential mode compiles kernels too. */
bool process_run(char *const argv[], const int *fds, size_t fd_count, process_end *end,
                 p3l_error **error)
{
    pid_t pid = 0;
    if (!spawn(&pid, argv, NULL, fds, fd_count, error))
        return false;
    *end = wait_for_end(P_PID, pid, 0);
    return true;
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, size_t stack_bytes,
                  p3l_error **error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int failure = stack_bytes ? pthread_attr_setstacksize(&attributes, stack_bytes) : 0;
    if (!failure) {
        pthread_sigmask(SIG_SETMASK, &all, &before);
        failure = pthread_create(thread, &attributes, run, argument);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    pthread_attr_destroy(&attributes);
    if (!failure)
        return true;
    char what[64] = "a thread";
    if (stack_bytes)
        snprintf(what, sizeof what, "a thread with a stack of %zu bytes", stack_bytes);
    return fail_to_start(error, what, failure);
}
