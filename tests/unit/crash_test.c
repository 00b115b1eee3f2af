#include "scratch_plugin.h"

#include "nodes/crash.h"

#include <sys/mman.h>
#include <sys/resource.h>

/* clang-format off */
static const char faults[] = KERNEL_H
    "#include <pthread.h>\n#include <signal.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
    "#include <string.h>\n#include <sys/wait.h>\n#include <unistd.h>\n"
    "static inline int peek(int64_t at) { return *(volatile int *)at; }\n" /* line 9 */
    "__attribute__((noinline)) static int middle(int64_t at) { return peek(at) + 1; }\n"
    "static int dive(int n) { volatile char a[99] = {n}; return dive(n + 1) * a[0] - a[1]; }\n"
    "static int leap(size_t n) { volatile char pad[n]; pad[0] = 1; return pad[1]; }\n"
    "static int scribble(void) { char *volatile p = malloc(5000), *volatile q = malloc(5000);"
    "  free(p); free(p); return *q; }\n"
    "static int spawn(void) { if (!fork()) abort(); if (!fork()) exit(0);"
    "  while (wait(NULL) > 0); return 0; }\n"
    "static int clog(void) { int p[2]; pipe(p); dup2(p[1], 1);"
    "  setvbuf(stdout, malloc(1 << 22), _IOFBF, 1 << 22); printf(\"%2000000d\", 1); return 0; }\n"
    "static void *aside(void *at) { return (void *)(long)middle((int64_t)at); }\n"
    "static int thread(void) { pthread_t t; pthread_create(&t, NULL, aside, NULL);"
    "  return pthread_join(t, NULL); }\n"
    KERNEL("bad_read", "(printf(\"last words\"), middle(*in) + 1)")
    KERNEL("bad_call", "((int (*)(void))*in)() + 1")
    KERNEL("aborts", "(abort(), 0)")
    KERNEL("exits", "(printf(\"bye\"), exit(3), 0)")
    KERNEL("raises", "raise(*in) + 1")
    KERNEL("recurses", "dive(*in)")
    KERNEL("leaps", "leap(*in)")
    KERNEL("frees_twice", "scribble()")
    KERNEL("forks", "spawn()")
    KERNEL("threads", "thread()")
    KERNEL("clogs", "(clog(), abort(), 0)")
    KERNEL("wrecks_stdout", "(printf(\"x\"), memset(stdout, 0x40, sizeof *stdout + 8), peek(*in))");
/* clang-format on */

static struct {
    crash_note *note;
    const char *plugin, *kernel;
    int64_t item;
} job;

static void *work(void *unused)
{
    crash_watch(job.note);
    call_kernel(open_library(loader_new(), job.plugin, NULL), job.kernel, job.item);
    return unused;
}

/* Runs after the handler under test, and before a sanitizer's would count the dead job's memory. */
static void skip_leak_check(int status, void *unused)
{
    (void)unused;
    _exit(status);
}

static int be_a_node(void)
{
    on_exit(skip_leak_check, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    redirect(STDOUT_FILENO, creat("stdout", 0600));
    redirect(STDERR_FILENO, creat("stderr", 0600));
    pthread_t thread;
    return !thread_start(&thread, work, NULL, 2 * MIB, NULL) || pthread_join(thread, NULL);
}

/* Returns the wait status. */
static int run_kernel(const char *plugin, const char *kernel, int64_t item)
{
    memset(job.note, 0, sizeof *job.note);
    job.plugin = plugin, job.kernel = kernel, job.item = item;
    alarm(TEST_SECONDS);
    return in_child(be_a_node);
}

static void assert_crash(const char *kernel, int64_t item, int fatal, const char *frame)
{
    assert_int_equal(WTERMSIG(run_kernel("debug.so", kernel, item)), fatal);
    assert_contains(job.note->backtrace, frame);
}

static void assert_starts(const char *start)
{
    assert_contains(job.note->backtrace, start);
    assert_memory_equal(job.note->backtrace, start, strlen(start));
}

TEST(names_static_and_inlined_functions)
{
    assert_crash("bad_read", 0, SIGSEGV, "faults.c:9)\nmiddle (");
    assert_starts("peek (");
    assert_contains(job.note->backtrace, "\nbad_read (");
    assert_null(strstr(job.note->backtrace, "call_kernel"));
    assert_false(job.note->stack_overflow);
    assert_file("stdout", "last words");
}

TEST(names_functions_without_debug_information)
{
    assert_int_equal(WTERMSIG(run_kernel("plain.so", "bad_read", 0)), SIGSEGV);
    assert_starts("middle");
    assert_contains(job.note->backtrace, "bad_read");
}

TEST(dies_of_each_signal)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        assert_crash("raises", signals[i], signals[i], "\nraises (");
    assert_crash("aborts", 0, SIGABRT, "\naborts (");
    assert_crash("bad_call", 0, SIGSEGV, "bad_call (");
    assert_crash("threads", 0, SIGSEGV, "\nmiddle (");
}

TEST(traces_exit)
{
    int status = run_kernel("debug.so", "exits", 0);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 3);
    if (!getenv("P3L_SANITIZE")) /* which wraps exit */
        assert_starts("exit (");
    assert_contains(job.note->backtrace, "exits (");
    assert_file("stdout", "bye");
}

TEST(detects_stack_overflow)
{
    assert_crash("recurses", 0, SIGSEGV, "dive (");
    assert_true(job.note->stack_overflow);
    assert_crash("leaps", 16 * GIB, SIGSEGV, "leap (");
    assert_true(job.note->stack_overflow);
}

TEST(survives_broken_malloc_and_stdio)
{
    if (getenv("P3L_SANITIZE")) /* which replaces malloc, and may hold back the alarm */
        skip();
    assert_crash("frees_twice", 0, SIGABRT, "\nscribble (");
    assert_crash("wrecks_stdout", 0, SIGSEGV, "\nwrecks_stdout (");
    assert_crash("clogs", 0, SIGABRT, "\nclogs (");
}

TEST(ignores_a_kernels_children)
{
    assert_int_equal(run_kernel("debug.so", "forks", 0), 0);
    assert_string_equal(job.note->backtrace, "");
}

static int build_faults(void **state)
{
    job.note =
        mmap(NULL, sizeof *job.note, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job.note == MAP_FAILED || enter_scratch(state) != 0)
        return -1;
    build_plugin("faults.c", faults, "debug.so", "-O2");
    shell("strip --strip-debug debug.so -o plain.so");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_static_and_inlined_functions),
        cmocka_unit_test(names_functions_without_debug_information),
        cmocka_unit_test(dies_of_each_signal),
        cmocka_unit_test(traces_exit),
        cmocka_unit_test(detects_stack_overflow),
        cmocka_unit_test(survives_broken_malloc_and_stdio),
        cmocka_unit_test(ignores_a_kernels_children),
    };
    return cmocka_run_group_tests(tests, build_faults, leave_scratch);
}
