#include "interpreter/patterns.h"

bool map_elements(frame *caller, part *body, const items *elements, uint64_t key,
                  const items *task_code, void *out, region *keep)
{
    frame inner;
    frame_enter(&inner, caller->machine, body, elements, key);
    if (task_code) {
        inner.work = WORK_TASKS;
        inner.context = *task_code;
    }
    frame_offer(&inner, body->out, out, keep);
    frame_join(&inner, frame_run(&inner, strip_apply), collect_in_place);
    frame_leave(&inner);
    return !caller->machine->error;
}

/* The kind of number that all the values are, or P3L_T_NONE. */
static p3l_kind common_number(const p3l_value *values, size_t count)
{
    p3l_kind kind = count ? values[0].kind : P3L_T_NONE;
    for (size_t i = 1; i < count; i++)
        if (values[i].kind != kind)
            return P3L_T_NONE;
    return kind_is_number(kind) ? kind : P3L_T_NONE;
}

/* A list gives a list. A packed array gives one if the results are numbers of one kind, and a
 * range if they are declared to be. NULL stands for a list. */
static const p3l_type *packed_element(const items *elements, const items *results)
{
    if (!kind_is_number(elements->type->kind))
        return NULL;
    if (kind_is_number(results->type->kind))
        return results->type;
    if (results->type != TYPE(VALUE) || (!elements->data && elements->step))
        return NULL;
    return results->count ? p3l_type_of(common_number(results->data, results->count))
                          : elements->type;
}

static bool gather(machine *owner, part *what, const items *elements, const items *results,
                   void *result, region *keep)
{
    if (what->out != TYPE(VALUE)) {
        *(vector *)result = (vector){results->data, results->count};
        return true;
    }
    p3l_value *out = result;
    const p3l_type *element = packed_element(elements, results);
    if (element) {
        *out = (p3l_value){.kind = P3L_ARRAY_OF(element->kind), .len = results->count};
        return machine_view(owner, what, results, element, &out->as.data, keep) == results->count;
    }
    p3l_type list = {.kind = P3L_T_LIST, .size = sizeof(vector), .element = results->type};
    vector all = {results->data, results->count};
    return machine_convert(owner, what, &(items){&list, &all, 1}, TYPE(VALUE), out, keep) == 1;
}

size_t eval_mapvector(frame *self, part *what, const items *in, void *out, region *keep)
{
    machine *owner = self->machine;
    part *body = what->parts[0];
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    items elements = {0};
    void *results = NULL;
    bool mapped =
        machine_elements(owner, what, "the item of mapvector", in, &elements, temp) &&
        (results = machine_alloc(owner, temp, elements.count, body->out->size)) &&
        map_elements(self, body, &elements, frame_key(self), NULL, results, temp) &&
        gather(owner, what, &elements, &(items){body->out, results, elements.count}, out, keep);
    return machine_rescue(owner, temp, level, what->out, out, mapped, keep) && mapped;
}
