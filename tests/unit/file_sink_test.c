#include "scratch.h"

#include "runtime/file_sink.h"
#include "values/type.h"

#include <math.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define ITEMS(KIND, array) (&(p3l_items){TYPE(KIND), array, COUNT_OF(array)})

static file_sink *open_sink(const char *path, bool lines, p3l_error **error)
{
    return file_sink_open(&(p3l_sink){.kind = P3L_TO_FILE, .path = path, .lines = lines}, error);
}

static bool put_text(file_sink *sink, const char *text, p3l_error **error)
{
    p3l_bytes item[] = {{(char *)text, strlen(text)}};
    return file_sink_write(sink, ITEMS(BYTES, item), error);
}

static void finish(file_sink *sink)
{
    assert_true(file_sink_commit(sink, NULL));
    file_sink_close(sink);
}

static void write_through(const char *path, const char *text)
{
    file_sink *sink = open_sink(path, false, NULL);
    assert_true(sink && put_text(sink, text, NULL));
    finish(sink);
}

TEST(writes_lines_as_lua_would)
{
    file_sink *sink = open_sink("out", true, NULL);
    int64_t integers[] = {0, -12, INT64_MIN};
    double floats[] = {1, -0.0, 0.1, 0.1 + 0.2, 1e15, 100000000000001, -INFINITY, NAN};
    p3l_value values[] = {{.as.boolean = false, .kind = P3L_T_BOOLEAN},
                          {.as.f64 = 2.5, .kind = P3L_T_F64},
                          {.as.data = NULL, .kind = P3L_T_BYTES},
                          {.as.data = (int32_t[]){1, -2}, .kind = P3L_T_I32_ARRAY, .len = 2}};
    assert_true(file_sink_write(sink, ITEMS(I64, integers), NULL));
    assert_true(file_sink_write(sink, ITEMS(F64, floats), NULL));
    assert_true(file_sink_write(sink, ITEMS(VALUE, values), NULL));
    finish(sink);
    assert_file("out", "0\n-12\n-9223372036854775808\n"
                       "1.0\n-0.0\n0.1\n0.30000000000000004\n1e+15\n100000000000001.0\n-inf\nnan\n"
                       "false\n2.5\n\n1 -2\n");
}

TEST(writes_raw_bytes_and_refuses_the_rest)
{
    file_sink *sink = open_sink("out", false, NULL);
    p3l_i32_array arrays[] = {{(int32_t[]){0x61616161, 0x62626262}, 2}};
    int64_t numbers[] = {1};
    p3l_value tables[] = {{.as.data = "\x90", .kind = P3L_T_TABLE, .len = 1}};
    p3l_error *error = NULL;
    assert_true(file_sink_write(sink, ITEMS(I32_ARRAY, arrays), NULL));
    assert_false(file_sink_write(sink, ITEMS(I64, numbers), &error));
    assert_error(&error, "sink", "lines=true");
    assert_false(file_sink_write(sink, ITEMS(VALUE, tables), &error));
    assert_error(&error, "sink", "a table to out");
    finish(sink);
    assert_file("out", "aaaabbbb");
}

TEST(keeps_items_of_every_size_in_order)
{
    unsigned seed = 3;
    for (int lines = 0; lines <= 1; lines++) {
        file_sink *sink = open_sink("out", lines, NULL);
        char *expected = NULL;
        size_t total = 0;
        FILE *copy = must_open_text(&expected, &total);
        for (int i = 0; i < 200; i++) {
            int width = (1 << rand_r(&seed) % 20) - rand_r(&seed) % 2;
            char *text = must_format("%*d", width, i);
            assert_true(put_text(sink, text, NULL));
            fprintf(copy, lines ? "%s\n" : "%s", text);
            free(text);
        }
        fclose(copy);
        finish(sink);
        assert_file("out", expected);
        free(expected);
    }
}

TEST(takes_the_name_only_on_commit)
{
    shell("mkdir real; printf old > real/out; chmod 640 real/out; ln -s real/out link;"
          "ln -s new real/dangling");
    file_sink *sink = open_sink("link", false, NULL);
    assert_true(put_text(sink, "abandoned", NULL));
    file_sink_close(sink);
    assert_file("real/out", "old");
    assert_int_equal(count_entries("real"), 2);

    write_through("link", "new");
    write_through("real/dangling", "");
    assert_file("real/out", "new");
    assert_file("real/new", "");
    assert_int_equal(count_entries("real"), 3);
    shell("test -L link; test $(stat -c %a real/out) = 640");
}

