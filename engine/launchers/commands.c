#include "launchers/commands.h"

#include "transport/ticket.h"

#include <inttypes.h>
#include <unistd.h>

/* It has no terminal to ask for a password on. */
#define DEFAULT_SSH "ssh -o BatchMode=yes"
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@"

#define ADD_WORDS(list, ...) words_add_all(list, (const char *[]){__VA_ARGS__, NULL})

static void put_quoted(FILE *out, const char *word, bool is_first)
{
    /* As the first word, NAME=VALUE would be an assignment. */
    if (*word && !word[strspn(word, is_first ? PLAIN : PLAIN "=")]) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++)
        fprintf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
    fputc('\'', out);
}

char *shell_line(const words *arguments)
{
    char *line;
    size_t len;
    FILE *out = must_open_text(&line, &len);
    for (size_t i = 0; i < arguments->count; i++) {
        if (i > 0)
            fputc(' ', out);
        put_quoted(out, arguments->items[i], i == 0);
    }
    fclose(out);
    return line;
}

static void add_ssh(words *arguments, const cluster_plan *plan, const char *host, words *agent)
{
    char *line = shell_line(agent);
    words_free(agent);
    words_add(agent, line);
    free(line);
    words_split(arguments, plan->ssh ? plan->ssh : DEFAULT_SSH);
    words_add(arguments, host);
}

/* One step for each host, with all of the job's CPUs there, whatever the site's defaults. */
static void add_srun(words *arguments, const char *host)
{
    ADD_WORDS(arguments, "srun", "--nodelist", host, "--nodes=1", "--ntasks=1",
              "--ntasks-per-node=1", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none",
              "--export=ALL", "--input=all");
}

/* One for each host, since mpirun ends all of its ranks with the first. It passes stdin on only
 * to some, so the ticket goes in the environment. */
static void add_mpirun(launch_command *self, const cluster_plan *plan, const char *host,
                       const char *ticket_line)
{
    ADD_WORDS(&self->arguments, "mpirun", "--host", host, "-n", "1", "--bind-to", "none", "-x",
              TICKET_VARIABLE);
    if (plan->ssh)
        ADD_WORDS(&self->arguments, "--mca", "plm_rsh_agent", plan->ssh);
    char *setting =
        must_format(TICKET_VARIABLE "=%.*s", (int)strcspn(ticket_line, "\n"), ticket_line);
    ADD_WORDS(&self->environment, setting, "SLURM_OVERLAP=1");
    free(setting);
    for (char **next = environ; *next; next++)
        if (strncmp(*next, TICKET_VARIABLE "=", strlen(TICKET_VARIABLE "=")) != 0)
            words_add(&self->environment, *next);
}

launch_command launch_command_for(const cluster_plan *plan, const char *host, uint64_t serial,
                                  const char *ticket_line)
{
    launch_command self = {.reads_ticket = plan->launcher != LAUNCH_MPI};
    /* Half, so that the agent can say why it has not come before the driver gives up. */
    char number[24], patience[24];
    snprintf(patience, sizeof patience, "%" PRIu64, max_u64(plan->join_timeout / SECOND / 2, 1));
    snprintf(number, sizeof number, "%" PRIu64, serial);
    words agent = {0};
    ADD_WORDS(&agent, plan->program, "node", "--launched", number, "--name", host, "--join-timeout",
              patience);
    if (self.reads_ticket)
        ADD_WORDS(&agent, "--ticket", "-");
    if (plan->launcher == LAUNCH_SSH)
        add_ssh(&self.arguments, plan, host, &agent);
    else if (plan->launcher == LAUNCH_SLURM)
        add_srun(&self.arguments, host);
    else if (plan->launcher == LAUNCH_MPI)
        add_mpirun(&self, plan, host, ticket_line);
    words_add_all(&self.arguments, words_list(&agent));
    words_free(&agent);
    return self;
}

void launch_command_free(launch_command *self)
{
    words_free(&self->arguments);
    words_free(&self->environment);
}
