#include "image/catalog.h"

#include "base/files.h"
#include "base/words.h"
#include "image/compile.h"
#include "image/compile_cache.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

enum { MAX_SUGGESTIONS = 3, TELLING_PREFIX = 4 };

/* Read in two steps, each only when it is needed: its kernels' names, then all of it. */
typedef struct bundled {
    char *path;
    bool peeked;
    words names;
    plugin *plugin;
} bundled;

struct catalog {
    char *prefix;
    pthread_mutex_t lock; /* for all below; not held while compiling or visiting */
    uint64_t generation;
    plugin **loaded; /* oldest first */
    size_t loaded_count;
    bool scanned;
    bundled *bundled;
    size_t bundled_count;
};

catalog *catalog_new(const char *prefix)
{
    catalog *self = NEW(catalog);
    self->prefix = prefix ? realpath(prefix, NULL) : NULL;
    if (!self->prefix)
        self->prefix = must_strdup(prefix);
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

void catalog_free(catalog *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->loaded_count; i++)
        plugin_release(self->loaded[i]);
    for (size_t i = 0; i < self->bundled_count; i++) {
        plugin_release(self->bundled[i].plugin);
        words_free(&self->bundled[i].names);
        free(self->bundled[i].path);
    }
    pthread_mutex_destroy(&self->lock);
    free(self->loaded);
    free(self->bundled);
    free(self->prefix);
    free(self);
}

static plugin *open_plugin(const catalog *self, const char *path, const char *flags,
                           p3l_error **error)
{
    char *absolute = *path ? path_absolute(path) : NULL;
    if (!absolute) {
        fail(error, "plugin", "cannot load %s: %s", *path ? path : "a plugin",
             *path ? strerror(errno) : "the path is empty");
        return NULL;
    }
    plugin *opened = is_source_file(absolute) ? compile_cached(self->prefix, absolute, flags, error)
                                              : plugin_read(absolute, error);
    free(absolute);
    return opened;
}

/* `loaded_count` if there is none. */
static size_t loaded_index(const catalog *self, const char *path)
{
    size_t i = 0;
    while (i < self->loaded_count && strcmp(self->loaded[i]->path, path) != 0)
        i++;
    return i;
}

bool catalog_load(catalog *self, const char *path, const char *flags, p3l_error **error)
{
    plugin *newest = open_plugin(self, path, flags, error);
    if (!newest)
        return false;
    pthread_mutex_lock(&self->lock);
    size_t index = loaded_index(self, newest->path);
    if (index < self->loaded_count) {
        plugin *old = self->loaded[index];
        if (memcmp(old->hash, newest->hash, HASH_SIZE) == 0) {
            plugin_release(newest);
            newest = old;
        } else {
            plugin_release(old);
            self->generation++;
        }
        for (self->loaded_count--; index < self->loaded_count; index++)
            self->loaded[index] = self->loaded[index + 1];
    }
    *APPEND(self->loaded, self->loaded_count) = newest;
    pthread_mutex_unlock(&self->lock);
    return true;
}

uint64_t catalog_generation(catalog *self)
{
    pthread_mutex_lock(&self->lock);
    uint64_t generation = self->generation;
    pthread_mutex_unlock(&self->lock);
    return generation;
}

static int is_plugin_entry(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcmp(dot, ".so") == 0;
}

