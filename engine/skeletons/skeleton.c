#include "skeletons/skeleton.h"

#include "skeletons/image.h"
#include "values/convert.h"
#include "values/table.h"

#include <inttypes.h>

enum { MAX_SIZE = 4 * P3L_MAX_NODES };

static p3l_skeleton *skeleton_new(p3l_pattern pattern, const char *name)
{
    p3l_skeleton *self = NEW(p3l_skeleton);
    self->refs = 1;
    self->shape.pattern = pattern;
    self->name = must_strdup(name);
    self->depth = self->size = 1;
    return self;
}

p3l_skeleton *p3l_skeleton_retain(p3l_skeleton *skeleton)
{
    skeleton->refs++;
    return skeleton;
}

void p3l_skeleton_free(p3l_skeleton *skeleton)
{
    if (!skeleton || --skeleton->refs > 0)
        return;
    for (size_t i = 0; i < skeleton->shape.count; i++)
        p3l_skeleton_free(skeleton->shape.parts[i]);
    if (skeleton->kernel)
        plugin_release(skeleton->kernel->plugin);
    image_free(skeleton->image);
    value_free(&skeleton->shape.init);
    value_free(&skeleton->params);
    free((void *)skeleton->shape.parts);
    free((void *)skeleton->name);
    free(skeleton->code);
    free(skeleton);
}

static p3l_skeleton *keep_if(bool valid, p3l_skeleton *self)
{
    if (valid)
        return self;
    p3l_skeleton_free(self);
    return NULL;
}

static bool check_constant(const p3l_value *value, const char *what, p3l_error **error)
{
    if (value_payload_size(value) >= P3L_MAX_ITEM_BYTES / 2)
        return fail(error, "limit", "%s is past the limit of 2 GiB; put it in a shared array",
                    what);
    return value->kind != P3L_T_TABLE || table_is_valid(value->as.data, value->len) ||
           fail(error, "usage", "%s is not a well-formed table", what);
}

static bool set_params(p3l_skeleton *self, const p3l_value *params, p3l_error **error)
{
    if (!params || params->kind == P3L_T_NONE)
        return true;
    if (params->kind != P3L_T_TABLE)
        return fail(error, "usage", "the parameters of %s must be a table", self->name);
    if (!check_constant(params, "the table of parameters", error))
        return false;
    self->params = value_clone(params);
    return true;
}

/* Tries the conversion that each node will make, so that a mistake shows at composition. */
static bool check_fit(const p3l_skeleton *self, const char *what, const p3l_value *value,
                      const p3l_type *type, bool overlay, p3l_error **error)
{
    supply memory = {0};
    region scratch = {.supply = &memory};
    converter trial = {&scratch};
    void *converted = must_alloc(type->size);
    bool fits = overlay ? convert_overlay(&trial, value, type, converted)
                        : convert(&trial, &(items){TYPE(VALUE), value, 1}, type, converted) == 1;
    fits = fits || fail(error, "type", "%s of %s: %s", what, self->name, trial.error->message);
    p3l_error_free(trial.error);
    free(converted);
    region_clear(&scratch);
    supply_free(&memory);
    return fits;
}

static bool check_params(const p3l_skeleton *self, p3l_error **error)
{
    bool empty = self->params.len <= 1;
    if (!self->kernel->params)
        return empty || fail(error, "type", "%s takes no parameters", self->name);
    return empty ||
           check_fit(self, "the parameters", &self->params, self->kernel->params, true, error);
}

static const p3l_type *declared(const p3l_type *type)
{
    return type == TYPE(VALUE) ? NULL : type;
}

p3l_skeleton *skeleton_seq(const kernel_info *kernel, const p3l_value *params, p3l_error **error)
{
    p3l_skeleton *self = skeleton_new(P3L_S_SEQ, kernel->name);
    self->kernel = kernel;
    self->in = declared(kernel->in);
    self->out = declared(kernel->out);
    self->has_setup = kernel->has_setup;
    return keep_if(set_params(self, params, error) && check_params(self, error), self);
}

p3l_skeleton *p3l_seq_foreign(const char *label, const char *code, size_t code_len,
                              const p3l_value *params, p3l_error **error)
{
    if (!check_constant(&(p3l_value){.kind = P3L_T_BYTES, .len = code_len},
                        "what the kernel refers to", error))
        return NULL;
    p3l_skeleton *self = skeleton_new(P3L_S_SEQ, label);
    self->code = must_copy(code, code_len);
    self->code_len = code_len;
    return keep_if(set_params(self, params, error), self);
}

