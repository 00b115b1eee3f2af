/* A peer is run as `PROGRAM CASE [NUMBER...]`, and prints its seconds and its checksum. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { PEER_WORKERS = 2, PEER_NUMBERS = 4 };

typedef struct {
    const char *name;
    /* Calls peer_start once its input is ready and its threads are warm. */
    int64_t (*run)(const int64_t *numbers);
} peer_case;

static double peer_started;

static inline double peer_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline void peer_start(void)
{
    peer_started = peer_clock();
}

static inline int peer_main(int argc, char **argv, const peer_case *cases, size_t count)
{
    int64_t numbers[PEER_NUMBERS] = {0};
    for (int i = 2; i < argc && i < 2 + PEER_NUMBERS; i++)
        numbers[i - 2] = strtoll(argv[i], NULL, 10);
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(cases[i].name, argv[1]) == 0) {
            int64_t checksum = cases[i].run(numbers);
            printf("%.9f %" PRId64 "\n", peer_clock() - peer_started, checksum);
            return 0;
        }
    fprintf(stderr, "%s: no such case\n", argv[0]);
    return 2;
}

#endif
