#include "compiler/graph.h"

/* A batch carries its route, and a death costs the work of a whole route. */
enum { LONGEST_SEGMENT = 16 };

typedef struct compilation {
    graph *graph;
    const graph_request *request;
} compilation;

/* Products of degrees saturate well above the limit. */
static unsigned capped(uint64_t nodes)
{
    return (unsigned)min_u64(nodes, (uint64_t)P3L_MAX_NODES * P3L_MAX_NODES);
}

static unsigned degree_of(const compilation *self, const p3l_skeleton *tree)
{
    return tree->shape.workers ? (unsigned)tree->shape.workers : self->request->default_degree;
}

/* How many nodes serve a skeleton that is run as a single stage. */
static unsigned width_of(const compilation *self, const p3l_skeleton *tree)
{
    uint64_t widest = 1;
    for (size_t i = 0; i < tree->shape.count; i++)
        widest = max_u64(widest, width_of(self, tree->shape.parts[i]));
    switch (tree->shape.pattern) {
    case P3L_S_FARM:
        return tree->shape.fresh ? degree_of(self, tree) : capped(widest * degree_of(self, tree));
    case P3L_S_MAPVECTOR:
    case P3L_S_FDDC:
        return capped(widest * degree_of(self, tree));
    case P3L_S_REDUCE:
    case P3L_S_REDUCEVECTOR:
    case P3L_S_STENCIL:
        return degree_of(self, tree);
    default:
        return (unsigned)widest;
    }
}

static bool has_default_degree(const p3l_skeleton *tree)
{
    p3l_pattern pattern = tree->shape.pattern;
    bool found = !tree->shape.workers &&
                 (pattern == P3L_S_FARM || (pattern >= P3L_S_REDUCE && pattern != P3L_S_LOOP));
    for (size_t i = 0; i < tree->shape.count; i++)
        found |= has_default_degree(tree->shape.parts[i]);
    return found;
}

static bool is_divisible(const p3l_skeleton *tree)
{
    bool found = tree->shape.pattern >= P3L_S_MAPVECTOR || tree->shape.fresh;
    for (size_t i = 0; i < tree->shape.count; i++)
        found |= is_divisible(tree->shape.parts[i]);
    return found;
}

static void add_stage(compilation *self, stage added)
{
    graph *out = self->graph;
    added.task_degree = max_u64(added.degree, self->request->default_degree);
    if (added.fresh || added.work == WORK_SOURCE || added.work == WORK_SINK)
        added.task_degree = added.degree;
    if (out->sequential) {
        added.degree = added.task_degree = 1;
        added.in_process = !added.fresh;
    }
    out->nodes = capped((uint64_t)out->nodes + (added.in_process ? 0 : added.degree));
    *APPEND(out->stages, out->stage_count) = added;
}

/* Turns pipes and farms into stages. `around` holds what the enclosing farms ask for. */
static void flatten(compilation *self, const p3l_skeleton *tree, unsigned index, stage around)
{
    const p3l_shape *shape = &tree->shape;
    if (shape->pattern == P3L_S_FARM) {
        around.degree = capped((uint64_t)around.degree * degree_of(self, tree));
        around.by_default |= !shape->workers;
        around.batch = shape->batch ? shape->batch : around.batch;
        around.fresh |= shape->fresh;
        around.static_schedule |= shape->static_schedule;
    }
    if (shape->pattern == P3L_S_FARM || shape->pattern == P3L_S_PIPE) {
        for (size_t i = 0; i < shape->count; index += shape->parts[i++]->size)
            flatten(self, shape->parts[i], index + 1, around);
        return;
    }
    around.skeleton = tree;
    around.by_default |= has_default_degree(tree);
    around.divisible = is_divisible(tree);
    around.degree = capped((uint64_t)around.degree * width_of(self, tree));
    around.work = shape->pattern == P3L_S_SCAN     ? WORK_SCAN
                  : shape->pattern == P3L_S_REDUCE ? WORK_FOLD
                                                   : WORK_APPLY;
    around.part = index + (around.work == WORK_FOLD);
    add_stage(self, around);
}