static int die_while_writing(void)
{
    put_text(open_sink("out", false, NULL), must_format("%1000000d", 1), NULL);
    return raise(SIGKILL);
}

TEST(leaves_nothing_when_killed)
{
    int unnamed = open(".", O_TMPFILE | O_WRONLY, 0600);
    assert_int_equal(WTERMSIG(in_child(die_while_writing)), SIGKILL);
    assert_int_equal(access("out", F_OK), -1);
    assert_int_equal(count_entries("."), unnamed < 0);
    close(unnamed);
}

static int outgrow_the_disk(void)
{
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
    file_sink *sink = open_sink("out", false, NULL);
    p3l_error *error = NULL;
    bool written = put_text(sink, "too much", &error) && file_sink_commit(sink, &error);
    file_sink_close(sink);
    return written || !strstr(error->message, "out: File too large");
}

TEST(names_the_path_and_the_cause)
{
    p3l_error *error = NULL;
    assert_null(open_sink("no/where", false, &error));
    assert_error(&error, "sink", "no/where: No such file");
    assert_null(open_sink(".", false, &error));
    assert_error(&error, "sink", "Is a directory");
    file_sink *sink = open_sink("/dev/full", false, NULL);
    assert_false(put_text(sink, "x", &error));
    assert_error(&error, "sink", "/dev/full: No space left");
    assert_false(file_sink_commit(sink, NULL));
    file_sink_close(sink);
    assert_int_equal(in_child(outgrow_the_disk), 0);
    assert_int_equal(count_entries("."), 0);
}

TEST(writes_stdout_in_place_after_the_hosts_output)
{
    write_text("log", "earlier ");
    int saved = redirect(STDOUT_FILENO, open("log", O_WRONLY | O_APPEND));
    printf("host ");
    write_through("-", "dash ");
    write_through("/dev/stdout", "device");
    close(redirect(STDOUT_FILENO, saved));
    assert_file("log", "earlier host dash device");
}

static void *write_for_ever(void *sink)
{
    char *text = must_format("%3000000d", 1);
    p3l_error *error = NULL;
    while (put_text(sink, text, &error))
        continue;
    free(text);
    return error;
}

static void assert_write_ends(int ends[2], bool by_stop)
{
    char *path = must_format("/dev/fd/%d", ends[1]);
    file_sink *sink = open_sink(path, false, NULL);
    pthread_t writer;
    assert_true(thread_start(&writer, write_for_ever, sink, 0, NULL));
    poll(&(struct pollfd){ends[0], POLLIN}, 1, -1);
    assert_false(fcntl(ends[1], F_GETFL) & O_NONBLOCK);
    if (by_stop)
        file_sink_stop(sink);
    else
        close(ends[0]);
    p3l_error *error = NULL;
    pthread_join(writer, (void **)&error);
    assert_error(&error, by_stop ? "sink" : "pipe", path);
    file_sink_close(sink);
    assert_int_equal(close(ends[1]), 0);
    free(path);
}

TEST(a_blocked_write_ends_with_a_stop_or_the_reader)
{
    int ends[2];
    for (int by_stop = 0; by_stop <= 1; by_stop++) {
        assert_int_equal(pipe(ends), 0);
        assert_write_ends(ends, by_stop);
    }
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    assert_write_ends(ends, true);
}

TEST(waits_for_the_reader_of_a_fifo)
{
    assert_int_equal(mkfifo("fifo", 0600), 0);
    file_sink *sink = open_sink("fifo", true, NULL);
    file_sink_stop(sink);
    assert_false(file_sink_commit(sink, NULL));
    file_sink_close(sink);

    sink = open_sink("fifo", true, NULL);
    process reader;
    assert_true(process_start(&reader, (char *[]){"sh", "-c", "head -n 1 fifo > got", NULL}, NULL,
                              (int[]){-1, 1, 2}, 3, NULL));
    assert_true(put_text(sink, "live", NULL));
    assert_int_equal(process_reap(&reader).status, 0);
    assert_file("got", "live\n");
    finish(sink);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(writes_lines_as_lua_would),
        SCRATCH_TEST(writes_raw_bytes_and_refuses_the_rest),
        SCRATCH_TEST(keeps_items_of_every_size_in_order),
        SCRATCH_TEST(takes_the_name_only_on_commit),
        SCRATCH_TEST(leaves_nothing_when_killed),
        SCRATCH_TEST(names_the_path_and_the_cause),
        SCRATCH_TEST(writes_stdout_in_place_after_the_hosts_output),
        SCRATCH_TEST(a_blocked_write_ends_with_a_stop_or_the_reader),
        SCRATCH_TEST(waits_for_the_reader_of_a_fifo),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
