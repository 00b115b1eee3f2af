/* Messages within a host and between hosts, and the batches in them. */
#include "fuzz.h"

#include "transport/remote_codec.h"
#include "values/relocate.h"

typedef struct inspector {
    mover mover;
    const holding *blocks;
} inspector;

/* The sanitizer cannot see a pointer that leaves its block for another part of the arena. */
static void *inspect_span(mover *base, const void **data, size_t size, bool flat)
{
    const holding *blocks = CONTAINER_OF(base, inspector, mover)->blocks;
    assert(!flat || holding_find(blocks, arena_offset(memory, *data), size));
    return (void *)*data;
}

static bool open_and_inspect(const batch *packed)
{
    items opened;
    if (!batch_open(memory, packed, &scratch, &opened, NULL))
        return false;
    inspector walk = {{inspect_span}, packed->holding};
    bool whole =
        !opened.data || relocate(opened.type, (void *)opened.data, opened.count, &walk.mover);
    assert(whole);
    return whole;
}

/* Their blocks stay alive, for the decoder to find. */
static batch *sample_batches(void)
{
    static batch packed[SAMPLES];
    static const origin origins[64] = {{4, 5}};
    for (size_t i = 0; i < SAMPLES; i++) {
        packing what = {memory, NULL, sample_items(i), {.listed = i % 2 ? origins : NULL}};
        if (!packed[i].type && !batch_capture(memory, &what, &packed[i], NULL))
            abort();
    }
    return packed;
}

static message sample_message(size_t number)
{
    static hop hops[2] = {{1, 2, 3}, {4, 5, 6}};
    static orphan lost = {7, 8, 9};
    static p3l_error error = {"kernel", "failed", "stage", "host", "traceback", 3};
    batch *batches = sample_batches();
    error.raised = *(const p3l_value *)sample_items(SAMPLES - 1).data;
    message sample = {number % 2 ? M_JOB : M_RESULT, .hops = hops, .hop_count = 1 + number % 2,
                      .batches = &batches[number], .batch_count = 1};
    if (number % 3 == 0) {
        sample.orphans = &lost;
        sample.orphan_count = 1;
        sample.context = batches[(number + 1) % SAMPLES];
        sample.error = &error;
        sample.text = "/folder";
    }
    return sample;
}

static writer encoded(const message *letter)
{
    writer out = {0};
    local_codec local = local_codec_for(memory);
    message_encode(letter, &local.codec, &out);
    return out;
}

void seed_message(void)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        message sample = sample_message(i);
        writer out = encoded(&sample);
        add_seed(out.data, out.len);
        free(out.data);
    }
}

void fuzz_message(const char *data, size_t len)
{
    local_codec on_hub = local_codec_for(memory), on_node = local_codec_for(NULL);
    message letter;
    if (message_decode(&letter, &on_node.codec, data, len))
        message_free(&letter);
    if (!message_decode(&letter, &on_hub.codec, data, len))
        return;
    for (size_t i = 0; i < letter.batch_count; i++)
        open_and_inspect(&letter.batches[i]);
    writer first = encoded(&letter);
    message_free(&letter);
    if (!message_decode(&letter, &on_hub.codec, first.data, first.len))
        abort();
    writer second = encoded(&letter);
    assert(first.len == second.len && memcmp(first.data, second.data, first.len) == 0);
    message_free(&letter);
    free(first.data);
    free(second.data);
}

static block *no_resident(resident_store *self, uint64_t id)
{
    (void)self, (void)id;
    return NULL;
}

static void forget(context_cache *contexts)
{
    for (size_t i = 0; i < CONTEXT_SLOTS; i++)
        batch_release(&contexts->slots[i]);
}

/* An input is the head as a string, and then the body. */
void seed_link(void)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        message sample = sample_message(i);
        context_cache contexts = {0};
        shipment sent = shipment_of(&sample, memory, &(resident_store){no_resident}, &contexts);
        writer out = {0};
        put_bytes(&out, sent.head.data, sent.head.len);
        char *input = must_alloc(out.len + sent.body_size),
             *end = mempcpy(input, out.data, out.len);
        for (size_t j = 0; j < sent.extent_count; j++) {
            const extent *next = &sent.body[j];
            memcpy(end, memory->readable + next->offset, next->size);
            end += round_up(next->size, 8);
        }
        add_seed(input, out.len + sent.body_size);
        free(input);
        free(out.data);
        shipment_free(&sent);
        forget(&contexts);
    }
}

static batch block_with(const char *data, size_t len)
{
    batch filled = batch_of_block(arena_alloc(memory, len));
    memset(memory->writable + filled.data, 0, filled.count);
    arena_fill(memory, filled.data, data, len);
    filled.count = len;
    return filled;
}

void fuzz_link(const char *data, size_t len)
{
    reader in = {data, data + len};
    size_t head_len;
    const char *head = get_bytes(&in, &head_len);
    if (!head)
        return;
    unsigned live = HASH_COUNT(memory->live);
    batch body = block_with(in.next, (size_t)(in.end - in.next));
    context_cache contexts = {0};
    message letter;
    if (arrival_decode(&letter, (reader){head, head + head_len}, &body, memory,
                       &(resident_store){no_resident}, &contexts) == ARRIVAL_WHOLE) {
        for (size_t i = 0; i < letter.batch_count; i++)
            open_and_inspect(&letter.batches[i]);
        message_free(&letter);
    }
    forget(&contexts);
    batch_release(&body);
    assert(HASH_COUNT(memory->live) == live);
}

/* An input is the number of a sample, for its type, a count, and the content of a block. The arena
 * gives the same block each time, so the offsets in a seed stay true. */
void seed_batch(void)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        packing what = {memory, NULL, sample_items(i)};
        uint64_t size;
        batch packed;
        if (!batch_measure(&what, &size, NULL) || !batch_capture(memory, &what, &packed, NULL))
            abort();
        char input[1024] = {(char)i, (char)packed.count};
        memcpy(input + 2, memory->readable + packed.data, size);
        add_seed(input, 2 + size);
        batch_release(&packed);
    }
}

void fuzz_batch(const char *data, size_t len)
{
    if (len < 2)
        return;
    batch packed = block_with(data + 2, len - 2);
    packed.type = sample_items((unsigned char)data[0]).type;
    packed.count = (unsigned char)data[1];
    open_and_inspect(&packed);
    batch_release(&packed);
}