static bool check_shape(const p3l_shape *shape, const pattern_info *pattern, p3l_error **error)
{
    if (!pattern || !pattern->check)
        return fail(error, "usage", "p3l_compose does not make pattern %d", shape->pattern);
    if (shape->count == 0 || (pattern->parts && shape->count != pattern->parts))
        return fail(error, "usage", "%s cannot be made of %zu parts", pattern->name, shape->count);
    for (size_t i = 0; i < shape->count; i++)
        if (!shape->parts[i])
            return fail(error, "usage", "part %zu of %s is missing", i + 1, pattern->name);
    if (shape->workers > P3L_MAX_NODES)
        return fail(error, "limit", "a degree of %" PRIu64 " is past the limit of %d nodes",
                    shape->workers, P3L_MAX_NODES);
    return check_constant(&shape->init, "init", error);
}

static bool adopt(p3l_skeleton *self, p3l_skeleton *part, p3l_error **error)
{
    p3l_skeleton **parts = (p3l_skeleton **)self->shape.parts;
    *APPEND(parts, self->shape.count) = p3l_skeleton_retain(part);
    self->shape.parts = parts;
    self->size += part->size;
    self->depth = max_u64(self->depth, part->depth + 1);
    self->has_setup |= part->has_setup;
    if (self->depth > P3L_MAX_NESTING)
        return fail(error, "limit", "skeletons are nested past the limit of %d deep",
                    P3L_MAX_NESTING);
    return self->size <= MAX_SIZE ||
           fail(error, "limit", "an expression is past the limit of %d skeletons (and %d nodes)",
                MAX_SIZE, P3L_MAX_NODES);
}

static bool adopt_all(p3l_skeleton *self, const p3l_shape *shape, p3l_error **error)
{
    for (size_t i = 0; i < shape->count; i++) {
        const p3l_shape *inner = &shape->parts[i]->shape;
        bool flatten = self->shape.pattern == P3L_S_PIPE && inner->pattern == P3L_S_PIPE;
        if (!(flatten ? adopt_all(self, inner, error) : adopt(self, shape->parts[i], error)))
            return false;
    }
    return true;
}

static bool check_init(const p3l_skeleton *self, p3l_error **error)
{
    const kernel_info *kernel = self->shape.parts[0]->kernel;
    if (self->shape.init.kind == P3L_T_NONE || !kernel)
        return true;
    return check_fit(self, "init", &self->shape.init, kernel->state ? kernel->state : kernel->in,
                     false, error);
}

p3l_skeleton *p3l_compose(const p3l_shape *shape, p3l_error **error)
{
    const pattern_info *pattern = pattern_of(shape->pattern);
    if (!check_shape(shape, pattern, error))
        return NULL;
    p3l_skeleton *self = skeleton_new(shape->pattern, pattern->name);
    self->shape = *shape;
    self->shape.parts = NULL;
    self->shape.count = 0;
    self->shape.init = value_clone(&shape->init);
    return keep_if(adopt_all(self, shape, error) && pattern->check(self, error) &&
                       check_init(self, error),
                   self);
}

const p3l_skeleton *skeleton_part(const p3l_skeleton *self, unsigned index)
{
    for (size_t i = 0; index > 0 && i < self->shape.count; i++) {
        const p3l_skeleton *part = self->shape.parts[i];
        if (index <= part->size)
            return skeleton_part(part, index - 1);
        index -= part->size;
    }
    return self;
}

const p3l_shape *p3l_shape_of(const p3l_skeleton *skeleton)
{
    return &skeleton->shape;
}

const char *p3l_skeleton_name(const p3l_skeleton *skeleton)
{
    return skeleton->name;
}

const char *p3l_skeleton_form(const p3l_skeleton *skeleton)
{
    return skeleton->kernel ? form_name(skeleton->kernel->form) : NULL;
}

bool p3l_is_one_to_one(const p3l_skeleton *skeleton)
{
    return !skeleton->changes_count;
}

const p3l_type *p3l_input_type(const p3l_skeleton *skeleton)
{
    return skeleton->in ? skeleton->in : TYPE(VALUE);
}

const p3l_type *p3l_output_type(const p3l_skeleton *skeleton)
{
    return skeleton->out ? skeleton->out : TYPE(VALUE);
}
