/* The command line of `p3l node`. */
#include "runtime/agent.h"

#include "base/machine_limits.h"
#include "launchers/plan.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <sodium.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: p3l node --ticket FILE [options]\n"
    "Joins the driver that wrote FILE (p3l run --ticket FILE), and works for it until it ends.\n"
    "\n"
    "  --ticket FILE            - is stdin; without it, the ticket is in " TICKET_VARIABLE "\n"
    "  --slots N                how many workers this host is good for (the CPUs available)\n"
    "  --name NAME              what errors call it (its host name)\n"
    "  --join-timeout SECONDS   how long the driver may take to answer (30)\n";

static bool parse_number(const char *name, uint64_t most, uint64_t *number, p3l_error **error)
{
    char *end;
    *number = strtoull(optarg, &end, 10);
    return (!*end && *number >= 1 && *number <= most) ||
           fail(error, "usage", "--%s takes a whole number from 1 to %ju, not '%s'", name,
                (uintmax_t)most, optarg);
}

static bool parse_timeout(uint64_t *timeout, p3l_error **error)
{
    char *end;
    double seconds = strtod(optarg, &end);
    return *end || seconds == 0
               ? fail(error, "usage", "--join-timeout takes seconds, not '%s'", optarg)
               : timeout_set(timeout, "join", seconds, error);
}

/* The first line, which is all that a launcher writes before it lets go. */
static bool read_ticket(ticket *out, const char *path, p3l_error **error)
{
    char line[LONGEST_TICKET + 1] = "";
    FILE *in = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    while (in && fgets(line, sizeof line, in) && !line[strspn(line, " \t\r\n")])
        continue;
    bool parsed = in && !ferror(in) ? ticket_parse(out, line, error)
                                    : fail(error, "usage", "cannot read the ticket %s: %s", path,
                                           strerror(errno));
    if (in && in != stdin)
        fclose(in);
    sodium_memzero(line, sizeof line);
    return parsed;
}

/* Kernels must not inherit it. */
static bool take_ticket(agent_options *self, const char *path, p3l_error **error)
{
    char *line = getenv(TICKET_VARIABLE);
    bool taken = path   ? read_ticket(&self->ticket, path, error)
                 : line ? ticket_parse(&self->ticket, line, error)
                        : fail(error, "usage", "it needs --ticket FILE, or " TICKET_VARIABLE);
    if (line)
        sodium_memzero(line, strlen(line));
    unsetenv(TICKET_VARIABLE);
    self->ends_with_stdin = self->launched && path;
    return taken;
}

static bool parse_options(agent_options *self, int argc, char **argv, bool *wants_help,
                          p3l_error **error)
{
    static const struct option known[] = {{"ticket", required_argument, NULL, 't'},
                                          {"slots", required_argument, NULL, 's'},
                                          {"name", required_argument, NULL, 'n'},
                                          {"launched", required_argument, NULL, 'l'},
                                          {"join-timeout", required_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    const char *path = NULL;
    uint64_t slots = cpus_available();
    optind = 0;
    for (int code; (code = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (code == '?' || code == ':')
            return fail(error, "usage",
                        code == ':' ? "%s needs an argument" : "unknown option '%s'",
                        argv[optind - 1]);
        if ((code == 's' && !parse_number("slots", P3L_MAX_NODES, &slots, error)) ||
            (code == 'j' && !parse_timeout(&self->join_timeout, error)) ||
            (code == 'l' && !parse_number("launched", INT64_MAX, &self->launched, error)))
            return false;
        path = code == 't' ? optarg : path;
        self->name = code == 'n' ? optarg : self->name;
        *wants_help |= code == 'h';
    }
    self->slots = (unsigned)slots;
    if (optind < argc)
        return fail(error, "usage", "it takes only options, such as --ticket FILE");
    return *wants_help || take_ticket(self, path, error);
}

int agent_main(int argc, char **argv, const p3l_provider *provider)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    agent_options options = {.name = host, .join_timeout = DEFAULT_JOIN_TIMEOUT};
    p3l_error *error = NULL;
    bool wants_help = false;
    int status = EXIT_SUCCESS;
    if (!parse_options(&options, argc, argv, &wants_help, &error)) {
        status = EXIT_USAGE;
    } else if (wants_help) {
        fputs(usage, stdout);
    } else {
        setenv("P3L_HOST", options.name, true);
        status = agent_run(&options, provider, &error) ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    if (error)
        fprintf(stderr, "p3l node: %s\n%s", error->message,
                status == EXIT_USAGE ? "Try 'p3l node --help'.\n" : "");
    p3l_error_free(error);
    ticket_free(&options.ticket);
    return status;
}
