/* A span that there is no memory for is left out: a profile must not fail the run. */
#include "spans.h"

#include "fields.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

enum { MAX_SPANS = 2048 }; /* for each replica */

/* One batch, or several neighbours. */
typedef struct stretch {
    double start, end, busy;
    uint64_t batches, items, produced, consumed;
} stretch;

typedef struct timeline {
    uint64_t key;    /* stage and replica */
    uint64_t stride; /* batches a stretch; doubles whenever the timeline fills up */
    size_t count, capacity;
    stretch *stretches;
    UT_hash_handle hh;
} timeline;

struct lp_spans {
    timeline *timelines;
};

lp_spans *lp_spans_new(void)
{
    return calloc(1, sizeof(lp_spans));
}

void lp_spans_free(lp_spans *spans)
{
    if (!spans)
        return;
    timeline *line = spans->timelines;
    HASH_CLEAR(hh, spans->timelines);
    for (timeline *next; line; line = next) {
        next = line->hh.next;
        free(line->stretches);
        free(line);
    }
    free(spans);
}

static stretch joined(stretch first, stretch second)
{
    second.start = fmin(first.start, second.start);
    second.end = fmax(first.end, second.end);
    second.busy += first.busy;
    second.batches += first.batches;
    second.items += first.items;
    return second;
}

static timeline *timeline_of(lp_spans *spans, uint64_t key)
{
    timeline *line;
    HASH_FIND(hh, spans->timelines, &key, sizeof key, line);
    if (line || !(line = calloc(1, sizeof *line)))
        return line;
    line->key = key;
    line->stride = 1;
    HASH_ADD(hh, spans->timelines, key, sizeof key, line);
    if (line->hh.tbl)
        return line;
    free(line);
    return NULL;
}

static bool make_room(timeline *line)
{
    if (line->stretches && line->count == MAX_SPANS) {
        line->count /= 2;
        line->stride *= 2;
        for (size_t i = 0; i < line->count; i++)
            line->stretches[i] = joined(line->stretches[2 * i], line->stretches[2 * i + 1]);
    } else if (!line->stretches || line->count == line->capacity) {
        size_t capacity = line->capacity ? 2 * line->capacity : 16;
        stretch *grown = realloc(line->stretches, capacity * sizeof *grown);
        if (!grown)
            return false;
        line->stretches = grown;
        line->capacity = capacity;
    }
    return true;
}

void lp_spans_record(void *spans, const p3l_span *span)
{
    timeline *line = timeline_of(spans, (uint64_t)span->stage << 32 | span->replica);
    if (!line)
        return;
    stretch batch = {span->start, span->end,      span->end - span->start, 1,
                     span->items, span->produced, span->consumed};
    stretch *last = line->count ? &line->stretches[line->count - 1] : NULL;
    if (last && last->batches < line->stride)
        *last = joined(*last, batch);
    else if (make_room(line))
        line->stretches[line->count++] = batch;
}

void lp_push_spans(lua_State *L, const lp_spans *spans)
{
    lua_newtable(L);
    for (const timeline *line = spans->timelines; line; line = line->hh.next) {
        for (size_t i = 0; i < line->count; i++) {
            const stretch *span = &line->stretches[i];
            lua_createtable(L, 0, 9);
            lp_set_integer(L, "stage", (line->key >> 32) + 1);
            lp_set_integer(L, "replica", (line->key & UINT32_MAX) + 1);
            lp_set_number(L, "start", span->start);
            lp_set_number(L, "end", span->end);
            lp_set_number(L, "busy", span->busy);
            lp_set_integer(L, "batches", span->batches);
            lp_set_integer(L, "items", span->items);
            lp_set_integer(L, "produced", span->produced);
            lp_set_integer(L, "consumed", span->consumed);
            lp_append(L, -2);
        }
    }
}
