#include "image/plugin.h"

#include "base/files.h"
#include "image/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_PLUGIN_BYTES GIB

typedef struct manifest {
    const char *path;
    p3l_error **error;
    p3l_declaration *declarations;
    size_t count;
    const p3l_type **records;
    size_t record_count;
} manifest;

void hash_bytes(const void *data, size_t len, unsigned char hash[HASH_SIZE])
{
    /* Only picks the fastest code for this CPU, so its result does not matter. */
    __attribute__((unused)) int ready = sodium_init();
    crypto_generichash(hash, HASH_SIZE, data, len, NULL, 0);
}

const char *form_name(p3l_form form)
{
    static const char *const names[] = {
        [P3L_FORM_KERNEL] = "kernel",     [P3L_FORM_BATCH] = "batch",
        [P3L_FORM_OPERATOR] = "operator", [P3L_FORM_SCAN] = "scan",
        [P3L_FORM_STENCIL] = "stencil",   [P3L_FORM_SOURCE] = "source",
        [P3L_FORM_SINK] = "sink",         [P3L_FORM_RECORD] = "record",
        [P3L_FORM_PARAMS] = "params",     [P3L_FORM_SETUP] = "setup",
    };
    return form >= P3L_FORM_KERNEL && form <= P3L_FORM_SETUP ? names[form] : "unknown";
}

__attribute__((format(printf, 2, 3))) static bool refuse(const manifest *self, const char *format,
                                                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *reason = must_vformat(format, arguments);
    va_end(arguments);
    fail(self->error, "plugin", "%s is not a usable p3l plugin: %s", self->path, reason);
    free(reason);
    return false;
}

static bool declares_kernel(const p3l_declaration *declared)
{
    return declared->form <= P3L_FORM_SINK;
}

static bool is_terminated(const char name[P3L_NAME_SIZE])
{
    return memchr(name, '\0', P3L_NAME_SIZE) != NULL;
}

static bool names_are_terminated(const p3l_declaration *declared)
{
    for (size_t i = 0; i < P3L_MAX_FIELDS; i++)
        if (!is_terminated(declared->fields[i].name))
            return false;
    return is_terminated(declared->name) && is_terminated(declared->in) &&
           is_terminated(declared->out) && is_terminated(declared->state);
}

static bool read_declarations(manifest *self, elf_file *file)
{
    const char *reason = elf_check(file);
    if (reason)
        return refuse(self, "%s", reason);
    elf_section section;
    if (!elf_section_named(file, MANIFEST_SECTION, &section))
        return refuse(self, "it declares no kernels (it has no " MANIFEST_SECTION
                            " section); see P3L_KERNEL in <p3l/kernel.h>");
    uint64_t at = section.sh_offset, end = at + section.sh_size;
    for (uint32_t abi = 0; end - at >= sizeof abi && elf_read(file, at, &abi, sizeof abi);) {
        if (abi == 0) { /* the linker's padding */
            at += sizeof abi;
            continue;
        }
        if (abi != P3L_ABI)
            return refuse(self, "it was built for ABI %u, and this p3l has ABI %d; rebuild it", abi,
                          P3L_ABI);
        p3l_declaration *declared = APPEND(self->declarations, self->count);
        if (end - at < sizeof *declared || !elf_read(file, at, declared, sizeof *declared) ||
            declared->form < P3L_FORM_KERNEL || declared->form > P3L_FORM_SETUP ||
            !declared->name[0])
            break;
        if (!names_are_terminated(declared))
            return refuse(self, "a name in the declaration of '%.*s' is longer than %d bytes",
                          P3L_NAME_SIZE, declared->name, P3L_NAME_SIZE - 1);
        at += sizeof *declared;
    }
    return at == end || refuse(self, "its manifest is damaged");
}

static const p3l_type *plain_type(const manifest *self, const char *name)
{
    for (size_t i = 0; i < self->record_count; i++)
        if (strcmp(self->records[i]->name, name) == 0)
            return self->records[i];
    return type_builtin(name);
}

static bool add_record(manifest *self, const p3l_declaration *declared)
{
    field fields[P3L_MAX_FIELDS];
    size_t count = 0;
    for (; count < P3L_MAX_FIELDS && declared->fields[count].name[0]; count++) {
        const struct p3l_declared_field *member = &declared->fields[count];
        fields[count] = (field){member->name, p3l_type_of((p3l_kind)member->kind), member->offset};
    }
    const p3l_type *record = type_record(declared->name, declared->size, fields, count);
    if (!record)
        return refuse(self,
                      "record '%s' is too large, or has a field that is listed twice, overlaps "
                      "another, is misaligned or is not named in ASCII",
                      declared->name);
    const p3l_type *known = plain_type(self, declared->name);
    if (!known)
        *APPEND(self->records, self->record_count) = record;
    else if (known != record)
        return refuse(self, "record '%s' is declared in two different ways", declared->name);
    return true;
}

static bool resolve_type(const manifest *self, const char *kernel, const char *name,
                         const p3l_type **type)
{
    static const char suffix[] = "_list";
    size_t len = strlen(name), suffix_len = sizeof suffix - 1;
    *type = plain_type(self, name);
    if (!*type && len > suffix_len && strcmp(name + len - suffix_len, suffix) == 0) {
        char *stem = must_copy(name, len - suffix_len);
        const p3l_type *element = plain_type(self, stem);
        *type = element ? type_vector_of(element) : NULL;
        free(stem);
    }
    if (!*type)
        refuse(self, "kernel '%s' uses the unknown type '%s'", kernel, name);
    return *type != NULL;
}

