#include "command/options.h"

#include <p3l/p3l.h>

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <lualib.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LUA_JITLIBNAME
#include <luajit.h>
#define VM_NAME LUAJIT_VERSION
#define MAX_SEED (UINT64_C(1) << 53)
#else
#define VM_NAME LUA_RELEASE
#define MAX_SEED UINT64_MAX
#endif

#define MIN_STACK (UINT64_C(1) << 16)
#define MAX_STACK (UINT64_C(1) << 40)

enum { RUN = 1, REPL = 2, BUILD = 4, KERNELS = 8, ANY = RUN | REPL | BUILD | KERNELS };

typedef struct subcommand {
    const char *name;
    unsigned bit;
} subcommand;

static const subcommand subcommands[] = {
    {"run", RUN}, {"repl", REPL}, {"build", BUILD}, {"kernels", KERNELS}};

typedef struct option_spec option_spec;
/* Pushes the value that Lua gets for an option, given its argument. */
typedef void option_reader(lua_State *L, const option_spec *option, const char *text);

struct option_spec {
    const char *name;
    char letter;
    unsigned subcommands;
    const char *argument; /* NULL if it takes none */
    option_reader *read;
    const char *help;
};

static option_reader read_flag, read_text, read_list, read_degree, read_seed, read_seconds,
    read_size, show_help, show_version;

static const option_spec options[] = {
    {"execute", 'e', RUN, "CODE", read_text, "run CODE instead of a script"},
    {"sequential", 0, RUN | REPL, NULL, read_flag, "run in one process, for gdb and valgrind"},
    {"workers", 0, RUN | REPL, "N", read_degree, "the default degree (the CPUs available)"},
    {"seed", 0, RUN | REPL, "N", read_seed, "fix the kernels' random streams"},
    {"plugin", 0, RUN | REPL, "FILE", read_list, "load a .so or .c file of kernels; repeatable"},
    {"bind", 0, RUN | REPL, NULL, read_flag, "pin each worker to a CPU"},
    {"stack", 0, RUN | REPL, "SIZE", read_size, "the kernels' stack, such as 64M or 2G (256M)"},
    {"check", 0, RUN | REPL, NULL, read_flag, "run in both modes and report the first difference"},
    {"explain", 0, RUN | REPL, NULL, read_flag, "print each process graph as it starts"},
    {"stats", 0, RUN | REPL, NULL, read_flag, "print where the time went, and what to try"},
    {"profile", 0, RUN | REPL, "FILE.html", read_text, "write a page of graphs and timelines"},
    {"trace", 0, RUN | REPL, "FILE.json", read_text, "write a trace for Perfetto"},
    {"hosts", 0, RUN | REPL, "A,B:8", read_text, "run the workers on these hosts and slots"},
    {"hostfile", 0, RUN | REPL, "FILE", read_text, "or on those of a file, one a line"},
    {"launcher", 0, RUN | REPL, "NAME", read_text, "local, ssh, slurm or mpi"},
    {"ssh", 0, RUN | REPL, "COMMAND", read_text, "how to log in, such as 'ssh -p 2222'"},
    {"remote-p3l", 0, RUN | REPL, "PATH", read_text, "where p3l is on those hosts (as here)"},
    {"interface", 0, RUN | REPL, "NAME", read_text, "the interface, address or subnet to use"},
    {"ports", 0, RUN | REPL, "LOW-HIGH", read_text, "the TCP ports that may be used (any)"},
    {"join-timeout", 0, RUN | REPL, "SECONDS", read_seconds,
     "how long hosts may take to start (30)"},
    {"host-timeout", 0, RUN | REPL, "SECONDS", read_seconds, "how long a host may be silent (10)"},
    {"ticket", 0, RUN | REPL, "FILE", read_text, "write what 'p3l node' needs to join"},
    {"output", 'o', BUILD, "FILE.so", read_text, "the plugin to write (the first source's name)"},
    {"help", 'h', ANY, NULL, show_help, "print this help"},
    {"version", 0, ANY, NULL, show_version, "print the version"},
};

enum { OPTION_COUNT = sizeof options / sizeof *options, FIRST_LONG_CODE = 256 };

