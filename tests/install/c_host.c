/* A host of the installed C library. Runs the one test that its argument names. */
#include <p3l/p3l.h>

#include <dirent.h>
#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define PLUGIN "./kernels.so"
#define PATIENCE 30.0 /* seconds */

/* The engine has functions of these names inside. Linking libp3l.a must not notice. */
int fail_with, must_alloc, now_ns, mp_type_hint, backtrace_create_state;

typedef struct program {
    p3l_engine *engine;
    p3l_skeleton *farm;
} program;

static void expect_no(p3l_error *const *error)
{
    if (*error)
        fail_msg("%s: %s", (*error)->kind, (*error)->message);
}

static program farm_of(const char *kernel)
{
    p3l_error *error = NULL;
    p3l_engine *engine = p3l_engine_new(NULL, &error);
    expect_no(&error);
    p3l_load(engine, PLUGIN, NULL, &error);
    expect_no(&error);
    p3l_skeleton *body = p3l_seq(engine, kernel, NULL, &error);
    expect_no(&error);
    p3l_shape shape = {.pattern = P3L_S_FARM, .parts = &body, .count = 1, .workers = 2};
    p3l_skeleton *farm = p3l_compose(&shape, &error);
    expect_no(&error);
    p3l_skeleton_free(body);
    return (program){engine, farm};
}

static void program_free(program self)
{
    p3l_skeleton_free(self.farm);
    p3l_engine_free(self.engine);
}

static p3l_run *start(program self, const p3l_source *source, const p3l_options *options)
{
    p3l_error *error = NULL;
    p3l_run *run = p3l_start(self.engine, self.farm, source, NULL, options, &error);
    expect_no(&error);
    return run;
}

static p3l_run *start_counting(program self, uint64_t count)
{
    return start(self, &(p3l_source){.kind = P3L_FROM_RANGE, .range = {1, 1, count}}, NULL);
}

static p3l_status push(p3l_run *run, int64_t item, double timeout)
{
    return p3l_push(run, &(p3l_items){p3l_type_of(P3L_T_I64), &item, 1}, timeout);
}

static p3l_status pull(p3l_run *run, p3l_items *items, double timeout)
{
    return p3l_pull(run, p3l_type_of(P3L_T_I64), items, timeout);
}

/* Pulls once. The results must go on with the squares after the `*seen`th. */
static p3l_status pull_squares(p3l_run *run, int64_t *seen, double timeout)
{
    p3l_items items;
    p3l_status status = pull(run, &items, timeout);
    for (size_t i = 0; status == P3L_READY && i < items.count; i++) {
        ++*seen;
        assert_int_equal(((const int64_t *)items.data)[i], *seen * *seen);
    }
    return status;
}

static void expect_squares(p3l_run *run, int64_t count, p3l_status end)
{
    int64_t seen = 0;
    p3l_status status;
    while ((status = pull_squares(run, &seen, PATIENCE)) == P3L_READY)
        continue;
    if (status == P3L_FAILED && end != P3L_FAILED)
        fail_msg("%s", p3l_run_error(run)->message);
    assert_int_equal(status, end);
    assert_int_equal(seen, count);
}

static void run_squares(program self, int64_t count)
{
    p3l_run *run = start_counting(self, (uint64_t)count);
    expect_squares(run, count, P3L_CLOSED);
    p3l_run_free(run);
}

enum { MANY = 100003 };

static void *push_many(void *run)
{
    for (int64_t i = 1; i <= MANY; i++)
        assert_int_equal(push(run, i, -1), P3L_READY);
    p3l_finish(run, NULL);
    return NULL;
}

static void pushes_and_pulls_blocking(void **state)
{
    (void)state;
    program squares = farm_of("square");
    p3l_run *run = start(squares, NULL, &(p3l_options){.window = 1000});
    pthread_t feeder;
    assert_int_equal(pthread_create(&feeder, NULL, push_many, run), 0);
    expect_squares(run, MANY, P3L_CLOSED);
    pthread_join(feeder, NULL);
    p3l_run_free(run);
    program_free(squares);
}

static void pushes_and_pulls_from_an_event_loop(void **state)
{
    (void)state;
    enum { WINDOW = 16, COUNT = 2000 };
    program squares = farm_of("square");
    p3l_run *run = start(squares, NULL, &(p3l_options){.window = WINDOW});
    int64_t pushed = 0, seen = 0;
    assert_int_equal(pull_squares(run, &seen, 0), P3L_AGAIN);
    while (pushed <= WINDOW && push(run, pushed + 1, 0.1) == P3L_READY)
        pushed++;
    assert_int_equal(pushed, WINDOW);

    for (p3l_status status = P3L_AGAIN; status != P3L_CLOSED;) {
        int events = P3L_CAN_PULL | (pushed < COUNT ? P3L_CAN_PUSH : 0);
        struct pollfd wake = {.fd = p3l_run_fd(run, events), .events = POLLIN};
        assert_int_equal(poll(&wake, 1, (int)PATIENCE * 1000), 1);
        while (pushed < COUNT && push(run, pushed + 1, 0) == P3L_READY)
            if (++pushed == COUNT)
                p3l_finish(run, NULL);
        while ((status = pull_squares(run, &seen, 0)) == P3L_READY)
            continue;
        assert_int_not_equal(status, P3L_FAILED);
    }
    assert_int_equal(seen, COUNT);
    p3l_run_free(run);
    program_free(squares);
}

