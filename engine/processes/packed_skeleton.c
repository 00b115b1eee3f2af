/* A skeleton on its way to a process, which composes it again. Each plugin is written once. */
#include "base/wire.h"
#include "skeletons/skeleton.h"

#include <p3l/process.h>

typedef struct plugin_list {
    plugin **plugins;
    size_t count;
} plugin_list;

typedef struct shape_numbers {
    uint64_t pattern, count, workers, batch, unordered, static_schedule, fresh, degree;
    uint64_t grid[3], radius, border;
} shape_numbers;

static void put_plugin(writer *out, plugin_list *seen, plugin *used)
{
    size_t index = 0;
    while (index < seen->count && memcmp(seen->plugins[index]->hash, used->hash, HASH_SIZE) != 0)
        index++;
    put_number(out, index + 1);
    if (index < seen->count)
        return;
    *APPEND(seen->plugins, seen->count) = used;
    put_text(out, used->path);
    put_bytes(out, used->bytes, used->len);
}

static void put_tree(writer *out, plugin_list *seen, const p3l_skeleton *tree)
{
    const p3l_shape *shape = &tree->shape;
    shape_numbers numbers = {
        shape->pattern, shape->count,     shape->workers,
        shape->batch,   shape->unordered, shape->static_schedule,
        shape->fresh,   shape->degree,    {shape->grid[0], shape->grid[1], shape->grid[2]},
        shape->radius,  shape->border};
    put_numbers(out, &numbers, sizeof numbers);
    if (shape->pattern != P3L_S_SEQ) {
        put_value(out, &shape->init);
        for (size_t i = 0; i < shape->count; i++)
            put_tree(out, seen, shape->parts[i]);
        return;
    }
    put_text(out, tree->name);
    put_value(out, &tree->params);
    put_bytes(out, tree->code, tree->code_len);
    if (tree->kernel)
        put_plugin(out, seen, tree->kernel->plugin);
    else
        put_number(out, 0);
}

char *p3l_skeleton_pack(const p3l_skeleton *skeleton, size_t *len)
{
    writer out = {0};
    plugin_list seen = {0};
    put_tree(&out, &seen, skeleton);
    free(seen.plugins);
    *len = out.len;
    return out.data;
}

static p3l_skeleton *damaged(p3l_error **error)
{
    fail(error, "launch", "a packed skeleton is damaged");
    return NULL;
}

static p3l_skeleton *get_seq(reader *in, plugin_list *seen, p3l_error **error)
{
    size_t len;
    const char *name = get_text(in);
    p3l_value params = get_value(in);
    const char *code = get_bytes(in, &len);
    uint64_t number = get_number(in);
    if (in->failed || !name || number > seen->count + 1)
        return damaged(error);
    if (number == 0)
        return p3l_seq_foreign(name, code, len, &params, error);
    if (number > seen->count) {
        const char *path = get_text(in), *bytes = get_bytes(in, &len);
        plugin *parsed = plugin_parse(path ? path : name, bytes, len, error);
        if (!parsed)
            return NULL;
        *APPEND(seen->plugins, seen->count) = parsed;
    }
    const kernel_info *kernel = plugin_find(seen->plugins[number - 1], name);
    if (!kernel)
        return damaged(error);
    plugin_retain(kernel->plugin);
    return skeleton_seq(kernel, &params, error);
}

static p3l_skeleton *get_tree(reader *in, plugin_list *seen, unsigned depth, p3l_error **error)
{
    shape_numbers is;
    get_numbers(in, &is, sizeof is);
    if (in->failed || depth > P3L_MAX_NESTING || is.count > (size_t)(in->end - in->next))
        return damaged(error);
    if (is.pattern == P3L_S_SEQ)
        return get_seq(in, seen, error);
    p3l_value unaligned = get_value(in);
    p3l_skeleton **parts = NEW_ARRAY(p3l_skeleton *, is.count + 1);
    p3l_shape shape = {(p3l_pattern)is.pattern,
                       parts,
                       0,
                       is.workers,
                       is.batch,
                       is.unordered,
                       is.static_schedule,
                       is.fresh,
                       value_clone(&unaligned),
                       is.degree,
                       {is.grid[0], is.grid[1], is.grid[2]},
                       is.radius,
                       (p3l_border)is.border};
    while (shape.count < is.count && (parts[shape.count] = get_tree(in, seen, depth + 1, error)))
        shape.count++;
    p3l_skeleton *tree = shape.count == is.count ? p3l_compose(&shape, error) : NULL;
    for (size_t i = 0; i < shape.count; i++)
        p3l_skeleton_free(parts[i]);
    value_free(&shape.init);
    free(parts);
    return tree;
}

p3l_skeleton *p3l_skeleton_unpack(const char *bytes, size_t len, p3l_error **error)
{
    plugin_list seen = {0};
    p3l_skeleton *tree = get_tree(&(reader){bytes, bytes + len}, &seen, 0, error);
    for (size_t i = 0; i < seen.count; i++)
        plugin_release(seen.plugins[i]);
    free(seen.plugins);
    return tree;
}
