/* filter and flatmap. They always end a job's stage, and append to what the job has emitted. */
#include "interpreter/patterns.h"

static bool make_room(machine *owner, const p3l_type *type, size_t more)
{
    emitted *list = &owner->emitted;
    list->type = type;
    if (more <= list->capacity - list->count)
        return true;
    if (more > 4 * P3L_MAX_ITEM_BYTES / type->size)
        return machine_alloc_failed(owner, more, type->size);
    size_t capacity = max_u64(2 * list->capacity, list->count + more);
    void *grown = realloc(list->items, capacity * type->size);
    list->items = grown ? grown : list->items;
    if (grown && owner->wants_origins) {
        grown = realloc(list->origins, capacity * sizeof(origin));
        list->origins = grown ? grown : list->origins;
    }
    if (!grown)
        return machine_alloc_failed(owner, capacity, type->size);
    list->capacity = capacity;
    return true;
}

static size_t copy_chosen(const items *in, const bool *chosen, size_t count, char *restrict out)
{
    size_t size = in->type->size, kept = 0;
    if (!in->data) {
        for (size_t i = 0; i < count; kept += chosen[i++])
            ((int64_t *)out)[kept] = range_at(in->first, in->step, i);
    } else if (size == sizeof(uint64_t)) {
        for (size_t i = 0; i < count; kept += chosen[i++])
            memcpy(out + kept * sizeof(uint64_t), (const uint64_t *)in->data + i, sizeof(uint64_t));
    } else {
        for (size_t i = 0; i < count; i++)
            if (chosen[i])
                memcpy(out + kept++ * size, item_at(in->type, in->data, i), size);
    }
    return kept;
}

/* The job's own input stays where it is; what an earlier stage made is about to be freed. */
static bool is_job_input(const frame *self, const items *in)
{
    return !in->data ||
           (self->in.data && in->data == item_at(self->in.type, self->in.data, self->begin));
}

static bool emit_chosen(frame *self, const items *in, const bool *chosen, size_t count)
{
    machine *owner = self->machine;
    emitted *list = &owner->emitted;
    if (!make_room(owner, in->type, count))
        return false;
    void *end = item_at(in->type, list->items, list->count);
    size_t kept = copy_chosen(in, chosen, count, end);
    for (size_t i = 0, next = list->count; owner->wants_origins && i < count; next += chosen[i++])
        list->origins[next] = origin_at(&self->lineage, self->begin + i);
    if (!is_job_input(self, in) && !machine_adopt(owner, in->type, end, kept, &owner->results))
        return false;
    list->count += kept;
    return true;
}

size_t eval_filter(frame *self, part *what, const items *in, void *out, region *keep)
{
    (void)out;
    machine *owner = self->machine;
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    bool *chosen = machine_alloc(owner, temp, in->count, sizeof *chosen);
    size_t done = chosen ? eval_as(self, what->parts[0], in, TYPE(BOOLEAN), chosen, temp) : 0;
    if (done > 0 && !emit_chosen(self, in, chosen, done))
        done = 0;
    region_release(temp, level);
    return done;
}

static bool emit_elements(frame *self, part *body, const items *one, size_t index, region *memory)
{
    machine *owner = self->machine;
    emitted *list = &owner->emitted;
    const p3l_type *type = body->out->element ? body->out->element : TYPE(VALUE);
    items elements;
    if (!machine_elements(owner, body, "the result of flatmap's kernel", one, &elements, memory) ||
        !make_room(owner, type, elements.count))
        return false;
    if (elements.count == 0)
        return true;
    void *end = item_at(type, list->items, list->count);
    if (machine_convert(owner, body, &elements, type, end, memory) != elements.count ||
        (memory != &owner->results &&
         !machine_adopt(owner, type, end, elements.count, &owner->results)))
        return false;
    origin parent = origin_at(&self->lineage, self->begin + index);
    for (size_t i = 0; owner->wants_origins && i < elements.count; i++)
        list->origins[list->count + i] = (origin){parent.position, key_of_child(parent.key, i)};
    list->count += elements.count;
    return true;
}

size_t eval_flatmap(frame *self, part *what, const items *in, void *out, region *keep)
{
    (void)out;
    machine *owner = self->machine;
    part *body = what->parts[0];
    region *temp = machine_temp(owner, keep);
    mark level = region_mark(temp);
    /* Elements that point to something are best made where they will stay. */
    bool are_flat = body->out->element && body->out->element->flat;
    region *memory = !are_flat && is_job_input(self, in) ? &owner->results : temp;
    items vectors = {body->out, machine_alloc(owner, temp, in->count, body->out->size)};
    if (vectors.data)
        vectors.count = body->eval(self, body, in, (void *)vectors.data, memory);
    size_t done = 0;
    for (; done < vectors.count; done++) {
        items one = items_slice(&vectors, done, 1);
        if (!emit_elements(self, body, &one, done, memory))
            break;
    }
    region_release(temp, level);
    return done;
}
