#include "transport/codec.h"

#include "values/table.h"

#define MESSAGE_NUMBERS offsetof(message, hops)
#define HOP_NUMBERS offsetof(hop, grant)

void batch_write_header(writer *out, const batch *items)
{
    const p3l_type *type = items->type;
    put_number(out, type->kind);
    if (type->kind > P3L_T_VALUE)
        put_text(out, type->signature);
    uint64_t numbers[] = {items->count,          (uint64_t)items->first,
                          (uint64_t)items->step, items->position,
                          items->rank,           items->span,
                          items->bytes};
    put_numbers(out, numbers, sizeof numbers);
}

void batch_read_header(reader *in, batch *items)
{
    uint64_t kind = get_number(in);
    const char *signature = kind > P3L_T_VALUE ? get_text(in) : NULL;
    items->type = signature ? type_from_signature(signature, strlen(signature))
                            : p3l_type_of((p3l_kind)min_u64(kind, P3L_T_LIST));
    items->count = get_number(in);
    items->first = (int64_t)get_number(in);
    items->step = (int64_t)get_number(in);
    items->position = get_number(in);
    items->rank = get_number(in);
    items->span = get_number(in);
    items->bytes = get_number(in);
    in->failed |= !items->type;
}

static void write_local(batch_codec *codec, writer *out, const batch *items)
{
    (void)codec;
    batch_write_header(out, items);
    put_number(out, items->data);
    put_number(out, items->origins);
    size_t count = items->holding ? items->holding->count : 0;
    put_number(out, count);
    for (size_t i = 0; i < count; i++)
        put_numbers(out, items->holding->blocks[i], offsetof(block, refs));
}

static bool spans(const batch *items, uint64_t offset, size_t size)
{
    uint64_t total;
    return !offset || items->count == 0 ||
           (!__builtin_mul_overflow(items->count, size, &total) &&
            holding_find(items->holding, offset, total));
}

static void read_local(batch_codec *codec, reader *in, batch *items)
{
    arena *owner = CONTAINER_OF(codec, local_codec, codec)->arena;
    batch_read_header(in, items);
    items->data = get_number(in);
    items->origins = get_number(in);
    items->holding = holding_new();
    for (size_t left = get_count(in); left > 0 && !in->failed; left--) {
        block named = {.refs = 1};
        get_numbers(in, &named, offsetof(block, refs));
        block *found = owner ? arena_find(owner, named.offset) : must_copy(&named, sizeof named);
        in->failed |= !found || found->size != named.size;
        if (!in->failed)
            holding_add(items->holding, found);
        if (!owner)
            block_release(found);
    }
    in->failed = in->failed || !spans(items, items->data, items->type->size) ||
                 !spans(items, items->origins, sizeof(origin)) ||
                 (!items->data && items->count && items->type != TYPE(I64));
}

local_codec local_codec_for(arena *owner)
{
    return (local_codec){{write_local, read_local}, owner};
}

static void put_batch(writer *out, batch_codec *codec, const batch *items)
{
    put_number(out, items->type != NULL);
    if (items->type)
        codec->write(codec, out, items);
}

static void get_batch(reader *in, batch_codec *codec, batch *items)
{
    if (get_number(in))
        codec->read(codec, in, items);
}

static void put_error(writer *out, const p3l_error *error)
{
    put_text(out, error ? error->kind : NULL);
    if (!error)
        return;
    put_text(out, error->message);
    put_text(out, error->stage);
    put_text(out, error->host);
    put_text(out, error->traceback);
    put_number(out, error->item);
    put_number(out, (uint64_t)error->signal);
    put_value(out, &error->raised);
}

static p3l_error *get_error(reader *in)
{
    p3l_error error = {.kind = get_text(in)};
    if (!error.kind)
        return NULL;
    error.message = get_text(in);
    error.stage = get_text(in);
    error.host = get_text(in);
    error.traceback = get_text(in);
    error.item = get_number(in);
    error.signal = (int)(get_number(in) % 256);
    error.raised = get_value(in);
    if (error.raised.kind == P3L_T_TABLE)
        in->failed |= !table_is_valid(error.raised.as.data, error.raised.len);
    return p3l_error_copy(&error);
}

void message_encode(const message *self, batch_codec *batches, writer *out)
{
    put_numbers(out, self, MESSAGE_NUMBERS);
    put_number(out, self->hop_count);
    for (size_t i = 0; i < self->hop_count; i++) {
        put_numbers(out, &self->hops[i], HOP_NUMBERS);
        put_batch(out, batches, &self->hops[i].grant);
    }
    put_number(out, self->batch_count);
    for (size_t i = 0; i < self->batch_count; i++)
        put_batch(out, batches, &self->batches[i]);
    put_number(out, self->orphan_count);
    put_numbers(out, self->orphans, self->orphan_count * sizeof(orphan));
    put_batch(out, batches, &self->image);
    put_batch(out, batches, &self->context);
    put_batch(out, batches, &self->target);
    put_error(out, self->error);
    put_text(out, self->text);
}

/* Lists grow as they are read, so that a false count cannot make a large allocation. */
static void get_lists(message *self, batch_codec *batches, reader *in)
{
    for (size_t left = get_count(in); left > 0 && !in->failed; left--) {
        hop *next = APPEND(self->hops, self->hop_count);
        get_numbers(in, next, HOP_NUMBERS);
        get_batch(in, batches, &next->grant);
    }
    for (size_t left = get_count(in); left > 0 && !in->failed; left--) {
        batch *next = APPEND(self->batches, self->batch_count);
        get_batch(in, batches, next);
        in->failed |= !next->type;
    }
    for (size_t left = get_count(in); left > 0 && !in->failed; left--)
        get_numbers(in, APPEND(self->orphans, self->orphan_count), sizeof(orphan));
}

static bool is_coherent(const message *self)
{
    return self->kind > 0 && self->kind < M_KINDS && self->work <= WORK_SINK &&
           (self->kind != M_JOB || self->hop < self->hop_count) &&
           (self->kind != M_DIED || self->error);
}

bool message_decode(message *self, batch_codec *batches, const void *data, size_t len)
{
    reader in = {data, (const char *)data + len};
    *self = (message){0};
    get_numbers(&in, self, MESSAGE_NUMBERS);
    get_lists(self, batches, &in);
    get_batch(&in, batches, &self->image);
    get_batch(&in, batches, &self->context);
    get_batch(&in, batches, &self->target);
    self->error = get_error(&in);
    self->text = must_strdup(get_text(&in));
    if (!in.failed && in.next == in.end && is_coherent(self))
        return true;
    message_free(self);
    return false;
}

void message_free(message *decoded)
{
    for (size_t i = 0; i < decoded->hop_count; i++)
        batch_release(&decoded->hops[i].grant);
    for (size_t i = 0; i < decoded->batch_count; i++)
        batch_release(&decoded->batches[i]);
    batch_release(&decoded->image);
    batch_release(&decoded->context);
    batch_release(&decoded->target);
    p3l_error_free(decoded->error);
    free(decoded->hops);
    free(decoded->batches);
    free(decoded->orphans);
    free((void *)decoded->text);
    *decoded = (message){0};
}
