#include "image/compile.h"

#include "base/files.h"
#include "base/process.h"
#include "base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define RULE_TARGET "p3l-plugin"

enum { MAX_DIAGNOSTIC_BYTES = 16384 };

/* Without -Bsymbolic, a plugin's own function `step` or `advance` would lose to libc's. */
static const char *const common_flags[] = {"-O3",
                                           "-g",
                                           "-ffp-contract=off",
                                           "-shared",
                                           "-fPIC",
                                           "-fno-semantic-interposition",
                                           "-Wl,-Bsymbolic",
                                           NULL};
static const char *const c_flags[] = {"-Werror=implicit-function-declaration",
                                      "-Werror=incompatible-pointer-types", NULL};

static bool has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcmp(dot, extension) == 0;
}

static bool is_c(const char *path)
{
    return has_extension(path, ".c");
}

static bool is_cxx(const char *path)
{
    return has_extension(path, ".cc") || has_extension(path, ".cpp") || has_extension(path, ".cxx");
}

bool is_source_file(const char *path)
{
    return is_c(path) || is_cxx(path);
}

static bool check_source(const char *path, p3l_error **error)
{
    struct stat status;
    int cause = stat(path, &status) != 0  ? errno
                : S_ISDIR(status.st_mode) ? EISDIR
                : S_ISREG(status.st_mode) ? 0
                                          : EMEDIUMTYPE;
    return !cause || fail(error, "plugin", "cannot compile %s: %s", path, file_failure(cause));
}

static bool add_compiler(words *command, bool for_cxx, p3l_error **error)
{
    const char *variable = for_cxx ? "CXX" : "CC", *value = getenv(variable);
    if (value && !words_split(command, value))
        return fail(error, "usage", "a quote is not closed in %s: %s", variable, value);
    if (command->count == 0)
        words_add(command, for_cxx ? "c++" : "cc");
    return true;
}

static void add_source(words *command, const char *path, bool among_cxx)
{
    /* A compiler takes a leading - or @ for an option. */
    char *word = must_format("%s%s", *path == '-' || *path == '@' ? "./" : "", path);
    if (among_cxx && is_c(path))
        words_add_all(command, (const char *[]){"-x", "c", word, "-x", "none", NULL});
    else
        words_add(command, word);
    free(word);
}

bool compile_command(words *command, const char *prefix, const char *const *sources,
                     const char *const *flags, p3l_error **error)
{
    if (!sources || !*sources)
        return fail(error, "usage", "there is no source file to compile");
    bool any_c = false, any_cxx = false;
    for (const char *const *source = sources; *source; source++) {
        if (!check_source(*source, error))
            return false;
        any_c |= is_c(*source);
        any_cxx |= is_cxx(*source);
    }
    if (!add_compiler(command, any_cxx, error))
        return false;
    words_add_all(command, common_flags);
    words_add_all(command, any_c ? c_flags : NULL);
    if (prefix) {
        char *headers = must_format("-I%s/include", prefix);
        words_add(command, headers);
        free(headers);
    }
    for (const char *const *source = sources; *source; source++)
        add_source(command, *source, any_cxx);
    words_add_all(command, flags); /* after ours, to override them; after the sources, for -l */
    words_add(command, "-lm");
    return true;
}

/* Rules for make escape a blank or # with a backslash, and double a $. */
static void add_prerequisites(words *inputs, const char *rules)
{
    char *word = must_strdup(rules), *end = word;
    for (const char *at = rules; *at; at++) {
        if ((at[0] == '\\' && at[1] && strchr(" \t#", at[1])) || (at[0] == '$' && at[1] == '$')) {
            *end++ = *++at;
        } else if (*at != ' ' && *at != '\n') {
            *end++ = *at;
        } else {
            *end = '\0';
            if (*word && strcmp(word, "\\") != 0 && strcmp(word, RULE_TARGET ":") != 0 &&
                !words_contain(inputs, word))
                words_add(inputs, word);
            end = word;
        }
    }
    free(word);
}

