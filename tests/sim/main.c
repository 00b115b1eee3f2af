/* sim [--verbose] COUNT | FIRST-LAST */
#include "sim.h"

#include <signal.h>
#include <unistd.h>

enum { SECONDS_A_SEED = 120, ENOUGH_FOR_ALL_FEATS = 1000 };

uint64_t feats[FEAT_COUNT];
static char replay[128];

static void print_replay(void)
{
    if (write(STDOUT_FILENO, replay, strlen(replay)) < 0)
        _exit(1);
}

/* AddressSanitizer calls this before it reports. */
// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*)
__attribute__((visibility("default"))) void __asan_on_error(void)
{
    print_replay();
}

static void on_signal(int number)
{
    print_replay();
    signal(number, SIG_DFL);
    raise(number);
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("# at %.6f s: %s\n", (double)sim.now / SECOND, must_vformat(format, arguments));
    va_end(arguments);
    print_replay();
    _exit(1);
}

static bool report_feats(bool all_are_due)
{
#define FEAT_NAME(name) #name,
    static const char *const names[] = {FEATS(FEAT_NAME)};
    bool all = true;
    for (size_t i = 0; i < FEAT_COUNT; i++) {
        printf("# %-16s%" PRIu64 "\n", names[i], feats[i]);
        all &= feats[i] > 0;
    }
    if (all_are_due)
        printf("%sok 2 - every rare path was taken\n", all ? "" : "not ");
    return all || !all_are_due;
}

int main(int argc, char **argv)
{
    sim.verbose = argc == 3 && strcmp(argv[1], "--verbose") == 0;
    char *end = "";
    uint64_t first = 1, last = argc == 2 + sim.verbose ? strtoull(argv[argc - 1], &end, 10) : 0;
    if (*end == '-') {
        first = last;
        last = strtoull(end + 1, &end, 10);
    }
    if (*end || last < first) {
        fputs("usage: sim [--verbose] COUNT | FIRST-LAST\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    signal(SIGSEGV, on_signal);
    signal(SIGABRT, on_signal);
    signal(SIGFPE, on_signal);
    signal(SIGALRM, on_signal);
    p3l_error *error = NULL;
    sim.arena = arena_create(&error);
    REQUIRE(sim.arena, "%s", error->message);
    for (uint64_t seed = first; seed <= last; seed++) {
        snprintf(replay, sizeof replay,
                 "not ok 1 - seed %" PRIu64 "; see it with: make sim V=1 SEEDS=%" PRIu64 "-%" PRIu64
                 "\n",
                 seed, seed, seed);
        alarm(SECONDS_A_SEED);
        simulate(seed);
    }
    arena_free(sim.arena);
    printf("ok 1 - seeds %" PRIu64 " to %" PRIu64 "\n", first, last);
    return !report_feats(last - first + 1 >= ENOUGH_FOR_ALL_FEATS);
}
