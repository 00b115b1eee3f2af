/* For tests that work with files and processes: each runs in an empty folder, under a deadline. */
#ifndef P3L_TESTS_SCRATCH_H
#define P3L_TESTS_SCRATCH_H

#include "base/files.h"
#include "base/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail /* the engine has a function of that name */

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)
#define TEST(name) static void name(__attribute__((unused)) void **state)

enum { TEST_SECONDS = 60 };

static inline void run_program(char *const argv[])
{
    process_end end = {0};
    assert_true(process_run(argv, (int[]){-1, 1, 2}, 3, &end, NULL));
    assert_int_equal(end.signal, 0);
    assert_int_equal(end.status, 0);
}

static inline void shell(const char *script)
{
    run_program((char *[]){"sh", "-ec", (char *)script, NULL});
}

static inline int enter_scratch(void **state)
{
    alarm(TEST_SECONDS);
    char *folder = *state = must_strdup("/tmp/p3l tést $#-XXXXXX");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static inline int leave_scratch(void **state)
{
    run_program((char *[]){"rm", "-rf", *state, NULL});
    free(*state);
    return chdir("/");
}

/* The build tree, for its headers. */
static inline const char *test_prefix(void)
{
    const char *prefix = getenv("P3L_PREFIX");
    assert_non_null(prefix);
    return prefix;
}

static inline void write_bytes(const char *path, const void *data, size_t len)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    assert_true(file_write_all(fd, data, len));
    assert_int_equal(close(fd), 0);
}

static inline void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static inline void send_text(int fd, const char *text)
{
    assert_true(file_write_all(fd, text, strlen(text)));
}

static inline void assert_file(const char *path, const char *expected)
{
    size_t len = 0;
    char *text = file_read(path, GIB, &len);
    assert_non_null(text);
    assert_string_equal(text, expected);
    assert_int_equal(len, strlen(expected));
    free(text);
}

static inline int count_entries(const char *folder)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        print_error("\"%s\" is not in: %s\n", part, text);
    assert_non_null(strstr(text, part));
}

/* Frees the error. */
static inline void assert_error(p3l_error **error, const char *kind, const char *part)
{
    assert_non_null(*error);
    assert_contains((*error)->message, part);
    assert_string_equal((*error)->kind, kind);
    p3l_error_free(*error);
    *error = NULL;
}

static inline void assert_no_error(const p3l_error *error)
{
    assert_string_equal(error ? error->message : "", "");
}

/* Points `target` at `fd`, which is closed. Returns what to pass here to undo it. */
static inline int redirect(int target, int fd)
{
    fflush(NULL);
    int before = dup(target);
    assert_int_equal(dup2(fd, target), target);
    close(fd);
    return before;
}

/* For what could not be undone in this process. Returns the child's wait status. */
static inline int in_child(int (*run)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(TEST_SECONDS);
        _exit(run());
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

#endif
