/* What each pattern asks of its parts, and what follows for its own types and properties. */
#include "skeletons/skeleton.h"

#include <inttypes.h>

enum { MAX_RADIUS = 64 };

#define PART(index) (self->shape.parts[index])

bool skeleton_check_form(const p3l_skeleton *self, p3l_form form, const char *where,
                         p3l_error **error)
{
    if (self->shape.pattern != P3L_S_SEQ)
        return form == P3L_FORM_KERNEL ||
               fail(error, "usage", "%s needs a single kernel (a seq), not a %s", where,
                    self->name);
    if (!self->kernel)
        return (form != P3L_FORM_SOURCE && form != P3L_FORM_SINK) ||
               fail(error, "usage", "%s needs a kernel from a plugin", where);
    p3l_form actual = self->kernel->form == P3L_FORM_BATCH ? P3L_FORM_KERNEL : self->kernel->form;
    return actual == form ||
           fail(error, "type", "%s needs the form '%s', but %s has the form '%s'", where,
                form_name(form), self->name, form_name(self->kernel->form));
}

/* The stage that takes, or gives, a skeleton's items. */
static const p3l_skeleton *end_of(const p3l_skeleton *self, bool last)
{
    p3l_pattern pattern = self->shape.pattern;
    if (pattern != P3L_S_PIPE && pattern != P3L_S_FARM && pattern != P3L_S_FUSE)
        return self;
    return end_of(PART(last ? self->shape.count - 1 : 0), last);
}

bool skeleton_check_link(const p3l_skeleton *from, const p3l_type *given, const p3l_skeleton *to,
                         const p3l_type *wanted, p3l_error **error)
{
    if (!given || !wanted || given == wanted)
        return true;
    bool namesakes = strcmp(given->name, wanted->name) == 0;
    char *giver = p3l_expression(end_of(from, true)), *taker = p3l_expression(end_of(to, false));
    fail(error, "type", "%s gives %s, but %s takes %s", giver,
         namesakes ? given->signature : given->name, taker,
         namesakes ? wanted->signature : wanted->name);
    free(giver);
    free(taker);
    return false;
}

static bool check_stage(const p3l_skeleton *self, const p3l_skeleton *part, p3l_error **error)
{
    return skeleton_check_form(part, P3L_FORM_KERNEL, self->name, error);
}

/* A part that is applied to one item for one result. */
static bool check_function(const p3l_skeleton *self, const p3l_skeleton *part, const char *what,
                           p3l_error **error)
{
    const p3l_skeleton *culprit = part->needs_stream ? part->needs_stream : part->changes_count;
    if (!culprit)
        return check_stage(self, part, error);
    return fail(error, "usage", "%s cannot be in the %s of %s: %s", culprit->name, what, self->name,
                part->needs_stream ? "it works on a whole stream, not on one item"
                                   : "that must give exactly one result for each item");
}

static bool check_predicate(const p3l_skeleton *self, const p3l_skeleton *part, const char *what,
                            p3l_error **error)
{
    return check_function(self, part, what, error) &&
           skeleton_check_link(part, part->out, self, TYPE(BOOLEAN), error);
}

/* Sets *element to the declared type of the elements that `part` gives or takes. */
static bool check_vector(const p3l_skeleton *self, const p3l_skeleton *part, const p3l_type *type,
                         const p3l_type **element, p3l_error **error)
{
    *element = type && type->element != TYPE(VALUE) ? type->element : NULL;
    return !type || (type->element && type->kind != P3L_T_BYTES) ||
           fail(error, "type", "%s needs a list or packed array of %s, not %s", self->name,
                part->name, type->name);
}

static const p3l_type *vector_type(const p3l_type *element)
{
    return element && element->kind != P3L_T_LIST ? type_vector_of(element) : NULL;
}

static void inherit(p3l_skeleton *self, const p3l_skeleton *part)
{
    self->changes_count = self->changes_count ? self->changes_count : part->changes_count;
    self->needs_stream = self->needs_stream ? self->needs_stream : part->needs_stream;
}

static bool has_unordered_farm(const p3l_skeleton *self)
{
    bool found = self->shape.unordered;
    for (size_t i = 0; self->shape.pattern <= P3L_S_FUSE && i < self->shape.count; i++)
        found |= has_unordered_farm(PART(i));
    return found;
}