static void fail_with_diagnostics(p3l_error **error, const char *name, const char *compiler,
                                  process_end end, int diagnostics)
{
    char *text = must_alloc(MAX_DIAGNOSTIC_BYTES + 1);
    ssize_t len = pread(diagnostics, text, MAX_DIAGNOSTIC_BYTES, 0);
    bool cut = len == MAX_DIAGNOSTIC_BYTES;
    char *last_line_end = strrchr(text, '\n');
    if (last_line_end && (cut || !last_line_end[1]))
        *last_line_end = '\0';
    if (*text)
        fail(error, "plugin", "cannot compile %s:\n%s%s", name, text, cut ? "\n..." : "");
    else if (end.signal)
        fail(error, "plugin", "cannot compile %s: %s died (%s)", name, compiler,
             strsignal(end.signal));
    else
        fail(error, "plugin", "cannot compile %s: %s made no plugin and gave no reason", name,
             compiler);
    free(text);
}

static char *compile_to(const char *output, const words *command, const char *name, size_t *len,
                        words *inputs, p3l_error **error)
{
    words argv = {0};
    /* The rules go to stdout, since a file would keep only those of the last source. With -pipe
     * they would be lost. */
    for (size_t i = 0; i < command->count; i++)
        if (strcmp(command->items[i], "-pipe") != 0)
            words_add(&argv, command->items[i]);
    words_add_all(&argv,
                  (const char *[]){"-MD", "-MF", "-", "-MT", RULE_TARGET, "-o", output, NULL});
    int rules = memfd_create("p3l-rules", MFD_CLOEXEC);
    int diagnostics = memfd_create("p3l-diagnostics", MFD_CLOEXEC);
    char *bytes = NULL;
    process_end end = {0};
    p3l_error *failure = NULL;
    if (rules < 0 || diagnostics < 0)
        fail(error, "plugin", "cannot compile %s: %s", name, strerror(errno));
    else if (!process_run(argv.items, (int[]){-1, rules, diagnostics}, 3, &end, &failure))
        fail(error, "plugin", "cannot compile %s: %s (CC and CXX name the compilers)", name,
             failure->message);
    /* Where the status is unknown, the output tells. */
    else if (end.signal || end.status > 0 || !(bytes = file_read(output, SIZE_MAX, len)))
        fail_with_diagnostics(error, name, argv.items[0], end, diagnostics);
    size_t rules_len = 0;
    char *text = bytes ? file_read_open(rules, SIZE_MAX, &rules_len) : NULL;
    if (text)
        add_prerequisites(inputs, text);
    free(text);
    p3l_error_free(failure);
    if (rules >= 0)
        close(rules);
    if (diagnostics >= 0)
        close(diagnostics);
    words_free(&argv);
    return bytes;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

char *compile_run(const words *command, const char *name, size_t *len, words *inputs,
                  p3l_error **error)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    char *scratch = must_format("%s/p3l-cc-XXXXXX", parent), *bytes = NULL;
    if (mkdtemp(scratch)) {
        char *output = must_format("%s/plugin.so", scratch);
        bytes = compile_to(output, command, name, len, inputs, error);
        free(output);
        nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS); /* flags can add files of their own */
    } else {
        fail(error, "plugin", "cannot compile %s: cannot make a folder in %s (TMPDIR): %s", name,
             parent, strerror(errno));
    }
    free(scratch);
    return bytes;
}

static bool is_among(const char *path, const words *files)
{
    struct stat ours, theirs;
    if (stat(path, &ours) != 0)
        return false;
    for (size_t i = 0; i < files->count; i++)
        if (stat(files->items[i], &theirs) == 0 && theirs.st_dev == ours.st_dev &&
            theirs.st_ino == ours.st_ino)
            return true;
    return false;
}

bool compile_plugin(const char *prefix, const char *const *sources, const char *output,
                    const char *const *flags, p3l_error **error)
{
    words command = {0}, inputs = {0};
    size_t len = 0;
    char *bytes = NULL;
    if (compile_command(&command, prefix, sources, flags, error)) {
        words_add_all(&inputs, sources);
        bytes = compile_run(&command, sources[1] ? output : sources[0], &len, &inputs, error);
    }
    bool built = bytes != NULL;
    if (built && is_among(output, &inputs))
        built = fail(error, "usage", "the output %s is also one of the inputs", output);
    if (built && !file_replace(output, 0777, bytes, len))
        built = fail(error, "plugin", "cannot write %s: %s", output, file_failure(errno));
    free(bytes);
    words_free(&inputs);
    words_free(&command);
    return built;
}
