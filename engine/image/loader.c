#include "image/loader.h"

#include "base/files.h"
#include "base/words.h"
#include "image/elf_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

struct library {
    library *next;
    plugin *plugin;
    int fd; /* open while it is loaded: dlopen knows it by a name that holds this number */
    char name[64];
    char *file; /* of a copy that is on disk, or NULL */
    void *handle;
};

struct loader {
    pthread_mutex_t lock;
    library *libraries;
};

loader *loader_new(void)
{
    loader *self = NEW(loader);
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

static void library_free(library *self)
{
    void *still_loaded = NULL;
    if (self->handle) {
        dlclose(self->handle);
        still_loaded = dlopen(self->name, RTLD_LAZY | RTLD_NOLOAD);
    }
    if (still_loaded)
        dlclose(still_loaded);
    else if (self->fd >= 0)
        close(self->fd);
    if (self->file)
        unlink(self->file);
    free(self->file);
    plugin_release(self->plugin);
    free(self);
}

void loader_free(loader *self)
{
    if (!self)
        return;
    library *each, *next;
    LL_FOREACH_SAFE (self->libraries, each, next)
        library_free(each);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* Takes `text`. */
static char *replace_all(char *text, const char *pattern, const char *replacement)
{
    size_t from = 0, inserted = strlen(replacement);
    for (const char *found; (found = strstr(text + from, pattern));) {
        int before = (int)(found - text);
        char *next = must_format("%.*s%s%s", before, text, replacement, found + strlen(pattern));
        from = (size_t)before + inserted;
        free(text);
        text = next;
    }
    return text;
}

static bool patch(const library *self, uint64_t offset, const void *data, size_t len)
{
    return pwrite(self->fd, data, len, (off_t)offset) == (ssize_t)len;
}

/*
 * For the copy, $ORIGIN would be a folder of /proc. So its search path is spelled out, and since
 * that is longer, stored over the manifest, which is mapped but has no use at run time.
 */
static bool spell_out_origin(const library *self, const elf_file *file, const elf_section *strings,
                             const char *search_path, uint64_t entry_offset)
{
    elf_section manifest;
    if (!strstr(search_path, "ORIGIN") || !elf_section_named(file, MANIFEST_SECTION, &manifest))
        return true;
    char *folder = path_folder(self->plugin->path);
    char *spelled = replace_all(must_strdup(search_path), "${ORIGIN}", "$ORIGIN");
    spelled = replace_all(spelled, "$ORIGIN", folder);
    ElfW(Addr) position = manifest.sh_addr - strings->sh_addr;
    errno = ENAMETOOLONG;
    bool patched =
        strlen(spelled) < manifest.sh_size &&
        patch(self, manifest.sh_offset, spelled, strlen(spelled) + 1) &&
        patch(self, entry_offset + offsetof(ElfW(Dyn), d_un), &position, sizeof position);
    free(spelled);
    free(folder);
    return patched;
}

/* Also lists the libraries that it needs. */
static bool adapt_dynamic_section(const library *self, const elf_file *file, words *needed)
{
    elf_section dynamic, strings;
    if (!elf_section_named(file, ".dynamic", &dynamic) ||
        !elf_section_at(file, dynamic.sh_link, &strings))
        return true;
    ElfW(Dyn) entry;
    for (size_t i = 0; i < dynamic.sh_size / sizeof entry; i++) {
        uint64_t offset = dynamic.sh_offset + i * sizeof entry;
        elf_read(file, offset, &entry, sizeof entry);
        const char *text = elf_string(file, &strings, entry.d_un.d_val);
        if (text && entry.d_tag == DT_NEEDED)
            words_add(needed, text);
        if (text && (entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) &&
            !spell_out_origin(self, file, &strings, text, offset))
            return false;
    }
    return true;
}

/* g++ makes the static data of inline functions and templates unique in the whole process, so a new
 * version of a plugin would get that of the old one. Weak symbols stay with their own plugin. */
static bool weaken_unique_symbols(const library *self, const elf_file *file)
{
    elf_section symbols;
    if (!elf_section_named(file, ".dynsym", &symbols))
        return true;
    ElfW(Sym) symbol;
    for (size_t i = 0; i < symbols.sh_size / sizeof symbol; i++) {
        uint64_t offset = symbols.sh_offset + i * sizeof symbol;
        elf_read(file, offset, &symbol, sizeof symbol);
        if (ELF64_ST_BIND(symbol.st_info) != STB_GNU_UNIQUE)
            continue;
        symbol.st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
        if (!patch(self, offset, &symbol, sizeof symbol))
            return false;
    }
    return true;
}

/* valgrind reads symbols only from a file that has a name. */
static bool is_under_valgrind(void)
{
    const char *preloaded = getenv("LD_PRELOAD");
    return preloaded && strstr(preloaded, "/vgpreload_core");
}

static int create_copy(library *self)
{
    char label[128];
    snprintf(label, sizeof label, "%s", path_name(self->plugin->path));
    if (!is_under_valgrind())
        return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    const char *folder = getenv("TMPDIR");
    char *path = must_format("%s/p3l-%s-XXXXXX", folder && *folder ? folder : P_tmpdir, label);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        self->file = path;
    else
        free(path);
    return fd;
}

static bool make_copy(library *self, words *needed)
{
    enum { ALL_SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL };
    const plugin *source = self->plugin;
    elf_file file = {.bytes = source->bytes, .len = source->len};
    elf_check(&file);
    char pid[16] = "";
    self->fd = create_copy(self);
    /* A debugger opens this name too, so it cannot say "self". In a PID namespace, getpid need not
     * agree with /proc. */
    if (self->fd < 0 || readlink("/proc/self", pid, sizeof pid - 1) < 0)
        return false;
    snprintf(self->name, sizeof self->name, "/proc/%s/fd/%d", pid, self->fd);
    return file_write_all(self->fd, source->bytes, source->len) &&
           adapt_dynamic_section(self, &file, needed) && weaken_unique_symbols(self, &file) &&
           (self->file || fcntl(self->fd, F_ADD_SEALS, ALL_SEALS) == 0);
}

/* A library's threads, such as OpenMP's, outlive the plugin that started them. */
static void keep_loaded(const words *names)
{
    for (size_t i = 0; i < names->count; i++) {
        void *handle = dlopen(names->items[i], RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        if (handle)
            dlclose(handle);
    }
}

static void fail_to_link(const library *self, p3l_error **error)
{
    char *own_prefix = must_format("%s: ", self->name);
    char *reason = replace_all(must_strdup(dlerror()), own_prefix, "");
    reason = replace_all(reason, self->name, self->plugin->path);
    fail(error, "plugin", "cannot load %s: %s%s", self->plugin->path, reason,
         strstr(reason, "undefined symbol") ? " (is a -l flag missing?)" : "");
    free(reason);
    free(own_prefix);
}

static library *library_new(const char *path, const unsigned char hash[HASH_SIZE],
                            const char *bytes, size_t len, p3l_error **error)
{
    plugin *parsed = plugin_parse(path, bytes, len, error);
    if (!parsed)
        return NULL;
    library *self = NEW(library);
    *self = (library){.plugin = parsed, .fd = -1};
    words needed = {0};
    /* valgrind reports leaks at exit, and cannot name code that was unloaded by then. */
    int mode = RTLD_NOW | RTLD_LOCAL | (is_under_valgrind() ? RTLD_NODELETE : 0);
    if (memcmp(parsed->hash, hash, HASH_SIZE) != 0)
        fail(error, "plugin", "cannot load %s: its bytes do not match their hash", path);
    else if (!make_copy(self, &needed))
        fail(error, "plugin", "cannot load %s: cannot make a private copy in /proc/self/fd: %s",
             path, strerror(errno));
    else if (!(self->handle = dlopen(self->name, mode)))
        fail_to_link(self, error);
    else
        keep_loaded(&needed);
    words_free(&needed);
    if (self->handle)
        return self;
    library_free(self);
    return NULL;
}

library *loader_open(loader *self, const char *path, const unsigned char hash[HASH_SIZE],
                     const char *bytes, size_t len, p3l_error **error)
{
    pthread_mutex_lock(&self->lock);
    library *found = self->libraries;
    while (found && memcmp(found->plugin->hash, hash, HASH_SIZE) != 0)
        found = found->next;
    if (!found && (found = library_new(path, hash, bytes, len, error)))
        LL_PREPEND(self->libraries, found);
    pthread_mutex_unlock(&self->lock);
    return found;
}

static const void *find_export(const library *self, const char *role, const char *name,
                               p3l_error **error)
{
    char *symbol = must_format("p3l_%s_%s", role, name);
    const void *address = dlsym(self->handle, symbol);
    if (!address)
        fail(error, "plugin", "%s declares '%s' but does not export the symbol %s",
             self->plugin->path, name, symbol);
    free(symbol);
    return address;
}

bool library_find(const library *self, const char *name, loaded_kernel *kernel, p3l_error **error)
{
    const kernel_info *info = plugin_find(self->plugin, name);
    if (!info)
        return fail(error, "plugin", "%s has no kernel '%s'", self->plugin->path, name);
    *kernel = (loaded_kernel){.info = info, .code = find_export(self, "kernel", name, error)};
    if (!kernel->code)
        return false;
    if (info->has_setup && !(kernel->lifecycle = find_export(self, "setup", name, error)))
        return false;
    return !info->params || (kernel->default_params = find_export(self, "params", name, error));
}