static bool is_untyped_filter(const p3l_skeleton *self)
{
    return !self->out && end_of(self, false) == end_of(self, true) &&
           end_of(self, false)->shape.pattern == P3L_S_FILTER;
}

static bool check_pipe(p3l_skeleton *self, p3l_error **error)
{
    const p3l_skeleton *giver = NULL;
    bool disordered = false;
    self->in = PART(0)->in;
    for (size_t i = 0; i < self->shape.count; i++) {
        const p3l_skeleton *stage = PART(i);
        if (!check_stage(self, stage, error) ||
            (giver && !skeleton_check_link(giver, giver->out, stage, stage->in, error)))
            return false;
        if (disordered && stage->shape.pattern == P3L_S_SCAN)
            return fail(error, "usage",
                        "scan cannot follow an unordered farm: its results depend on the order");
        inherit(self, stage);
        /* A reduce goes by the order of the source, whatever order its items come in. */
        bool restores = stage->shape.pattern == P3L_S_REDUCE;
        disordered = !restores && (disordered || has_unordered_farm(stage));
        self->unorders = stage->unorders || restores ? stage->unorders : self->unorders;
        giver = giver && is_untyped_filter(stage) ? giver : stage;
    }
    self->out = giver ? giver->out : NULL;
    return true;
}

static bool check_farm(p3l_skeleton *self, p3l_error **error)
{
    const p3l_skeleton *body = PART(0);
    if (body->needs_stream)
        return fail(error, "usage",
                    "%s cannot be inside a %s: it needs the whole stream, in order, in one place",
                    body->needs_stream->name, self->name);
    inherit(self, body);
    self->in = body->in;
    self->out = body->out;
    self->unorders = self->shape.unordered ? self : NULL;
    return check_stage(self, body, error);
}

/* A fresh farm inside a process has exactly one result for each item. */
static bool has_fresh_count_change(const p3l_skeleton *self)
{
    bool found = self->shape.fresh && self->changes_count;
    for (size_t i = 0; i < self->shape.count; i++)
        found |= has_fresh_count_change(PART(i));
    return found;
}

static bool check_fuse(p3l_skeleton *self, p3l_error **error)
{
    if (!check_farm(self, error))
        return false;
    if (has_fresh_count_change(self))
        return fail(error, "usage", "%s cannot be in a fresh farm inside a fuse",
                    self->changes_count->name);
    return !self->changes_count || self->changes_count == end_of(self, true) ||
           fail(error, "usage", "%s can only be the last stage of a fuse",
                self->changes_count->name);
}

static bool check_filter(p3l_skeleton *self, p3l_error **error)
{
    self->in = self->out = PART(0)->in;
    self->changes_count = self;
    return check_predicate(self, PART(0), "predicate", error);
}

static bool check_flatmap(p3l_skeleton *self, p3l_error **error)
{
    self->in = PART(0)->in;
    self->changes_count = self;
    return check_function(self, PART(0), "body", error) &&
           check_vector(self, PART(0), PART(0)->out, &self->out, error);
}

static bool check_scan(p3l_skeleton *self, p3l_error **error)
{
    self->in = PART(0)->in;
    self->out = PART(0)->out;
    self->needs_stream = self;
    if (self->shape.init.kind == P3L_T_NONE)
        return fail(error, "usage", "scan needs an initial state");
    return skeleton_check_form(PART(0), P3L_FORM_SCAN, self->name, error);
}

static bool check_reduce(p3l_skeleton *self, p3l_error **error)
{
    self->in = self->out = PART(0)->in;
    self->changes_count = self->needs_stream = self;
    return skeleton_check_form(PART(0), P3L_FORM_OPERATOR, self->name, error);
}

static bool check_mapvector(p3l_skeleton *self, p3l_error **error)
{
    self->in = vector_type(PART(0)->in);
    self->out = vector_type(PART(0)->out);
    return check_function(self, PART(0), "body", error);
}

static bool check_reducevector(p3l_skeleton *self, p3l_error **error)
{
    self->in = vector_type(PART(0)->in);
    self->out = PART(0)->in;
    return skeleton_check_form(PART(0), P3L_FORM_OPERATOR, self->name, error);
}