static void add_fresh_stages(compilation *self, const p3l_skeleton *tree, unsigned index,
                             unsigned degree)
{
    const p3l_shape *shape = &tree->shape;
    if (shape->fresh)
        add_stage(self, (stage){shape->parts[0], self->request->skeleton, index + 1, WORK_APPLY,
                                degree, .divisible = is_divisible(shape->parts[0]), .fresh = true});
    for (size_t i = 0; i < shape->count; index += shape->parts[i++]->size)
        add_fresh_stages(self, shape->parts[i], index + 1, degree);
}

static const char *why_alone(const stage *self)
{
    static const char *const by_work[] = {
        [WORK_FOLD] = "a reduce groups items by their rank",
        [WORK_SCAN] = "a scan takes its items in order",
        [WORK_SOURCE] = "a source runs once, on the driver's host",
        [WORK_SINK] = "a sink runs once, in order, on the driver's host",
    };
    if (self->work != WORK_APPLY)
        return by_work[self->work];
    if (self->fresh)
        return "fresh starts a process for each item";
    return self->divisible ? "the nodes of a nested skeleton share out the parts of one item"
                           : NULL;
}

/* NULL if `next` can take its batches straight from `last`. */
static const char *why_cut(const compilation *self, const stage *last, const stage *next,
                           unsigned length)
{
    const char *reason = why_alone(last) ? why_alone(last) : why_alone(next);
    if (reason)
        return reason;
    if (last->skeleton->changes_count)
        return "the number of items changes";
    if (self->graph->sequential)
        return "sequential mode runs one stage at a time";
    if (self->request->never_repeat)
        return "with retries=0 no stage may be run again";
    if (last->batch != next->batch && last->batch && next->batch)
        return "the batch size changes";
    return length == LONGEST_SEGMENT ? "a death would cost too much work" : NULL;
}

static void cut_into_segments(compilation *self)
{
    graph *out = self->graph;
    segment *open = NULL;
    for (unsigned i = 0; i < out->stage_count; i++) {
        if (open)
            open->cut = why_cut(self, &out->stages[i - 1], &out->stages[i], open->count);
        if (!open || open->cut) {
            open = APPEND(out->segments, out->segment_count);
            open->first = i;
        }
        open->count++;
    }
}

static bool check_ends(const graph_request *request, p3l_error **error)
{
    const p3l_skeleton *body = request->skeleton, *source = request->source, *sink = request->sink;
    return skeleton_check_form(body, P3L_FORM_KERNEL, "a stage", error) &&
           (!source || (skeleton_check_form(source, P3L_FORM_SOURCE, "a source", error) &&
                        skeleton_check_link(source, source->out, body, body->in, error))) &&
           (!sink || (skeleton_check_form(sink, P3L_FORM_SINK, "a sink", error) &&
                      skeleton_check_link(body, body->out, sink, sink->in, error)));
}

bool graph_compile(graph *self, const graph_request *request, p3l_error **error)
{
    *self = (graph){.default_degree = request->default_degree,
                    .sequential = request->sequential,
                    .unordered = request->skeleton->unorders && !request->sequential};
    if (!check_ends(request, error))
        return false;
    compilation state = {self, request};
    if (request->source)
        add_stage(&state, (stage){request->source, request->source, 0, WORK_SOURCE, 1});
    flatten(&state, request->skeleton, 0, (stage){.root = request->skeleton, .degree = 1});
    if (request->sink)
        add_stage(&state, (stage){request->sink, request->sink, 0, WORK_SINK, 1});
    cut_into_segments(&state);
    for (unsigned i = 0, in_segments = self->stage_count; i < in_segments; i++) {
        stage outer = self->stages[i];
        if (outer.divisible)
            add_fresh_stages(&state, outer.skeleton, outer.part, outer.degree);
    }
    if (self->nodes <= P3L_MAX_NODES)
        return true;
    fail(error, "limit", "the process graph needs %u nodes or more, past the limit of %d",
         self->nodes, P3L_MAX_NODES);
    graph_free(self);
    return false;
}

void graph_free(graph *self)
{
    free(self->stages);
    free(self->segments);
    *self = (graph){0};
}