static void scan_bundled(catalog *self)
{
    if (self->scanned || !self->prefix)
        return;
    char *folder = must_format("%s/lib/p3l", self->prefix);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_plugin_entry, versionsort);
    self->scanned = count >= 0;
    for (int i = 0; i < count; i++) {
        APPEND(self->bundled, self->bundled_count)->path =
            must_format("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    free(folder);
}

static void add_name(void *names, const char *name)
{
    words_add(names, name);
}

static const words *bundled_names(bundled *self)
{
    if (!self->peeked)
        plugin_peek(self->path, add_name, &self->names);
    self->peeked = self->names.count > 0;
    return &self->names;
}

static plugin *bundled_plugin(bundled *self, p3l_error **error)
{
    if (!self->plugin)
        self->plugin = plugin_read(self->path, error);
    return self->plugin;
}

/* Levenshtein's, ignoring case. `known` is shorter than P3L_NAME_SIZE. */
static size_t edit_distance(const char *wanted, const char *known)
{
    size_t row[P3L_NAME_SIZE] = {0}, len = strlen(known);
    for (size_t j = 0; j <= len; j++)
        row[j] = j;
    for (; *wanted; wanted++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= len; j++) {
            bool differs = tolower((unsigned char)*wanted) != tolower((unsigned char)known[j - 1]);
            size_t best = min_u64(diagonal + differs, min_u64(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[len];
}

static bool resembles(const char *wanted, const char *known, size_t distance)
{
    size_t len = strlen(wanted);
    return distance <= max_u64(2, len / 3) || (len > 2 && strcasestr(known, wanted)) ||
           strncasecmp(known, wanted, TELLING_PREFIX) == 0;
}

/* Leaves out the names in `taken`. One with no resemblance is given only for want of any other. */
static const char *nearest_name(const char *wanted, const words *known, const words *taken)
{
    const size_t unlike = SIZE_MAX / 2;
    const char *nearest = NULL;
    size_t least = taken->count ? unlike : SIZE_MAX;
    for (size_t i = 0; i < known->count; i++) {
        const char *name = known->items[i];
        size_t distance = edit_distance(wanted, name);
        if (!resembles(wanted, name, distance))
            distance += unlike;
        if (distance < least && !words_contain(taken, name)) {
            nearest = name;
            least = distance;
        }
    }
    return nearest;
}

static void fail_unknown(catalog *self, const char *name, p3l_error **error)
{
    words known = {0}, nearest = {0};
    for (size_t i = self->loaded_count; i-- > 0;)
        for (size_t k = 0; k < self->loaded[i]->kernel_count; k++)
            words_add(&known, self->loaded[i]->kernels[k].name);
    for (size_t i = 0; i < self->bundled_count; i++)
        words_add_all(&known, words_list(bundled_names(&self->bundled[i])));
    char *shown = must_format("%.*s", 2 * P3L_NAME_SIZE, name);
    char list[MAX_SUGGESTIONS * (P3L_NAME_SIZE + 4)], *end = list;
    for (const char *next;
         nearest.count < MAX_SUGGESTIONS && (next = nearest_name(shown, &known, &nearest));) {
        end += sprintf(end, "%s'%s'", nearest.count ? ", " : "", next);
        words_add(&nearest, next);
    }
    if (nearest.count > 0)
        fail(error, "plugin", "unknown kernel '%s'; nearest: %s", shown, list);
    else
        fail(error, "plugin",
             "unknown kernel '%s': no plugin is loaded, and no bundled one was found", shown);
    free(shown);
    words_free(&nearest);
    words_free(&known);
}

static const kernel_info *find_locked(catalog *self, const char *name, p3l_error **error)
{
    const kernel_info *kernel = NULL;
    for (size_t i = self->loaded_count; i-- > 0;)
        if ((kernel = plugin_find(self->loaded[i], name)))
            return kernel;
    scan_bundled(self);
    for (size_t i = 0; i < self->bundled_count; i++) {
        if (!words_contain(bundled_names(&self->bundled[i]), name))
            continue;
        const plugin *owner = bundled_plugin(&self->bundled[i], error);
        if (!owner || (kernel = plugin_find(owner, name)))
            return kernel;
    }
    fail_unknown(self, name, error);
    return NULL;
}

const kernel_info *catalog_find(catalog *self, const char *name, p3l_error **error)
{
    pthread_mutex_lock(&self->lock);
    const kernel_info *kernel = find_locked(self, name, error);
    if (kernel)
        plugin_retain(kernel->plugin);
    pthread_mutex_unlock(&self->lock);
    return kernel;
}

static char *describe_signature(const kernel_info *kernel)
{
    if (!kernel->in)
        return must_format("-> %s", kernel->out->name);
    const p3l_type *first = kernel->form == P3L_FORM_OPERATOR ? kernel->in : kernel->state;
    return must_format("%s%s%s -> %s", first ? first->name : "", first ? ", " : "",
                       kernel->in->name, kernel->out->name);
}

static char *describe_fields(const p3l_type *record)
{
    if (!record)
        return NULL;
    char *text = NULL;
    size_t len = 0;
    FILE *out = must_open_text(&text, &len);
    for (size_t i = 0; i < record->field_count; i++)
        fprintf(out, "%s%s: %s", i ? ", " : "", record->fields[i].name,
                record->fields[i].type->name);
    fclose(out);
    return text;
}

static void visit_kernels(const plugin *owner,
                          void (*visit)(void *user, const p3l_kernel_info *kernel), void *user)
{
    for (size_t i = 0; i < owner->kernel_count; i++) {
        const kernel_info *kernel = &owner->kernels[i];
        char *signature = describe_signature(kernel), *params = describe_fields(kernel->params);
        visit(user, &(p3l_kernel_info){kernel->name, owner->path, form_name(kernel->form),
                                       signature, params});
        free(signature);
        free(params);
    }
}

/* A word that names no file may name a bundled plugin. */
static plugin *open_for_listing(const catalog *self, const char *path, p3l_error **error)
{
    char *topic = NULL;
    if (self->prefix && !strchr(path, '/') && access(path, F_OK) != 0)
        topic = must_format("%s/lib/p3l/%s.so", self->prefix, path);
    plugin *opened =
        open_plugin(self, topic && access(topic, F_OK) == 0 ? topic : path, NULL, error);
    free(topic);
    return opened;
}

bool catalog_list(catalog *self, const char *path,
                  void (*visit)(void *user, const p3l_kernel_info *kernel), void *user,
                  p3l_error **error)
{
    plugin **plugins = NULL;
    size_t count = 0;
    bool readable = true;
    if (path) {
        plugin *only = *APPEND(plugins, count) = open_for_listing(self, path, error);
        readable = only != NULL;
    } else {
        pthread_mutex_lock(&self->lock);
        for (size_t i = self->loaded_count; i-- > 0;)
            *APPEND(plugins, count) = plugin_retain(self->loaded[i]);
        scan_bundled(self);
        for (size_t i = 0; i < self->bundled_count && readable; i++) {
            if (loaded_index(self, self->bundled[i].path) < self->loaded_count)
                continue;
            readable = bundled_plugin(&self->bundled[i], error) != NULL;
            if (readable)
                *APPEND(plugins, count) = plugin_retain(self->bundled[i].plugin);
        }
        pthread_mutex_unlock(&self->lock);
    }
    for (size_t i = 0; i < count; i++) {
        if (readable)
            visit_kernels(plugins[i], visit, user);
        plugin_release(plugins[i]);
    }
    free(plugins);
    return readable;
}
