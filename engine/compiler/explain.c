#include "compiler/graph.h"

#include <inttypes.h>

static void print_expression(FILE *out, const p3l_skeleton *skeleton)
{
    char *text = p3l_expression(skeleton);
    fputs(text, out);
    free(text);
}

static void print_stage(FILE *out, const stage *self, unsigned number)
{
    const p3l_skeleton *skeleton = self->skeleton;
    fprintf(out, "  stage %u: ", number);
    print_expression(out, skeleton);
    if (self->in_process)
        fputs(", in the driver", out);
    else
        fprintf(out, ", %u node%s", self->degree, self->degree == 1 ? "" : "s");
    if (skeleton->in || skeleton->out)
        fprintf(out, ", %s -> %s",
                self->work == WORK_SOURCE ? "()" : p3l_input_type(skeleton)->name,
                p3l_output_type(skeleton)->name);
    if (self->fresh)
        fputs(", a new process for each item", out);
    if (self->static_schedule)
        fputs(", dealt round in turn", out);
    if (self->batch)
        fprintf(out, ", batches of %" PRIu64, self->batch);
    fputc('\n', out);
    if (self->divisible && self->degree > 1)
        fputs("    each node can run all of this, and lends parts of an item to those that are "
              "idle\n",
              out);
}

char *graph_explain(const graph *self, const p3l_skeleton *skeleton, const char *source,
                    const char *sink)
{
    char *text = NULL;
    size_t len;
    FILE *out = must_open_text(&text, &len);
    print_expression(out, skeleton);
    if (self->sequential)
        fputs("\nsequential mode: one process, one batch at a time\n", out);
    else
        fprintf(out, "\n%u node%s, started as work reaches them; results %s\n", self->nodes,
                self->nodes == 1 ? "" : "s", self->unordered ? "in any order" : "in order");
    if (source)
        fprintf(out, "source: %s\n", source);
    unsigned next = 0;
    for (unsigned i = 0; i < self->segment_count; i++) {
        const segment *chain = &self->segments[i];
        fprintf(out, "segment %u%s\n", i + 1,
                chain->count > 1 ? ": batches pass straight from stage to stage" : "");
        for (; next < chain->first + chain->count; next++)
            print_stage(out, &self->stages[next], next + 1);
        if (chain->cut)
            fprintf(out, "  back to the scheduler, because %s\n", chain->cut);
    }
    if (sink)
        fprintf(out, "sink: %s\n", sink);
    if (next < self->stage_count)
        fputs("called from the stages above\n", out);
    for (; next < self->stage_count; next++)
        print_stage(out, &self->stages[next], next + 1);
    fclose(out);
    return text;
}