static void reads_a_kernels_error(void **state)
{
    (void)state;
    program squares = farm_of("square");
    const int64_t inputs[] = {1, 2, -3, 4};
    p3l_source source = {.kind = P3L_FROM_ITEMS, .items = {p3l_type_of(P3L_T_I64), inputs, 4}};
    p3l_run *run = start(squares, &source, NULL);
    expect_squares(run, 2, P3L_FAILED);
    const p3l_error *error = p3l_run_error(run);
    assert_string_equal(error->kind, "kernel");
    assert_non_null(strstr(error->message, "-3 is negative"));
    assert_non_null(strstr(error->stage, "square"));
    assert_int_equal(error->item, 3);
    assert_int_equal(error->value.as.i64, -3);
    p3l_run_free(run);
    program_free(squares);
}

static void outlives_a_kernels_crash(void **state)
{
    (void)state;
    program crashing = farm_of("crash_on_three");
    p3l_run *run = start_counting(crashing, 5);
    p3l_items items;
    p3l_status status;
    size_t delivered = 0;
    while ((status = pull(run, &items, PATIENCE)) == P3L_READY)
        delivered += items.count;
    assert_int_equal(status, P3L_FAILED);
    assert_int_equal(delivered, 2);
    assert_string_equal(p3l_run_error(run)->kind, "crash");
    assert_int_equal(p3l_run_error(run)->item, 3);
    assert_int_equal(p3l_run_error(run)->signal, SIGSEGV);
    p3l_run_free(run);
    program_free(crashing);
}

static void finds_the_bundled_kernels(void **state)
{
    (void)state;
    p3l_error *error = NULL;
    p3l_engine *engine = p3l_engine_new(NULL, NULL);
    p3l_skeleton *pixel = p3l_seq(engine, "color_pixel", NULL, &error);
    expect_no(&error);
    p3l_skeleton_free(pixel);
    assert_null(p3l_seq(engine, "colour_pixel", NULL, &error));
    assert_non_null(strstr(error->message, "color_pixel"));
    p3l_error_free(error);
    p3l_engine_free(engine);
}

static void reads_statistics(void **state)
{
    (void)state;
    program squares = farm_of("square");
    p3l_run *run = start_counting(squares, MANY);
    expect_squares(run, MANY, P3L_CLOSED);
    p3l_stats *stats = p3l_run_stats(run);
    p3l_run_free(run);
    program_free(squares);

    assert_int_equal(stats->expected, MANY);
    assert_int_equal(stats->consumed, MANY);
    uint64_t squared = 0;
    for (unsigned i = 0; i < stats->stage_count; i++)
        if (strstr(stats->stages[i].name, "square"))
            squared += stats->stages[i].total.items;
    assert_int_equal(squared, MANY);
    p3l_stats_free(stats);
}

static void expect_no_children(void)
{
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(errno, ECHILD);
}

static void *cancel_soon(void *run)
{
    usleep(50000);
    p3l_cancel(run);
    return NULL;
}

static void cancels_from_another_thread(void **state)
{
    (void)state;
    program stuck = farm_of("never_return");
    p3l_run *run = start_counting(stuck, P3L_ENDLESS);
    pthread_t canceller;
    assert_int_equal(pthread_create(&canceller, NULL, cancel_soon, run), 0);
    expect_squares(run, 0, P3L_FAILED);
    assert_string_equal(p3l_run_error(run)->kind, "interrupt");
    pthread_join(canceller, NULL);
    p3l_run_free(run);
    program_free(stuck);
    expect_no_children();
}

static void keeps_two_engines_apart(void **state)
{
    (void)state;
    program first = farm_of("square"), second = farm_of("square");
    p3l_engine *empty = p3l_engine_new(NULL, NULL);
    assert_null(p3l_seq(empty, "crash_on_three", NULL, NULL));
    p3l_engine_free(empty);

    p3l_run *endless = start_counting(first, P3L_ENDLESS);
    p3l_run *pushed = start(second, NULL, NULL);
    int64_t seen = 0;
    assert_int_equal(push(pushed, 1, PATIENCE), P3L_READY);
    assert_int_equal(pull_squares(endless, &seen, PATIENCE), P3L_READY);
    p3l_run_free(endless);
    program_free(first);

    assert_int_equal(push(pushed, 2, PATIENCE), P3L_READY);
    p3l_finish(pushed, NULL);
    expect_squares(pushed, 2, P3L_CLOSED);
    p3l_run_free(pushed);
    program_free(second);
}

static void *run_an_engine(void *unused)
{
    program squares = farm_of("square");
    run_squares(squares, MANY);
    program_free(squares);
    return unused;
}

