#include "scratch.h"

#include "runtime/file_source.h"

#include <sys/socket.h>

#define LINES(file) ((p3l_source){.kind = P3L_FROM_LINES, .path = file})
#define BLOCKS(file, bytes, whole)                                                                 \
    ((p3l_source){                                                                                 \
        .kind = P3L_FROM_BLOCKS, .path = file, .block_bytes = bytes, .whole_lines = whole})

static void print_items(FILE *out, const p3l_items *items)
{
    const p3l_bytes *item = items->data;
    for (size_t i = 0; i < items->count; i++) {
        fwrite(item[i].data, 1, item[i].len, out);
        fputc('|', out);
    }
}

/* Every item followed by a bar, then the error if there is one. */
static char *read_all(p3l_source source, uint64_t limit)
{
    char *text = NULL;
    size_t len = 0;
    FILE *out = must_open_text(&text, &len);
    p3l_error *error = NULL;
    file_source *file = file_source_open_limited(&source, limit, &error);
    for (p3l_items items; file && file_source_next(file, &items, &error) && items.count;)
        print_items(out, &items);
    if (error)
        fprintf(out, "%s: %s", error->kind, error->message);
    p3l_error_free(error);
    file_source_close(file);
    fclose(out);
    return text;
}

static void assert_read(p3l_source source, uint64_t limit, const char *expected)
{
    char *text = read_all(source, limit);
    assert_string_equal(text, expected);
    free(text);
}

/* Reads `content` from stdin in pieces of every size: a packet is never joined with the next. */
static void assert_cut(p3l_source source, uint64_t limit, const char *content, const char *expected)
{
    size_t len = strlen(content);
    for (size_t piece = 1; piece <= max_u64(len, 1); piece++) {
        int ends[2];
        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
        for (size_t at = 0; at < len; at += piece)
            assert_true(file_write_all(ends[1], content + at, min_u64(piece, len - at)));
        close(ends[1]);
        close(redirect(STDIN_FILENO, ends[0]));
        assert_read(source, limit, expected);
        assert_false(fcntl(STDIN_FILENO, F_GETFL) & O_NONBLOCK);
    }
}

TEST(cuts_lines_as_people_save_them)
{
    assert_cut(LINES("-"), GIB, "", "");
    assert_cut(LINES("-"), GIB, "\n\r\n", "||");
    assert_cut(LINES("-"), GIB, "a\r\n\nb\rc\nlàst", "a||b\rc|làst|");
    assert_cut(LINES("-"), GIB, "\xEF\xBB\xBF", "");
    assert_cut(LINES("-"), GIB, "\xEF\xBB\xBFx\r\n\xEF\xBB\xBF\n", "x|\xEF\xBB\xBF|");
    assert_cut(LINES("-"), GIB, "\xFF\xFEx\n",
               "source: cannot read stdin as lines: it is UTF-16 text; save it as UTF-8, or "
               "convert it with iconv");
}

TEST(cuts_blocks_by_content_alone)
{
    assert_cut(BLOCKS("-", 4, false), GIB, "\xFF\xFEx\r\nabcde", "\xFF\xFEx\r|\nabc|de|");
    assert_cut(BLOCKS("-", 4, false), GIB, "abcd", "abcd|");
    assert_cut(BLOCKS("-", 5, true), GIB, "a\nb\nc\nlong line\nabcd\nx\nyz",
               "a\nb\n|c\n|long line\n|abcd\n|x\nyz|");
    assert_cut(BLOCKS("-", 3, true), GIB, "a\nno newline", "a\n|no newline|");
}

TEST(refuses_an_item_past_the_limit)
{
#define TOO_LONG " is longer than the limit for an item, 4 bytes"
    assert_cut(LINES("-"), 4, "abcd\r\nabcde\nx\n",
               "abcd|source: cannot read stdin: line 2" TOO_LONG);
    assert_cut(BLOCKS("-", 2, true), 4, "abc\nabcd\n",
               "abc\n|source: cannot read stdin: the line in block 2" TOO_LONG);
    assert_read(LINES("/dev/zero"), 4, "source: cannot read /dev/zero: line 1" TOO_LONG);
    p3l_error *error = NULL;
    assert_null(file_source_open(&BLOCKS("-", P3L_MAX_ITEM_BYTES + 1, false), &error));
    assert_error(&error, "source", "4294967296");
    assert_null(file_source_open(&BLOCKS("-", 0, false), &error));
    assert_error(&error, "source", "blocks of 0 bytes");
}

TEST(reads_a_large_file)
{
    size_t len = 3 * MIB;
    char *content = must_alloc(len + 1), *expected = must_alloc(len + 1);
    unsigned seed = 7;
    for (size_t i = 0; i < len; i++) {
        bool ends_line = (i < MIB || i > 2 * MIB) && (rand_r(&seed) % 30 == 0 || i + 1 == len);
        content[i] = (char)(ends_line ? '\n' : 'a' + rand_r(&seed) % 26);
        expected[i] = (char)(ends_line ? '|' : content[i]);
    }
    write_text("big", content);
    assert_read(LINES("big"), GIB, expected);
    static const size_t sizes[] = {1000, 300000, 2 * MIB, GIB};
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        size_t size = sizes[i / 2], at = 0;
        char *text = read_all(BLOCKS("big", size, i % 2), GIB), *rest = text;
        for (const char *block; *(block = strsep(&rest, "|")); at += strlen(block)) {
            assert_memory_equal(block, content + at, strlen(block));
            assert_true(i % 2 ? block[strlen(block) - 1] == '\n'
                              : strlen(block) == min_u64(size, len - at));
        }
        assert_int_equal(at, len);
        free(text);
    }
    free(content);
    free(expected);
}

TEST(names_the_path_and_the_cause)
{
    assert_read(LINES("absent"), GIB, "source: cannot read absent: No such file or directory");
    assert_read(LINES("."), GIB, "source: cannot read .: Is a directory");
    /* Nothing is mapped at address 0. */
    assert_read(LINES("/proc/self/mem"), GIB,
                "source: cannot read /proc/self/mem: Input/output error");
}

static void *write_then_stop(void *file)
{
    usleep(20000);
    int fd = open("fifo", O_WRONLY);
    send_text(fd, "live\nunfinished");
    while (access("seen", F_OK) != 0)
        usleep(1000);
    file_source_stop(file);
    close(fd);
    return NULL;
}

TEST(follows_a_fifo_until_stopped)
{
    assert_int_equal(mkfifo("fifo", 0600), 0);
    file_source *file = file_source_open(&LINES("fifo"), NULL);
    pthread_t writer;
    assert_true(thread_start(&writer, write_then_stop, file, 0, NULL));
    p3l_items items;
    assert_true(file_source_next(file, &items, NULL));
    assert_int_equal(items.count, 1);
    assert_memory_equal(((const p3l_bytes *)items.data)->data, "live", 4);
    write_text("seen", "");
    assert_true(file_source_next(file, &items, NULL));
    assert_int_equal(items.count, 0);
    pthread_join(writer, NULL);
    file_source_close(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(cuts_lines_as_people_save_them), SCRATCH_TEST(cuts_blocks_by_content_alone),
        SCRATCH_TEST(refuses_an_item_past_the_limit), SCRATCH_TEST(reads_a_large_file),
        SCRATCH_TEST(names_the_path_and_the_cause),   SCRATCH_TEST(follows_a_fifo_until_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
