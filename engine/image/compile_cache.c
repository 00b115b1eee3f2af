/*
 * One file for each command line, named by its hash and replaced in one step, so that concurrent
 * loads need no lock and editing a source does not grow the cache. It holds an entry_header, an
 * input and its path for each file that the compiler read, the plugin, and a hash of all that.
 */
#include "image/compile_cache.h"

#include "base/files.h"
#include "base/staged_file.h"
#include "image/compile.h"

#include <limits.h>
#include <sodium.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ENTRY_FORMAT "1"

/* File times are coarse: a file changed this recently could change again under the same time. */
#define SETTLING_TIME (2 * SECOND)

typedef struct stamp {
    uint64_t device, inode, size, modified, changed;
} stamp;

typedef struct entry_header {
    uint64_t input_count;
} entry_header;

typedef struct input {
    stamp stamp; /* while it matches, the file need not be read; zero if it had not settled */
    unsigned char hash[HASH_SIZE];
    uint64_t path_size; /* with the NUL */
} input;

/* False unless it is a regular file. */
static bool read_stamp(const char *path, stamp *out)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    *out = (stamp){status.st_dev, status.st_ino, (uint64_t)status.st_size,
                   timespec_ns(status.st_mtim), timespec_ns(status.st_ctim)};
    return true;
}

static bool hash_file(const char *path, unsigned char hash[HASH_SIZE])
{
    size_t len = 0;
    char *bytes = file_read(path, GIB, &len);
    if (!bytes)
        return false;
    hash_bytes(bytes, len, hash);
    free(bytes);
    return true;
}

static void put_word(FILE *key, const char *word)
{
    fprintf(key, "%s%c", word ? word : "", '\0');
}

/* Tells one version of a program from another without running it. */
static void put_program(FILE *key, const char *name)
{
    const char *search = strchr(name, '/') ? "" : getenv("PATH");
    char *folders = must_strdup(search ? search : "/bin:/usr/bin"), *rest = folders;
    bool found = false;
    for (const char *folder; !found && (folder = strsep(&rest, ":"));) {
        char *path = must_format("%s%s%s", folder, *folder ? "/" : "", name);
        stamp program;
        found = access(path, X_OK) == 0 && read_stamp(path, &program);
        if (found)
            fwrite((uint64_t[]){program.size, program.modified}, sizeof(uint64_t), 2, key);
        free(path);
    }
    free(folders);
}

static void hash_command(const words *command, bool has_flags, unsigned char hash[HASH_SIZE])
{
    static const char *const variables[] = {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
                                            "LIBRARY_PATH", "LD_RUN_PATH"};
    char *text = NULL, place[PATH_MAX];
    size_t len = 0;
    FILE *key = must_open_text(&text, &len);
    put_word(key, ENTRY_FORMAT);
    for (size_t i = 0; i < command->count && command->items[i][0] != '-'; i++)
        put_program(key, command->items[i]); /* more than one in "ccache gcc" */
    for (size_t i = 0; i < command->count; i++) {
        put_word(key, command->items[i]);
        /* Hosts with different CPUs can share a home. */
        if (strstr(command->items[i], "=native") && gethostname(place, sizeof place) == 0)
            put_word(key, place);
    }
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        put_word(key, getenv(variables[i]));
    if (has_flags) /* they can hold relative paths */
        put_word(key, getcwd(place, sizeof place));
    fclose(key);
    hash_bytes(text, len, hash);
    free(text);
}

char *cache_path(const char *name)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/')
        return must_format("%s/p3l/%s", cache, name);
    return home && *home ? must_format("%s/.cache/p3l/%s", home, name) : NULL;
}

static char *entry_path(const words *command, bool has_flags)
{
    unsigned char hash[HASH_SIZE];
    char name[2 * HASH_SIZE + 1];
    hash_command(command, has_flags, hash);
    sodium_bin2hex(name, sizeof name, hash, sizeof hash);
    return cache_path(name);
}

static bool is_unchanged(const input *recorded, const char *path)
{
    stamp now;
    unsigned char hash[HASH_SIZE];
    return read_stamp(path, &now) &&
           (memcmp(&now, &recorded->stamp, sizeof now) == 0 ||
            (hash_file(path, hash) && memcmp(hash, recorded->hash, HASH_SIZE) == 0));
}

/* The next `len` bytes of `rest`, or NULL. */
static const char *take(vector *rest, size_t len)
{
    const char *start = rest->data;
    if (len > rest->len)
        return NULL;
    *rest = (vector){start + len, rest->len - len};
    return start;
}

