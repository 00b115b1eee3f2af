#include "scratch.h"

#include "base/words.h"

#include <poll.h>

static process start_script(const char *script, const int *fds, size_t count)
{
    process child;
    assert_true(process_start(&child, (char *[]){"sh", "-c", (char *)script, NULL}, NULL, fds,
                              count, NULL));
    return child;
}

static process_end end_of(const char *script)
{
    process child = start_script(script, (int[]){-1, -1, -1}, 3);
    assert_int_equal(poll(&(struct pollfd){child.pidfd, POLLIN}, 1, -1), 1);
    return process_reap(&child);
}

TEST(tells_how_it_ended)
{
    process_end end = end_of("exit 7");
    assert_true(end.signal == 0 && end.status == 7);
    assert_int_equal(end_of("kill -TERM $$").signal, SIGTERM);
}

TEST(names_a_missing_program)
{
    process child;
    p3l_error *error = NULL;
    assert_false(process_start(&child, (char *[]){"./absent", NULL}, NULL, NULL, 0, &error));
    assert_error(&error, "launch", "./absent: No such file");
}

TEST(permutes_colliding_descriptors)
{
    int a = open("a", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    int b = open("b", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    int c = open("c", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    int stray = fcntl(a, F_DUPFD, 10), fds[10];
    assert_in_range(c, 3, 8);
    memset(fds, -1, sizeof fds);
    fds[a] = b, fds[b] = a, fds[c] = c, fds[9] = fds[0] = a;
    char *script = must_format("echo 1 >&%d; echo 2 >&%d; echo 3 >&%d; echo 4 >&9; echo 5 >&0;"
                               "test ! -e /proc/$$/fd/%d -a /proc/$$/fd/1 -ef /dev/null",
                               a, b, c, stray);
    process child = start_script(script, fds, COUNT_OF(fds));
    assert_int_equal(process_reap(&child).status, 0);
    assert_file("a", "2\n4\n5\n");
    assert_file("b", "1\n");
    assert_file("c", "3\n");
    close(a), close(b), close(c), close(stray);
    free(script);
}

TEST(resets_signals_and_takes_an_environment)
{
    signal(SIGUSR1, SIG_IGN);
    process child;
    assert_true(process_start(&child, (char *[]){"sh", "-c", "kill -$WHICH $$", NULL},
                              (char *[]){"WHICH=USR1", NULL}, (int[]){-1, -1, -1}, 3, NULL));
    signal(SIGUSR1, SIG_DFL);
    assert_int_equal(process_reap(&child).signal, SIGUSR1);
}

/* The pipe ends only once the grandchild has. */
static void assert_group_ends(const char *script, bool kill_it)
{
    int ends[2];
    char byte = 0;
    assert_int_equal(pipe(ends), 0);
    process child = start_script(script, (int[]){-1, ends[1], -1}, 3);
    close(ends[1]);
    assert_int_equal(read(ends[0], &byte, 1), 1);
    assert_int_equal(getsid(child.pid), child.pid);
    if (kill_it) {
        process_kill(&child);
        assert_int_equal(read(ends[0], &byte, 1), 0);
    }
    assert_int_equal(process_reap(&child).signal, kill_it ? SIGKILL : 0);
    assert_int_equal(read(ends[0], &byte, 1), 0);
    close(ends[0]);
}

TEST(leaves_no_grandchild)
{
    assert_group_ends("sleep 100 & echo; wait", true);
    assert_group_ends("sleep 100 & echo", false);
}

TEST(sees_a_stop)
{
    process child = start_script("exec sleep 100", (int[]){-1, -1, -1}, 3);
    assert_false(process_is_stopped(&child));
    kill(child.pid, SIGSTOP);
    while (!process_is_stopped(&child))
        usleep(1000);
    assert_true(process_is_stopped(&child));
    kill(child.pid, SIGCONT);
    assert_false(process_is_stopped(&child));
    process_kill(&child);
    assert_int_equal(process_reap(&child).signal, SIGKILL);
}

TEST(bears_a_host_that_ignores_children)
{
    signal(SIGCHLD, SIG_IGN);
    process_end end = end_of("exit 3");
    signal(SIGCHLD, SIG_DFL);
    assert_true(end.signal == 0 && end.status == -1);
}

static void *read_mask(void *mask)
{
    pthread_sigmask(SIG_BLOCK, NULL, mask);
    return NULL;
}

TEST(threads_take_no_signal)
{
    pthread_t thread;
    sigset_t mask;
    assert_true(thread_start(&thread, read_mask, &mask, 4 * MIB, NULL));
    pthread_join(thread, NULL);
    assert_true(sigismember(&mask, SIGINT) && sigismember(&mask, SIGPIPE));
    read_mask(&mask);
    assert_false(sigismember(&mask, SIGINT));
}

TEST(splits_words_without_expanding)
{
    words list = {0};
    assert_true(words_split(&list, " -I'a b' \"-DX=\\\"q\\n\" c\\ d '' $HOME;* \n"));
    const char *expected[] = {"-Ia b", "-DX=\"q\\n", "c d", "", "$HOME;*"};
    assert_int_equal(list.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(list.items[i], expected[i]);
    assert_false(words_split(&list, "it's"));
    words_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(tells_how_it_ended),
        SCRATCH_TEST(names_a_missing_program),
        SCRATCH_TEST(permutes_colliding_descriptors),
        SCRATCH_TEST(resets_signals_and_takes_an_environment),
        SCRATCH_TEST(leaves_no_grandchild),
        SCRATCH_TEST(sees_a_stop),
        SCRATCH_TEST(bears_a_host_that_ignores_children),
        SCRATCH_TEST(threads_take_no_signal),
        SCRATCH_TEST(splits_words_without_expanding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