static void *run_on_a_shared_engine(void *squares)
{
    run_squares(*(program *)squares, MANY);
    return NULL;
}

static void serves_many_threads(void **state)
{
    (void)state;
    program shared = farm_of("square");
    pthread_t threads[6];
    for (int i = 0; i < 6; i++)
        assert_int_equal(pthread_create(&threads[i], NULL,
                                        i % 2 ? run_an_engine : run_on_a_shared_engine, &shared),
                         0);
    for (int i = 0; i < 6; i++)
        pthread_join(threads[i], NULL);
    run_squares(shared, 10); /* its workers outlive the thread that started them */
    program_free(shared);
}

static pid_t main_thread;
static atomic_int signals_on_main_thread, signals_elsewhere;

static void count_signal(int number)
{
    (void)number;
    ++*(gettid() == main_thread ? &signals_on_main_thread : &signals_elsewhere);
}

static void leaves_the_hosts_signals_and_children_alone(void **state)
{
    (void)state;
    main_thread = gettid();
    const int handled[] = {SIGALRM, SIGCHLD, SIGINT, SIGTERM, SIGPIPE, SIGSEGV, SIGUSR1};
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaction(handled[i], &(struct sigaction){.sa_handler = count_signal}, NULL);
    pid_t child = fork();
    if (child == 0)
        _exit(42);

    /* Without SA_RESTART, this interrupts every call that waits. */
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    program squares = farm_of("square");
    run_squares(squares, 10 * MANY);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++) {
        struct sigaction now;
        sigaction(handled[i], NULL, &now);
        assert_true(now.sa_handler == count_signal);
    }
    program_free(squares);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

    assert_true(signals_on_main_thread > 0);
    assert_int_equal(signals_elsewhere, 0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 42);
    expect_no_children();
}

static void works_in_a_host_that_ignores_children(void **state)
{
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    run_an_engine(NULL);
}

static void keeps_the_hosts_descriptors_from_workers(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    program squares = farm_of("square");
    run_squares(squares, 10);
    close(ends[1]);
    assert_int_equal(poll(&(struct pollfd){.fd = ends[0]}, 1, 0), 1); /* no writer is left */
    program_free(squares);
}

static size_t entries_of(const char *path)
{
    DIR *folder = opendir(path);
    size_t count = 0;
    while (folder && readdir(folder))
        count++;
    assert_true(folder && closedir(folder) == 0);
    return count;
}

static size_t mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    for (int c; maps && (c = getc(maps)) != EOF;)
        count += c == '\n';
    assert_true(maps && fclose(maps) == 0);
    return count;
}

/* /proc lists a thread for a moment after it has been joined. */
static size_t threads_once_down_to(size_t expected)
{
    double deadline = p3l_clock() + 2;
    while (entries_of("/proc/self/task") - 2 > expected && p3l_clock() < deadline)
        usleep(1000);
    return entries_of("/proc/self/task") - 2;
}

static void cycle_engines(int count)
{
    for (int i = 0; i < count; i++) {
        program squares = farm_of("square");
        run_squares(squares, 1);
        program_free(squares);
    }
}

static void leaks_nothing_in_a_thousand_engines(void **state)
{
    (void)state;
    enum { CYCLES = 1000 };
    char temporary[] = "cycles-XXXXXX";
    assert_non_null(mkdtemp(temporary));
    char *absolute = realpath(temporary, NULL);
    setenv("TMPDIR", absolute, 1);
    free(absolute);
    size_t descriptors = entries_of("/proc/self/fd");
    cycle_engines(20); /* libc keeps some stacks and arenas for good */
    size_t bytes = mallinfo2().uordblks, maps = mappings();

    cycle_engines(CYCLES);
    /* The least that malloc hands out is 32 bytes, so a leak in every fourth cycle would show. */
    assert_in_range(mallinfo2().uordblks, 0, bytes + 8 * CYCLES - 1);
    assert_in_range(mappings(), 0, maps + 16);
    assert_int_equal(entries_of("/proc/self/fd"), descriptors);
    assert_int_equal(threads_once_down_to(1), 1);
    expect_no_children();
    assert_int_equal(rmdir(temporary), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pushes_and_pulls_blocking),
        cmocka_unit_test(pushes_and_pulls_from_an_event_loop),
        cmocka_unit_test(reads_a_kernels_error),
        cmocka_unit_test(outlives_a_kernels_crash),
        cmocka_unit_test(finds_the_bundled_kernels),
        cmocka_unit_test(reads_statistics),
        cmocka_unit_test(cancels_from_another_thread),
        cmocka_unit_test(keeps_two_engines_apart),
        cmocka_unit_test(serves_many_threads),
        cmocka_unit_test(leaves_the_hosts_signals_and_children_alone),
        cmocka_unit_test(works_in_a_host_that_ignores_children),
        cmocka_unit_test(keeps_the_hosts_descriptors_from_workers),
        cmocka_unit_test(leaks_nothing_in_a_thousand_engines),
    };
    if (argc != 2)
        return 2;
    cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
