#include "scratch.h"

#include "base/machine_limits.h"
#include "nodes/relay.h"

#include <poll.h>
#include <semaphore.h>

/* What was passed on goes to the files 1 and 2. */
static struct {
    int files[3];
    sem_t called;
    size_t unfinished, longest;
} seen;

static void record(void *user, int stream, const char *lines, size_t len)
{
    (void)user;
    file_write_all(seen.files[stream], lines, len);
    seen.unfinished += lines[len - 1] != '\n';
    seen.longest = max_u64(seen.longest, len);
    sem_post(&seen.called);
}

static relay *recording_relay(void)
{
    seen.files[1] = creat("1", 0600);
    seen.files[2] = creat("2", 0600);
    seen.unfinished = seen.longest = 0;
    sem_init(&seen.called, 0, 0);
    return relay_new(&(relay_config){.on_output = record}, NULL);
}

TEST(passes_whole_lines_at_once_and_ends_the_last)
{
    relay *output = recording_relay();
    int a = relay_open(output, 1, NULL), b = relay_open(output, 1, NULL);
    send_text(a, "one\ntw");
    sem_wait(&seen.called);
    send_text(b, "other\n");
    sem_wait(&seen.called);
    send_text(a, "o");
    close(a);
    sem_wait(&seen.called);
    assert_file("1", "one\nother\ntwo\n");
    relay_free(output);
    close(b);
}

TEST(flush_passes_on_everything)
{
    relay *output = recording_relay();
    int fd = relay_open(output, 2, NULL);
    char expected[2048], *end = expected;
    for (size_t i = 0; i < 500; i++) {
        const char *text = i % 3 ? "a\n" : "b";
        send_text(fd, text);
        end = stpcpy(end, text);
        relay_flush(output);
        assert_file("2", expected);
    }
    assert_file("1", "");
    relay_free(output);
    close(fd);
}

enum { WRITERS = 8, LINES = 10, LINE_BYTES = 200000 };

TEST(keeps_long_lines_of_dying_writers_whole)
{
    relay *output = recording_relay();
    process writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        char *script = must_format("line=$(printf %%%ds | tr ' ' %c); for i in $(seq %d); do "
                                   "echo $line; done; printf $line; kill -KILL $$",
                                   LINE_BYTES, 'a' + i, LINES - 1);
        int fd = relay_open(output, 1, NULL);
        assert_true(process_start(&writers[i], (char *[]){"sh", "-c", script, NULL}, NULL,
                                  (int[]){-1, fd, 2}, 3, NULL));
        close(fd);
        free(script);
    }
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(process_reap(&writers[i]).signal, SIGKILL);
    relay_free(output);
    size_t len = 0;
    char *text = file_read("1", GIB, &len);
    assert_int_equal(len, WRITERS * LINES * (LINE_BYTES + 1));
    for (const char *line = text; line < text + len; line += LINE_BYTES + 1)
        assert_int_equal(strspn(line, (char[]){*line, 0}), LINE_BYTES);
    assert_int_equal(seen.unfinished, 0);
    free(text);
}

TEST(cuts_a_line_past_the_limit_and_loses_nothing)
{
    relay *output = recording_relay();
    int fd = relay_open(output, 1, NULL);
    size_t total = RELAY_MAX_LINE_BYTES + 2 * MIB;
    char *zeros = must_alloc(total);
    assert_true(file_write_all(fd, zeros, total));
    close(fd);
    relay_free(output);
    assert_in_range(seen.longest, RELAY_MAX_LINE_BYTES, RELAY_MAX_LINE_BYTES + MIB);
    assert_int_equal(lseek(seen.files[1], 0, SEEK_CUR), total + 1);
    free(zeros);
}

TEST(serves_many_pipes_and_closes_them)
{
    int fds[2000];
    size_t count = descriptors_reserve(2 * COUNT_OF(fds) + 8, NULL) ? COUNT_OF(fds) : 400;
    relay *output = recording_relay();
    int open_before = count_entries("/proc/self/fd");
    for (size_t i = 0; i < count; i++)
        fds[i] = relay_open(output, 1, NULL);
    for (size_t i = 0; i < count; i++) {
        send_text(fds[i], "x");
        close(fds[i]);
    }
    relay_flush(output);
    assert_int_equal(lseek(seen.files[1], 0, SEEK_CUR), 2 * count);
    assert_int_equal(count_entries("/proc/self/fd"), open_before);
    relay_free(output);
}

static void post(void *semaphore)
{
    sem_post(semaphore);
}

TEST(opens_while_stdout_is_blocked_and_tells_when_it_breaks)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    sem_t broken;
    sem_init(&broken, 0, 0);
    static char lines[16384];
    memset(lines, '\n', sizeof lines);
    fcntl(ends[1], F_SETPIPE_SZ, 4096);
    int saved = redirect(STDOUT_FILENO, ends[1]);
    relay *output =
        relay_new(&(relay_config){.on_broken_pipe = post, .broken_pipe_user = &broken}, NULL);
    int first = relay_open(output, 1, NULL);
    file_write_all(first, lines, sizeof lines);
    poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
    int second = relay_open(output, 1, NULL);
    close(ends[0]);
    file_write_all(first, lines, 1);
    relay_free(output);
    close(redirect(STDOUT_FILENO, saved));
    assert_int_equal(sem_trywait(&broken), 0);
    assert_int_equal(close(first) | close(second), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(passes_whole_lines_at_once_and_ends_the_last),
        SCRATCH_TEST(flush_passes_on_everything),
        SCRATCH_TEST(keeps_long_lines_of_dying_writers_whole),
        SCRATCH_TEST(cuts_a_line_past_the_limit_and_loses_nothing),
        SCRATCH_TEST(serves_many_pipes_and_closes_them),
        SCRATCH_TEST(opens_while_stdout_is_blocked_and_tells_when_it_breaks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