static bool add_kernel(const manifest *self, plugin *owner, const p3l_declaration *declared)
{
    const char *name = declared->name;
    p3l_form form = (p3l_form)declared->form;
    if (plugin_find(owner, name))
        return refuse(self, "kernel '%s' is declared twice", name);
    kernel_info *kernel = APPEND(owner->kernels, owner->kernel_count);
    *kernel = (kernel_info){.plugin = owner, .name = must_strdup(name), .form = form};
    if ((form != P3L_FORM_SOURCE && !resolve_type(self, name, declared->in, &kernel->in)) ||
        (form == P3L_FORM_SCAN && !resolve_type(self, name, declared->state, &kernel->state)) ||
        !resolve_type(self, name, declared->out, &kernel->out))
        return false;
    if (((form == P3L_FORM_OPERATOR || form == P3L_FORM_STENCIL) && kernel->in != kernel->out) ||
        (form == P3L_FORM_STENCIL && !kind_is_number(kernel->out->kind)))
        return refuse(self, "'%s' has types that no %s can have", name, form_name(form));
    return true;
}

static bool add_to_kernel(const manifest *self, plugin *owner, const p3l_declaration *declared)
{
    bool is_setup = declared->form == P3L_FORM_SETUP;
    const char *macro = is_setup ? "P3L_SETUP" : "P3L_PARAMS", *name = declared->name;
    kernel_info *kernel = (kernel_info *)plugin_find(owner, name);
    if (!kernel)
        return refuse(self, "%s names '%s', which is not one of its kernels", macro, name);
    if (is_setup ? kernel->has_setup : kernel->params != NULL)
        return refuse(self, "kernel '%s' has %s twice", name, macro);
    if (is_setup) {
        kernel->has_setup = true;
        return true;
    }
    return resolve_type(self, name, declared->in, &kernel->params) &&
           (kernel->params->kind == P3L_T_RECORD ||
            refuse(self, "the parameters of '%s' must be a record, not %s", name, declared->in));
}

static int compare_kernels(const void *a, const void *b)
{
    return strcmp(((const kernel_info *)a)->name, ((const kernel_info *)b)->name);
}

/* Compilers and linkers put declarations in any order. */
static bool add_declarations(manifest *self, plugin *owner)
{
    const p3l_declaration *declared = self->declarations;
    for (size_t i = 0; i < self->count; i++)
        if (declared[i].form == P3L_FORM_RECORD && !add_record(self, &declared[i]))
            return false;
    for (size_t i = 0; i < self->count; i++)
        if (declares_kernel(&declared[i]) && !add_kernel(self, owner, &declared[i]))
            return false;
    for (size_t i = 0; i < self->count; i++)
        if (declared[i].form >= P3L_FORM_PARAMS && !add_to_kernel(self, owner, &declared[i]))
            return false;
    if (owner->kernel_count == 0)
        return refuse(self, "it declares no kernels; see P3L_KERNEL in <p3l/kernel.h>");
    qsort(owner->kernels, owner->kernel_count, sizeof *owner->kernels, compare_kernels);
    return true;
}

plugin *plugin_parse(const char *path, const char *bytes, size_t len, p3l_error **error)
{
    plugin *self = NEW(plugin);
    self->refs = 1;
    manifest declared = {.path = path, .error = error};
    bool valid = read_declarations(&declared, &(elf_file){.bytes = bytes, .fd = -1, .len = len}) &&
                 add_declarations(&declared, self);
    free(declared.declarations);
    free(declared.records);
    if (!valid) {
        plugin_release(self);
        return NULL;
    }
    self->path = must_strdup(path);
    self->bytes = must_copy(bytes, len);
    self->len = len;
    hash_bytes(self->bytes, len, self->hash);
    return self;
}

plugin *plugin_read(const char *path, p3l_error **error)
{
    size_t len = 0;
    char *bytes = file_read(path, MAX_PLUGIN_BYTES, &len);
    if (!bytes) {
        fail(error, "plugin", "cannot load %s: %s", path,
             errno == EFBIG ? "a plugin may have at most 1 GiB" : file_failure(errno));
        return NULL;
    }
    plugin *self = plugin_parse(path, bytes, len, error);
    free(bytes);
    return self;
}

void plugin_peek(const char *path, void (*visit)(void *user, const char *name), void *user)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return;
    struct stat status;
    manifest declared = {.path = path};
    if (fstat(fd, &status) == 0 &&
        read_declarations(&declared, &(elf_file){.fd = fd, .len = (size_t)status.st_size}))
        for (size_t i = 0; i < declared.count; i++)
            if (declares_kernel(&declared.declarations[i]))
                visit(user, declared.declarations[i].name);
    free(declared.declarations);
    close(fd);
}

plugin *plugin_retain(plugin *self)
{
    self->refs++;
    return self;
}

void plugin_release(plugin *self)
{
    if (!self || --self->refs > 0)
        return;
    for (size_t i = 0; i < self->kernel_count; i++)
        free((void *)self->kernels[i].name);
    free(self->kernels);
    free(self->bytes);
    free(self->path);
    free(self);
}

const kernel_info *plugin_find(const plugin *self, const char *name)
{
    for (size_t i = 0; i < self->kernel_count; i++)
        if (strcmp(self->kernels[i].name, name) == 0)
            return &self->kernels[i];
    return NULL;
}