static bool take_into(vector *rest, void *out, size_t len)
{
    const char *start = take(rest, len);
    return start && memcpy(out, start, len);
}

/* Narrows `rest` from an entry to its plugin, if it is whole and up to date. */
static bool check_entry(vector *rest)
{
    if (rest->len < HASH_SIZE)
        return false;
    rest->len -= HASH_SIZE;
    unsigned char hash[HASH_SIZE];
    hash_bytes(rest->data, rest->len, hash);
    entry_header header;
    if (memcmp(hash, (const char *)rest->data + rest->len, HASH_SIZE) != 0 ||
        !take_into(rest, &header, sizeof header))
        return false;
    for (uint64_t i = 0; i < header.input_count; i++) {
        input recorded;
        if (!take_into(rest, &recorded, sizeof recorded))
            return false;
        const char *path = take(rest, recorded.path_size);
        if (!path || !memchr(path, '\0', recorded.path_size) || !is_unchanged(&recorded, path))
            return false;
    }
    return true;
}

static plugin *fetch(const char *entry, const char *path)
{
    size_t len = 0;
    char *bytes = file_read(entry, 2 * GIB, &len);
    vector rest = {bytes, len};
    plugin *found =
        bytes && check_entry(&rest) ? plugin_parse(path, rest.data, rest.len, NULL) : NULL;
    free(bytes);
    return found;
}

/* False if it changed after the compiler had started, which may have read either version. */
static bool put_input(FILE *entry, const char *path, uint64_t started)
{
    input recorded = {.path_size = strlen(path) + 1};
    if (!hash_file(path, recorded.hash) || !read_stamp(path, &recorded.stamp) ||
        recorded.stamp.changed > started)
        return false;
    if (recorded.stamp.changed + SETTLING_TIME > started)
        recorded.stamp = (stamp){0};
    fwrite(&recorded, sizeof recorded, 1, entry);
    put_word(entry, path);
    return true;
}

void cache_make_folders(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *folder = must_copy(path, (size_t)(slash - path));
        mkdir(folder, 0700);
        free(folder);
    }
}

static void store(const char *entry, const plugin *built, const words *inputs, uint64_t started)
{
    char *bytes = NULL;
    size_t len = 0;
    FILE *stream = must_open_text(&bytes, &len);
    fwrite(&(entry_header){inputs->count}, sizeof(entry_header), 1, stream);
    bool whole = true;
    for (size_t i = 0; i < inputs->count && whole; i++)
        whole = put_input(stream, inputs->items[i], started);
    fwrite(built->bytes, 1, built->len, stream);
    fflush(stream);
    unsigned char hash[HASH_SIZE];
    hash_bytes(bytes, len, hash);
    fwrite(hash, 1, sizeof hash, stream);
    whole &= !ferror(stream);
    if (fclose(stream) == 0 && whole) {
        cache_make_folders(entry);
        file_replace(entry, 0600, bytes, len);
    }
    free(bytes);
}

static plugin *build(const words *command, const words *flags, const char *path, const char *entry,
                     p3l_error **error)
{
    struct timespec started;
    clock_gettime(CLOCK_REALTIME, &started);
    words inputs = {0};
    size_t len = 0;
    char *bytes = compile_run(command, path, &len, &inputs, error);
    plugin *built = bytes ? plugin_parse(path, bytes, len, error) : NULL;
    if (built && entry && inputs.count > 0) {
        stamp ignored;
        for (size_t i = 0; i < flags->count; i++) /* objects and archives */
            if (read_stamp(flags->items[i], &ignored))
                words_add(&inputs, flags->items[i]);
        store(entry, built, &inputs, timespec_ns(started));
    }
    free(bytes);
    words_free(&inputs);
    return built;
}

plugin *compile_cached(const char *prefix, const char *path, const char *flags, p3l_error **error)
{
    words flag_words = {0}, command = {0};
    plugin *result = NULL;
    if (flags && !words_split(&flag_words, flags)) {
        fail(error, "usage", "a quote is not closed in the flags for %s: %s", path, flags);
    } else if (compile_command(&command, prefix, (const char *[]){path, NULL},
                               words_list(&flag_words), error)) {
        char *entry = entry_path(&command, flag_words.count > 0);
        result = entry ? fetch(entry, path) : NULL;
        if (!result)
            result = build(&command, &flag_words, path, entry, error);
        free(entry);
    }
    words_free(&command);
    words_free(&flag_words);
    return result;
}
