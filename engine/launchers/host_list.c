#include "launchers/host_list.h"

#include "transport/addresses.h"

#include <ctype.h>
#include <errno.h>

#define LARGEST_FILE MIB
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { LONGEST_NAME = 255, MOST_DIGITS = 9 };

/* Advances over a number. -1 if there is none. */
static long scan_number(const char **cursor)
{
    size_t digits = strspn(*cursor, "0123456789");
    long number = digits > 0 && digits <= MOST_DIGITS ? strtol(*cursor, NULL, 10) : -1;
    *cursor += digits;
    return number;
}

static bool parse_slots(const char *text, unsigned *slots, p3l_error **error)
{
    const char *cursor = text;
    long number = scan_number(&cursor);
    *slots = (unsigned)number;
    return (!*cursor && number >= 1 && number <= P3L_MAX_NODES) ||
           fail(error, "usage", "a host has from 1 to %d slots, not '%.40s'", P3L_MAX_NODES, text);
}

static bool is_name(const char *text)
{
    for (const unsigned char *next = (const unsigned char *)text; *next; next++)
        if (!isalnum(*next) && *next < 0x80 && !strchr("._-@:%+", *next))
            return false;
    return *text && *text != '-' && !strstr(text, "@-");
}

static bool add_host(host_list *self, const char *name, unsigned slots, p3l_error **error)
{
    if (!is_name(name))
        return fail(error, "usage", "'%s' is not a host name", name);
    listed_host *known = self->hosts;
    while (known && known < self->hosts + self->count && strcmp(known->name, name) != 0)
        known++;
    if (known && known < self->hosts + self->count) {
        known->slots = max_u64(known->slots, 1) + max_u64(slots, 1);
        return known->slots <= P3L_MAX_NODES ||
               fail(error, "usage", "%s has more than %d slots", name, P3L_MAX_NODES);
    }
    if (self->count == P3L_MAX_NODES)
        return fail(error, "usage", "the list is past the limit of %d hosts", P3L_MAX_NODES);
    *APPEND(self->hosts, self->count) = (listed_host){must_strdup(name), slots};
    return true;
}

/* Expands each "[01-04,7]" in turn. */
static bool add_pattern(host_list *self, const char *pattern, unsigned slots, p3l_error **error)
{
    const char *open = strchr(pattern, '['), *close = open ? strchr(open, ']') : NULL;
    if (!close)
        return add_host(self, pattern, slots, error);
    bool added = true;
    for (const char *cursor = open; added && cursor < close;) {
        const char *start = ++cursor;
        long low = scan_number(&cursor), high = low;
        int width = (int)(cursor - start);
        if (*cursor == '-') {
            cursor++;
            high = scan_number(&cursor);
        }
        if (low < 0 || high < low || (*cursor != ',' && cursor != close))
            return fail(error, "usage", "'%s' is not a range of hosts, such as n[01-04,7]",
                        pattern);
        for (long number = low; added && number <= high; number++) {
            char *name = must_format("%.*s%0*ld%s", (int)(open - pattern), pattern, width, number,
                                     close + 1);
            added = add_pattern(self, name, slots, error);
            free(name);
        }
    }
    return added;
}

/* `entry` is NAME, NAME:SLOTS, or an IPv6 address, which needs brackets to have slots. */
static bool add_entry(host_list *self, char *entry, unsigned slots, p3l_error **error)
{
    char *colon = strrchr(entry, ':');
    if (colon && !strchr(colon, ']') && !address_is_numeric(entry)) {
        *colon = '\0';
        if (!parse_slots(colon + 1, &slots, error))
            return false;
    }
    size_t len = strlen(entry);
    if (strchr(entry, ':') && entry[0] == '[' && entry[len - 1] == ']') {
        entry[len - 1] = '\0';
        entry++;
    }
    if (strchr(entry, ':') && !address_is_numeric(entry))
        return fail(error, "usage", "'%.80s' is not a host name", entry);
    if (len > (strchr(entry, '[') ? 64 * KIB : LONGEST_NAME))
        return fail(error, "usage", "'%.40s...' is too long for a host name", entry);
    return add_pattern(self, entry, slots, error);
}

