/*
 * p3l inside a C program, with no Lua: a farm over a range, whose results come back in order.
 *
 *     cc host.c $(pkg-config --cflags --libs p3l) -o host && ./host
 */
#include <p3l/p3l.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LIMIT = 1000 };

static void stop_on(const p3l_error *error)
{
    if (error) {
        fprintf(stderr, "%s error: %s\n", error->kind, error->message);
        exit(1);
    }
}

int main(void)
{
    p3l_error *error = NULL;
    p3l_engine *engine = p3l_engine_new(NULL, &error);
    stop_on(error);
    p3l_load(engine, "collatz.c", NULL, &error);
    stop_on(error);

    p3l_skeleton *count = p3l_seq(engine, "collatz_steps", NULL, &error);
    stop_on(error);
    p3l_shape shape = {.pattern = P3L_S_FARM, .parts = &count, .count = 1};
    p3l_skeleton *farm = p3l_compose(&shape, &error);
    stop_on(error);

    p3l_source starts = {.kind = P3L_FROM_RANGE,
                         .range = {.first = 1, .step = 1, .count = LIMIT - 1}};
    p3l_run *run = p3l_start(engine, farm, &starts, NULL, NULL, &error);
    stop_on(error);

    int64_t start = 1, best_start = 1, best_steps = 0;
    p3l_items results;
    p3l_status status;
    while ((status = p3l_pull(run, p3l_type_of(P3L_T_I64), &results, -1)) == P3L_READY) {
        const int64_t *steps = results.data;
        for (size_t i = 0; i < results.count; i++, start++) {
            if (steps[i] > best_steps) {
                best_steps = steps[i];
                best_start = start;
            }
        }
    }
    if (status == P3L_FAILED)
        stop_on(p3l_run_error(run));
    printf("%" PRId64 " takes %" PRId64 " steps, the most below %d\n", best_start, best_steps,
           LIMIT);

    p3l_run_free(run);
    p3l_skeleton_free(farm);
    p3l_skeleton_free(count);
    p3l_engine_free(engine);
    return 0;
}
