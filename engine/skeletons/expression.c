/* A skeleton as the Lua that composes it. Large constants and foreign code are only hinted at. */
#include "skeletons/skeleton.h"

#include "values/literal.h"

#include <inttypes.h>

static void print(FILE *out, const p3l_skeleton *self);

static void print_kernel(FILE *out, const p3l_skeleton *self)
{
    fprintf(out, self->kernel ? "\"%s\"" : "<%s>", self->name);
}

/* Where a kernel may stand for its seq. */
static void print_argument(FILE *out, const p3l_skeleton *self)
{
    if (self->shape.pattern == P3L_S_SEQ && self->params.kind == P3L_T_NONE)
        print_kernel(out, self);
    else
        print(out, self);
}

static void print_farm_options(FILE *out, const p3l_shape *shape)
{
    if (!shape->unordered && !shape->static_schedule && !shape->fresh && !shape->batch)
        return;
    char batch[32];
    snprintf(batch, sizeof batch, "batch=%" PRIu64, shape->batch);
    const char *options[] = {shape->unordered ? "ordered=false" : NULL,
                             shape->static_schedule ? "schedule=\"static\"" : NULL,
                             shape->batch ? batch : NULL, shape->fresh ? "fresh=true" : NULL};
    const char *separator = shape->workers ? ", {" : ", nil, {";
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i]) {
            fprintf(out, "%s%s", separator, options[i]);
            separator = ", ";
        }
    fputc('}', out);
}

static void print_number(FILE *out, const char *label, uint64_t number)
{
    if (number)
        fprintf(out, ", %s%" PRIu64, label, number);
}

static void print_stencil_options(FILE *out, const p3l_shape *shape)
{
    static const char *const borders[] = {"keep", "clamp", "wrap", "zero"};
    fprintf(out, ", {shape={%" PRIu64, shape->grid[0]);
    print_number(out, "", shape->grid[1]);
    print_number(out, "", shape->grid[2]);
    fprintf(out, "}, radius=%" PRIu64, shape->radius);
    if (shape->border != P3L_BORDER_KEEP)
        fprintf(out, ", border=\"%s\"", borders[shape->border]);
    print_number(out, "workers=", shape->workers);
    fputc('}', out);
}

static void print_fddc(FILE *out, const p3l_shape *shape)
{
    static const char *const labels[] = {"fddc{atomic=", ", solve=", ", split=", ", join="};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        fputs(labels[i], out);
        print_argument(out, shape->parts[i]);
    }
    print_number(out, "degree=", shape->degree);
    print_number(out, "workers=", shape->workers);
    fputc('}', out);
}

static void print_call(FILE *out, const p3l_skeleton *self)
{
    const p3l_shape *shape = &self->shape;
    p3l_pattern pattern = shape->pattern;
    fprintf(out, "%s%s(", pattern == P3L_S_FUSE ? "p3l." : "", self->name);
    bool takes_skeleton =
        pattern == P3L_S_FARM || pattern == P3L_S_FUSE || pattern == P3L_S_MAPVECTOR;
    (takes_skeleton ? print : print_argument)(out, shape->parts[0]);
    if (pattern == P3L_S_LOOP) {
        fputs(", ", out);
        print(out, shape->parts[1]);
    }
    if (pattern == P3L_S_STENCIL)
        print_stencil_options(out, shape);
    else if (pattern != P3L_S_REDUCE)
        print_number(out, "", shape->workers);
    if (pattern == P3L_S_FARM)
        print_farm_options(out, shape);
    if (shape->init.kind != P3L_T_NONE) {
        fputs(pattern == P3L_S_REDUCEVECTOR && !shape->workers ? ", nil, " : ", ", out);
        literal_print(out, &shape->init);
    }
    fputc(')', out);
}

static void print(FILE *out, const p3l_skeleton *self)
{
    switch (self->shape.pattern) {
    case P3L_S_SEQ:
        fputs("seq(", out);
        print_kernel(out, self);
        if (self->params.kind != P3L_T_NONE) {
            fputs(", ", out);
            literal_print(out, &self->params);
        }
        fputc(')', out);
        break;
    case P3L_S_PIPE:
        for (size_t i = 0; i < self->shape.count; i++) {
            fputs(i ? " .. " : "", out);
            print(out, self->shape.parts[i]);
        }
        break;
    case P3L_S_FDDC:
        print_fddc(out, &self->shape);
        break;
    default:
        print_call(out, self);
    }
}

char *p3l_expression(const p3l_skeleton *skeleton)
{
    char *text = NULL;
    size_t len;
    FILE *out = must_open_text(&text, &len);
    print(out, skeleton);
    fclose(out);
    return text;
}