static bool add_entries(host_list *self, const char *text, unsigned slots, p3l_error **error)
{
    bool added = true;
    while (added && *(text += strspn(text, BLANKS ","))) {
        size_t len = 0;
        for (bool in_range = false; text[len] && (in_range || text[len] != ','); len++)
            in_range = text[len] == '[' || (in_range && text[len] != ']');
        char *entry = must_copy(text, len);
        text += len;
        while (strchr(BLANKS, entry[len - 1]))
            entry[--len] = '\0';
        added = add_entry(self, entry, slots, error);
        free(entry);
    }
    return added;
}

bool host_list_parse(host_list *self, const char *text, p3l_error **error)
{
    return add_entries(self, text, 0, error) &&
           (self->count > 0 || fail(error, "usage", "the list of hosts is empty"));
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool add_line(host_list *self, char *line, p3l_error **error)
{
    line[strcspn(line, "#")] = '\0';
    char *rest;
    const char *hosts = strtok_r(line, BLANKS, &rest);
    unsigned slots = 0;
    for (const char *word; hosts && (word = strtok_r(NULL, BLANKS, &rest));) {
        /* Open MPI's files have these too. */
        if (has_prefix(word, "max_slots=") || has_prefix(word, "max-slots="))
            continue;
        if (!has_prefix(word, "slots="))
            return fail(error, "usage", "a line is HOST, HOST:8 or HOST slots=8, with no '%.40s'",
                        word);
        if (!parse_slots(word + strlen("slots="), &slots, error))
            return false;
    }
    return !hosts || add_entries(self, hosts, slots, error);
}

/* It may be a pipe. */
static char *read_text(const char *path, p3l_error **error)
{
    FILE *in = fopen(path, "re");
    char *text = must_alloc(LARGEST_FILE + 2);
    size_t len = in ? fread(text, 1, LARGEST_FILE + 1, in) : 0;
    const char *problem = !in || ferror(in)     ? strerror(errno)
                          : strlen(text) != len ? "it is not plain text; save it as UTF-8"
                          : len > LARGEST_FILE  ? "it is past the limit of 1 MiB"
                                                : NULL;
    if (in)
        fclose(in);
    if (!problem)
        return text;
    fail(error, "usage", "cannot read the hostfile %s: %s", path, problem);
    free(text);
    return NULL;
}

bool host_list_read(host_list *self, const char *path, p3l_error **error)
{
    char *text = read_text(path, error);
    if (!text)
        return false;
    char *rest = text + (has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    p3l_error *cause = NULL;
    unsigned number = 1;
    while (rest && add_line(self, strsep(&rest, line_end), &cause))
        number++;
    free(text);
    if (!cause)
        return self->count > 0 || fail(error, "usage", "the hostfile %s names no host", path);
    fail(error, "usage", "%s:%u: %s", path, number, cause->message);
    p3l_error_free(cause);
    return false;
}

bool host_list_of_allocation(host_list *self, const char *nodes, const char *cpus,
                             p3l_error **error)
{
    if (!host_list_parse(self, nodes, error))
        return false;
    size_t next = 0;
    for (const char *cursor = cpus; cursor && *cursor; cursor += *cursor == ',') {
        long each = scan_number(&cursor), times = 1;
        if (has_prefix(cursor, "(x")) {
            cursor += strlen("(x");
            times = scan_number(&cursor);
            cursor += *cursor == ')';
        }
        if (each < 1 || times < 1)
            return fail(error, "usage", "SLURM_JOB_CPUS_PER_NODE makes no sense: '%s'", cpus);
        for (; times > 0 && next < self->count; times--)
            self->hosts[next++].slots = min_u64((uint64_t)each, P3L_MAX_NODES);
    }
    return true;
}

void host_list_free(host_list *self)
{
    for (size_t i = 0; i < self->count; i++)
        free(self->hosts[i].name);
    free(self->hosts);
    *self = (host_list){0};
}
