#include "interpreter/machine.h"

#include "values/relocate.h"

bool machine_fail(machine *self, const part *where, p3l_error *error)
{
    if (where && !error->stage)
        error_set_text(&error->stage, where->entry.name);
    machine_forgive(self);
    self->error = error;
    return false;
}

void machine_forgive(machine *self)
{
    p3l_error_free(self->error);
    self->error = NULL;
    self->fatal = false;
}

void *machine_alloc_failed(machine *self, size_t count, size_t size)
{
    machine_fail(self, self->frame ? self->frame->body : NULL,
                 error_new("limit", "out of memory for %zu items of %zu bytes", count, size));
    return NULL;
}

bool machine_stack_exhausted(machine *self, const part *where)
{
    return machine_fail(self, where,
                        error_new("limit", "the recursion is too deep for the stack; if it does "
                                           "end, give it a larger one with --stack"));
}

typedef struct adopter {
    mover mover;
    machine *machine;
    region *keep;
} adopter;

static void *adopt_span(mover *base, const void **data, size_t size, bool flat)
{
    enum { WORTH_ASKING = 256 };
    adopter *self = CONTAINER_OF(base, adopter, mover);
    if (flat && size >= WORTH_ASKING && self->machine->host->lasts(self->machine, *data, size))
        return (void *)*data;
    void *copy = region_alloc(self->keep, size);
    if (copy)
        *data = memcpy(copy, *data, size);
    return copy;
}

bool machine_adopt(machine *self, const p3l_type *type, void *data, size_t count, region *keep)
{
    adopter walk = {{adopt_span}, self, keep};
    return relocate(type, data, count, &walk.mover) ||
           machine_alloc_failed(self, count, type->size);
}

size_t machine_convert(machine *self, const part *where, const items *in, const p3l_type *to,
                       void *out, region *memory)
{
    converter change = {memory, self->host->shares};
    size_t done = convert(&change, in, to, out);
    if (change.error)
        machine_fail(self, where, change.error);
    return done;
}

size_t machine_view(machine *self, const part *where, const items *in, const p3l_type *to,
                    const void **out, region *memory)
{
    converter change = {memory, self->host->shares};
    size_t done = convert_view(&change, in, to, out);
    if (change.error)
        machine_fail(self, where, change.error);
    return done;
}

bool machine_elements(machine *self, const part *where, const char *what, const items *one,
                      items *elements, region *memory)
{
    converter change = {memory, self->host->shares};
    if (convert_elements(&change, one->type, one->data ? one->data : &one->first, elements))
        return true;
    machine_fail(self, where, error_new(change.error->kind, "%s: %s", what, change.error->message));
    p3l_error_free(change.error);
    return false;
}
