#include "launchers/launch.h"

#include "base/files.h"
#include "base/machine_limits.h"
#include "launchers/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

/* Its pipes and pidfd, and its agent's connection. */
enum { DESCRIPTORS_EACH = 8, MOST_READS_AT_ONCE = 64 };

static void close_end(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void stop_reading(launch *self)
{
    if (self->output_fd >= 0)
        poller_remove(self->poller, self->output_fd);
    close_end(&self->output_fd);
}

static void read_output(launch *self)
{
    enum { HALF = LAUNCH_OUTPUT_KEPT / 2 };
    for (int reads = 0; self->running && self->output_fd >= 0 && reads < MOST_READS_AT_ONCE;
         reads++) {
        if (self->said_len == sizeof self->said) {
            memcpy(self->said, self->said + HALF, HALF);
            self->said_len = HALF;
        }
        ssize_t got =
            read(self->output_fd, self->said + self->said_len, sizeof self->said - self->said_len);
        if (got == 0)
            stop_reading(self);
        if (got <= 0)
            return;
        self->said_len += (size_t)got;
    }
}

static void on_output(watch *event)
{
    read_output(CONTAINER_OF(event, launch, output));
}

static process_end reap(launch *self)
{
    read_output(self);
    stop_reading(self);
    close_end(&self->lifeline);
    poller_remove(self->poller, self->process.pidfd);
    self->running = false;
    return process_reap(&self->process);
}

static void on_exit_of(watch *event)
{
    launch *self = CONTAINER_OF(event, launch, exit);
    /* The event may be that of an earlier start. */
    if (self->running && launch_wait(self, 0))
        self->ended(self, reap(self));
}

/* The pipe has room for the ticket, and a reader, so the write neither waits nor raises SIGPIPE. */
static bool spawn(launch *self, const launch_command *command, const char *ticket_line,
                  p3l_error **error)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1};
    bool started =
        descriptors_reserve(DESCRIPTORS_EACH, error) &&
        ((pipe2(input, O_CLOEXEC) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
          (!command->reads_ticket || file_write_all(input[1], ticket_line, strlen(ticket_line)))) ||
         fail_for_descriptor(error, "a pipe")) &&
        process_start(&self->process, command->arguments.items, command->environment.items,
                      (int[]){input[0], output[1], output[1]}, 3, error);
    close_end(&input[0]);
    close_end(&output[1]);
    if (!started) {
        close_end(&input[1]);
        close_end(&output[0]);
    }
    self->lifeline = input[1];
    self->output_fd = output[0];
    return started;
}

bool launch_start(launch *self, poller *loop, const cluster_plan *plan, const char *host,
                  uint64_t serial, const char *ticket_line, p3l_error **error)
{
    launch_clear(self);
    launch_command command = launch_command_for(plan, host, serial, ticket_line);
    *self = (launch){self->ended, {on_exit_of}, {on_output}, loop};
    self->command = shell_line(&command.arguments);
    self->running = spawn(self, &command, ticket_line, error);
    launch_command_free(&command);
    if (self->running) {
        fcntl(self->output_fd, F_SETFL, O_NONBLOCK);
        poller_add(loop, self->output_fd, &self->output);
        poller_add(loop, self->process.pidfd, &self->exit);
    }
    return self->running;
}

/* SIGKILL would leave mpirun's ranks running. */
void launch_stop(launch *self)
{
    if (!self->running)
        return;
    close_end(&self->lifeline);
    pidfd_send_signal(self->process.pidfd, SIGTERM, NULL, 0);
}

bool launch_wait(const launch *self, uint64_t deadline)
{
    struct pollfd exit = {self->process.pidfd, POLLIN};
    int ready = 1;
    while (self->running &&
           (ready = poll(&exit, 1, (int)((deadline - min_u64(now_ns(), deadline)) / MILLISECOND))) <
               0 &&
           errno == EINTR)
        continue;
    return ready > 0;
}

void launch_clear(launch *self)
{
    if (self->running) {
        process_kill(&self->process);
        reap(self);
    }
    free(self->command);
    self->command = NULL;
}

char *launch_describe(launch *self)
{
    read_output(self);
    char *text;
    size_t len;
    FILE *out = must_open_text(&text, &len);
    fprintf(out, "\n  command: %s", self->command);
    bool at_line_start = true;
    for (size_t i = 0; i < self->said_len; i++) {
        unsigned char next = (unsigned char)self->said[i];
        bool ends_line = next == '\n' || next == '\r';
        if (at_line_start && !ends_line)
            fputs("\n  stderr: ", out);
        if (!ends_line)
            fputc(next < ' ' && next != '\t' ? '?' : next, out);
        at_line_start = ends_line;
    }
    fclose(out);
    return text;
}