static const char synopsis[] =
    "Usage: p3l run [options] SCRIPT [ARG...]     run a Lua program (- is stdin)\n"
    "       p3l run [options] -e CODE [ARG...]\n"
    "       p3l repl [options]                    compose, time and reshape at a prompt\n"
    "       p3l build FILE.c... [-o FILE.so] [-- CC-FLAGS]\n"
    "       p3l kernels [PLUGIN]                  list kernels and their types\n"
    "       p3l node --ticket FILE [--slots N] [--name NAME]     join a run by hand\n";

static const char examples[] =
    "\nExamples:\n"
    "  p3l run -e 'print(mapvector(function(x) return x * x end)({1, 2, 3})[3])'\n"
    "  p3l run --stats --profile mandel.html mandel.lua\n"
    "  p3l run --check --seed 7 simulate.lua input.txt\n"
    "  p3l build blur.c -o blur.so -- -lpng\n"
    "  p3l repl --plugin blur.so\n"
    "\nExit status: 0, 1 for a failed program, 2 for wrong usage, 130 after Ctrl-C.\n";

__attribute__((format(printf, 1, 2), noreturn)) static void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("p3l: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\nTry 'p3l --help'.\n", stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static void list_options(const char *heading, unsigned bit)
{
    printf("\n%s:\n", heading);
    for (const option_spec *option = options; option < options + OPTION_COUNT; option++) {
        if (bit == ANY ? option->subcommands != ANY
                       : option->subcommands == ANY || !(option->subcommands & bit))
            continue;
        int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
        width += printf("--%s %s", option->name, option->argument ? option->argument : "");
        printf("%*s%s\n", 30 - width, "", option->help);
    }
}

static void show_help(lua_State *L, const option_spec *option, const char *text)
{
    (void)L, (void)option, (void)text;
    fputs(synopsis, stdout);
    list_options("Options of run and repl", RUN);
    list_options("Options of build", BUILD);
    list_options("Everywhere", ANY);
    fputs(examples, stdout);
    exit(EXIT_SUCCESS);
}

static void show_version(lua_State *L, const option_spec *option, const char *text)
{
    (void)L, (void)option, (void)text;
    puts("p3l " P3L_VERSION " (" VM_NAME ")");
    exit(EXIT_SUCCESS);
}

static void read_flag(lua_State *L, const option_spec *option, const char *text)
{
    (void)option, (void)text;
    lua_pushboolean(L, true);
}

static void read_text(lua_State *L, const option_spec *option, const char *text)
{
    (void)option;
    lua_pushstring(L, text);
}

/* To the list on top of the stack. */
static void append(lua_State *L, const char *text)
{
    int index = 0;
    for (bool taken = true; taken; lua_pop(L, 1)) {
        lua_rawgeti(L, -1, ++index);
        taken = !lua_isnil(L, -1);
    }
    lua_pushstring(L, text);
    lua_rawseti(L, -2, index);
}

static void read_list(lua_State *L, const option_spec *option, const char *text)
{
    lua_getfield(L, -1, option->name);
    if (lua_isnil(L, -1)) {
        lua_pop(L, 1);
        lua_newtable(L);
    }
    append(L, text);
}

/* Returns what follows the digits, or NULL if there are none or too many. */
static const char *scan_number(const char *text, uint64_t *number)
{
    char *rest;
    errno = 0;
    *number = strtoull(text, &rest, 10);
    return isdigit((unsigned char)*text) && !errno ? rest : NULL;
}

static void push_whole(lua_State *L, const option_spec *option, const char *text, uint64_t low,
                       uint64_t high)
{
    uint64_t number;
    const char *rest = scan_number(text, &number);
    if (!rest || *rest || number < low || number > high)
        refuse("--%s takes a whole number from %ju to %ju, not '%s'", option->name, (uintmax_t)low,
               (uintmax_t)high, text);
    lua_pushinteger(L, (lua_Integer)number);
}

static void read_degree(lua_State *L, const option_spec *option, const char *text)
{
    push_whole(L, option, text, 1, P3L_MAX_NODES);
}

static void read_seed(lua_State *L, const option_spec *option, const char *text)
{
    push_whole(L, option, text, 0, MAX_SEED);
}

static void read_seconds(lua_State *L, const option_spec *option, const char *text)
{
    char *rest;
    double seconds = strtod(text, &rest);
    if (*rest || !isfinite(seconds) || seconds <= 0)
        refuse("--%s takes a positive number of seconds, not '%s'", option->name, text);
    lua_pushnumber(L, seconds);
}

static void read_size(lua_State *L, const option_spec *option, const char *text)
{
    static const char units[] = "KMG";
    uint64_t number;
    const char *rest = scan_number(text, &number);
    const char *unit = rest && *rest ? strchr(units, toupper((unsigned char)*rest++)) : NULL;
    int shift = unit ? 10 * (int)(unit - units + 1) : 0;
    bool spelled = unit ? !*rest || !strcasecmp(rest, "B") || !strcasecmp(rest, "iB")
                        : rest && isdigit((unsigned char)rest[-1]);
    if (!spelled || number > MAX_STACK >> shift || number << shift < MIN_STACK)
        refuse("--%s takes a size from 64K to 1024G, such as 512M, not '%s'", option->name, text);
    lua_pushinteger(L, (lua_Integer)(number << shift));
}

static int code_of(const option_spec *option)
{
    return option->letter ? option->letter : FIRST_LONG_CODE + (int)(option - options);
}

static const option_spec *option_with(int code)
{
    for (const option_spec *option = options; option < options + OPTION_COUNT; option++)
        if (code_of(option) == code)
            return option;
    return NULL;
}

static void describe_for_getopt(struct option *longs, char *letters)
{
    for (const option_spec *option = options; option < options + OPTION_COUNT; option++) {
        int has_argument = option->argument ? required_argument : no_argument;
        *longs++ = (struct option){option->name, has_argument, NULL, code_of(option)};
        if (option->letter)
            *letters++ = option->letter;
        if (option->letter && option->argument)
            *letters++ = ':';
    }
}

__attribute__((noreturn)) static void refuse_option(int code, const char *word)
{
    const option_spec *option = option_with(optopt);
    if (option && code == ':')
        refuse("%s needs an argument: %s", word, option->argument);
    if (option)
        refuse("--%s takes no argument", option->name);
    if (optopt)
        refuse("unknown option '-%c'", optopt);
    refuse("unknown option '%s'", word);
}

/*
 * Options and operands may mix, except that a script's name ends the options: the rest are its
 * own. What follows `--` is operands too, except that `build` gets it as the option "flags".
 */
static void read_words(lua_State *L, const subcommand *command, int argc, char **argv)
{
    struct option longs[OPTION_COUNT + 1] = {0};
    char letters[2 * OPTION_COUNT + 3] = {command->bit == RUN ? '+' : '-', ':'};
    describe_for_getopt(longs, letters + 2);

    lua_newtable(L);
    lua_newtable(L);
    int values = lua_gettop(L), operands = values - 1, operand_count = 0;
    for (int code; (code = getopt_long(argc, argv, letters, longs, NULL)) != -1;) {
        const option_spec *option = option_with(code);
        if (code == 1) {
            lua_pushstring(L, optarg);
            lua_rawseti(L, operands, ++operand_count);
        } else if (!option) {
            refuse_option(code, argv[optind - 1]);
        } else if (!(option->subcommands & command->bit)) {
            refuse("--%s is not an option of 'p3l %s'", option->name, command->name);
        } else {
            option->read(L, option, optarg);
            lua_setfield(L, values, option->name);
        }
    }
    for (; optind < argc; optind++) {
        if (command->bit == BUILD) {
            read_list(L, &(option_spec){.name = "flags"}, argv[optind]);
            lua_setfield(L, values, "flags");
        } else {
            lua_pushstring(L, argv[optind]);
            lua_rawseti(L, operands, ++operand_count);
        }
    }
    lua_insert(L, operands);
}

void options_parse(lua_State *L, int argc, char **argv)
{
    if (argc < 2) {
        fputs(synopsis, stderr);
        refuse("no command given");
    }
    const char *name = argv[1];
    for (size_t i = 0; i < sizeof subcommands / sizeof *subcommands; i++) {
        if (strcmp(name, subcommands[i].name) == 0) {
            lua_pushstring(L, name);
            read_words(L, &subcommands[i], argc - 1, argv + 1);
            return;
        }
    }
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        show_help(L, NULL, NULL);
    if (!strcmp(name, "--version"))
        show_version(L, NULL, NULL);
    if (name[0] == '-')
        refuse("a command comes before its options, as in 'p3l run %s ...'", name);
    if (strstr(name, ".lua"))
        refuse("unknown command '%s'; to run a script: p3l run %s", name, name);
    refuse("unknown command '%s'; the commands are run, repl, build, kernels and node", name);
}