static bool check_loop(p3l_skeleton *self, p3l_error **error)
{
    const p3l_skeleton *condition = PART(0), *body = PART(1);
    self->in = body->in;
    self->out = body->out;
    return check_predicate(self, condition, "condition", error) &&
           check_function(self, body, "body", error) &&
           skeleton_check_link(body, body->out, body, body->in, error) &&
           skeleton_check_link(body, body->out, condition, condition->in, error);
}

static bool check_fddc(p3l_skeleton *self, p3l_error **error)
{
    const p3l_skeleton *atomic = PART(0), *solve = PART(1), *split = PART(2), *join = PART(3);
    const p3l_type *part, *result;
    if (!check_predicate(self, atomic, "atomic", error) ||
        !check_function(self, solve, "solve", error) ||
        !check_function(self, split, "split", error) ||
        !check_function(self, join, "join", error) ||
        !check_vector(self, split, split->out, &part, error) ||
        !check_vector(self, join, join->in, &result, error))
        return false;
    self->in = atomic->in ? atomic->in : split->in ? split->in : solve->in;
    self->out = solve->out == join->out ? solve->out : NULL;
    for (size_t i = 0; i < 3; i++)
        if (!skeleton_check_link(split, part ? part : self->in, PART(i), PART(i)->in, error))
            return false;
    return skeleton_check_link(solve, solve->out, join, result, error) &&
           skeleton_check_link(join, join->out, join, result, error);
}

static bool check_stencil(p3l_skeleton *self, p3l_error **error)
{
    const uint64_t *grid = self->shape.grid;
    uint64_t cells = 1;
    if (grid[0] == 0 || (grid[1] == 0 && grid[2] != 0))
        return fail(error, "usage", "the shape of a stencil is one to three positive sizes");
    for (size_t i = 0; i < 3 && grid[i]; i++)
        if (__builtin_mul_overflow(cells, grid[i], &cells) || cells > P3L_MAX_ITEM_BYTES)
            return fail(error, "limit", "the shape of a stencil is past the limit of 4 GiB");
    if (self->shape.radius > MAX_RADIUS)
        return fail(error, "limit", "a radius of %" PRIu64 " is past the limit of %d",
                    self->shape.radius, MAX_RADIUS);
    if (self->shape.border > P3L_BORDER_ZERO)
        return fail(error, "usage", "a stencil has no border %d", self->shape.border);
    self->in = self->out = vector_type(PART(0)->in);
    return skeleton_check_form(PART(0), P3L_FORM_STENCIL, self->name, error);
}

const pattern_info *pattern_of(p3l_pattern pattern)
{
    static const pattern_info patterns[] = {
        [P3L_S_SEQ] = {"seq"},
        [P3L_S_PIPE] = {"pipe", 0, check_pipe},
        [P3L_S_FARM] = {"farm", 1, check_farm},
        [P3L_S_FUSE] = {"fuse", 1, check_fuse},
        [P3L_S_FILTER] = {"filter", 1, check_filter, {P3L_AS_PREDICATE}},
        [P3L_S_FLATMAP] = {"flatmap", 1, check_flatmap},
        [P3L_S_SCAN] = {"scan", 1, check_scan, {P3L_AS_SCAN}},
        [P3L_S_REDUCE] = {"reduce", 1, check_reduce, {P3L_AS_OPERATOR}},
        [P3L_S_MAPVECTOR] = {"mapvector", 1, check_mapvector},
        [P3L_S_REDUCEVECTOR] = {"reducevector", 1, check_reducevector, {P3L_AS_OPERATOR}},
        [P3L_S_LOOP] = {"loop", 2, check_loop, {P3L_AS_PREDICATE}},
        [P3L_S_FDDC] = {"fddc", 4, check_fddc, {P3L_AS_PREDICATE, P3L_AS_KERNEL, P3L_AS_SPLIT}},
        [P3L_S_STENCIL] = {"stencil", 1, check_stencil, {P3L_AS_STENCIL}},
    };
    return (size_t)pattern < COUNT_OF(patterns) ? &patterns[pattern] : NULL;
}
