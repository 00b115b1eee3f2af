#include "skeletons/image.h"

#include "values/items.h"

typedef struct builder {
    writer out;
    image *image;
    const char **names; /* of the kernels so far */
    size_t name_count;
} builder;

/* Depends on the kernels before it, not on the shape around them. */
static uint64_t salt_of(builder *self, const char *name)
{
    unsigned char hash[HASH_SIZE];
    uint64_t digest, namesakes = 0;
    hash_bytes(name, strlen(name), hash);
    memcpy(&digest, hash, sizeof digest);
    for (size_t i = 0; i < self->name_count; i++)
        namesakes += strcmp(self->names[i], name) == 0;
    *APPEND(self->names, self->name_count) = name;
    return key_of_child(digest, namesakes);
}

static uint64_t number_of(image *self, plugin *used)
{
    for (size_t i = 0; i < self->plugin_count; i++)
        if (memcmp(self->plugins[i]->hash, used->hash, HASH_SIZE) == 0)
            return i + 1;
    *APPEND(self->plugins, self->plugin_count) = used;
    return self->plugin_count;
}

static void write_kernel(writer *out, const p3l_skeleton *seq)
{
    size_t start = out->len;
    put_value(out, &seq->params);
    put_bytes(out, seq->code, seq->code_len);
    unsigned char hash[HASH_SIZE];
    if (seq->kernel)
        memcpy(hash, seq->kernel->plugin->hash, HASH_SIZE);
    else
        hash_bytes(out->data + start, out->len - start, hash);
    put_bytes(out, hash, HASH_SIZE);
    put_text(out, seq->kernel ? seq->kernel->plugin->path : NULL);
}

/* The role of a skeleton belongs to the kernel that gives its result. */
static p3l_role role_of_part(const p3l_shape *shape, p3l_role role, size_t index)
{
    switch (shape->pattern) {
    case P3L_S_PIPE:
    case P3L_S_FARM:
    case P3L_S_FUSE:
        if (role == P3L_AS_SPLIT)
            return index == 0 ? role : P3L_AS_KERNEL;
        return index + 1 == shape->count ? role : P3L_AS_KERNEL;
    default:
        return pattern_of(shape->pattern)->roles[index];
    }
}

static void write_tree(builder *self, const p3l_skeleton *tree, p3l_role role)
{
    const p3l_shape *shape = &tree->shape;
    bool is_seq = shape->pattern == P3L_S_SEQ;
    struct image_numbers numbers = {
        shape->pattern,
        shape->count,
        shape->fresh,
        shape->degree,
        {shape->grid[0], shape->grid[1], shape->grid[2]},
        shape->radius,
        shape->border,
        role,
        is_seq ? salt_of(self, tree->name) : 0,
        tree->kernel ? number_of(self->image, tree->kernel->plugin) : 0,
    };
    put_numbers(&self->out, &numbers, sizeof numbers);
    put_text(&self->out, tree->name);
    if (is_seq)
        write_kernel(&self->out, tree);
    else
        put_value(&self->out, &shape->init);
    for (size_t i = 0; i < shape->count; i++)
        write_tree(self, shape->parts[i], role_of_part(shape, role, i));
}

bool image_read_entry(reader *in, image_entry *entry)
{
    *entry = (image_entry){0};
    get_numbers(in, &entry->is, sizeof entry->is);
    entry->name = get_text(in);
    entry->constant = get_value(in);
    const pattern_info *pattern = pattern_of((p3l_pattern)min_u64(entry->is.pattern, INT32_MAX));
    if (!pattern || !entry->name)
        return false;
    if (entry->is.pattern != P3L_S_SEQ)
        return !in->failed && entry->is.count > 0 &&
               (!pattern->parts || entry->is.count == pattern->parts);
    size_t hash_size;
    entry->code = get_bytes(in, &entry->code_len);
    entry->hash = (const unsigned char *)get_bytes(in, &hash_size);
    entry->plugin_path = get_text(in);
    return !in->failed && entry->is.count == 0 && hash_size == HASH_SIZE &&
           (!entry->is.plugin || entry->plugin_path);
}

const image *image_of(p3l_skeleton *skeleton)
{
    image *known = skeleton->image;
    if (known)
        return known;
    builder build = {.image = NEW(image)};
    put_number(&build.out, skeleton->size);
    write_tree(&build, skeleton, P3L_AS_KERNEL);
    free(build.names);
    build.image->bytes = build.out.data;
    build.image->len = build.out.len;
    hash_bytes(build.out.data, build.out.len, build.image->hash);
    if (atomic_compare_exchange_strong(&skeleton->image, &known, build.image))
        return build.image;
    image_free(build.image);
    return known;
}

void image_free(image *self)
{
    if (!self)
        return;
    free(self->bytes);
    free(self->plugins);
    free(self);
}
