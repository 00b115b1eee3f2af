#include "nodes/worker.h"

#include "base/machine_limits.h"
#include "build_id.h"
#include "nodes/node.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ARG_FLAG = 1, ARG_IDENTITY, ARG_NUMBERS, ARG_TITLE, ARG_COUNT };

char *node_identity(const p3l_provider *provider)
{
    return must_format("%s+%.16s%s%s", P3L_VERSION, P3L_BUILD_ID, provider ? "," : "",
                       provider ? provider->name : "");
}

bool worker_start(process *started, const worker_order *order, p3l_error **error)
{
    char title[TITLE_SIZE];
    snprintf(title, sizeof title, "%-*s", TITLE_SIZE - 1, "idle");
    char *numbers = must_format("%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, order->number,
                                order->slot, order->stack_bytes, order->cpu);
    char *argv[] = {
        (char *)order->program, "node", "--worker", (char *)order->identity, numbers, title, NULL};
    bool running = process_start(started, argv, NULL, order->fds, NODE_FDS, error);
    free(numbers);
    return running;
}

bool worker_is_asked_for(int argc, char **argv)
{
    return argc == ARG_COUNT && strcmp(argv[ARG_FLAG], "--worker") == 0;
}

/* A node with a provider can serve a driver that has none. */
static bool check_identity(const char *expected, const p3l_provider *provider, p3l_error **error)
{
    char *own = node_identity(strchr(expected, ',') ? provider : NULL);
    bool same = strcmp(own, expected) == 0 ||
                fail(error, "launch", "it is p3l %s, but the driver is p3l %s", own, expected);
    free(own);
    return same;
}

static bool serve(char **argv, const p3l_provider *provider, p3l_error **error)
{
    if (!check_identity(argv[ARG_IDENTITY], provider, error))
        return false;
    uint64_t numbers[4];
    char *cursor = argv[ARG_NUMBERS];
    for (size_t i = 0; i < COUNT_OF(numbers); i++, cursor += *cursor == ',')
        numbers[i] = strtoull(cursor, &cursor, 10);
    if (numbers[3])
        cpu_bind(getpid(), (unsigned)numbers[3] - 1);
    for (int fd = FD_ARENA; fd < NODE_FDS; fd++)
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    setvbuf(stdout, NULL, _IOLBF, 0);

    arena *mapped = arena_attach(FD_ARENA, error);
    void *context = mapped ? post_context_new(error) : NULL;
    post listening;
    if (!context || !post_open(&listening, context, NULL, error) ||
        !post_listen(&listening, 0, FD_LISTENER, error))
        return false;
    node_config config = {numbers[0],
                          mapped,
                          (node_slot *)(mapped->writable + numbers[1]),
                          provider,
                          numbers[2],
                          FD_LIFELINE,
                          .title =
                              strlen(argv[ARG_TITLE]) + 1 == TITLE_SIZE ? argv[ARG_TITLE] : NULL};
    node *self = node_new(&config, listening, error);
    if (!self || !node_start(self, error))
        return false;
    node_serve(self);
    return true;
}

int worker_main(char **argv, const p3l_provider *provider)
{
    p3l_error *error = NULL;
    if (!serve(argv, provider, &error))
        send(FD_LIFELINE, error->message, strlen(error->message), MSG_NOSIGNAL);
    _exit(1);
}
