/* Files are read and written on threads of their own, so neither holds up the other or the host. */
#include "runtime/run.h"

#include "base/process.h"

static void *pump_source(void *argument)
{
    p3l_run *self = argument;
    p3l_error *error = NULL;
    p3l_items items = {0};
    p3l_status status = P3L_READY;
    while (status == P3L_READY && file_source_next(self->source, &items, &error) && items.count)
        while (items.count > 0 && (status = inlet_push_some(self, &items)) == P3L_READY)
            continue;
    p3l_finish(self, error);
    p3l_error_free(error);
    return NULL;
}

/* A shared array is written as the packed array that it stands for. */
static bool write_items(p3l_run *self, const p3l_items *items, p3l_error **error)
{
    const p3l_value *values = items->data;
    size_t start = 0;
    for (size_t i = 0; i < items->count; i++) {
        if (values[i].kind != P3L_T_SHARED)
            continue;
        const p3l_shared *slice = values[i].as.data;
        p3l_value array = {.as.data = self->outlet.shares.locate(&self->outlet.shares, slice),
                           .kind = slice->kind,
                           .len = slice->len};
        if (!file_sink_write(self->sink, &(p3l_items){items->type, values + start, i - start},
                             error) ||
            !file_sink_write(self->sink,
                             &(p3l_items){items->type, array.as.data ? &array : &values[i], 1},
                             error))
            return false;
        start = i + 1;
    }
    return file_sink_write(self->sink,
                           &(p3l_items){items->type, values + start, items->count - start}, error);
}

static void *pump_sink(void *argument)
{
    p3l_run *self = argument;
    p3l_error *error = NULL;
    p3l_items items;
    p3l_status status;
    while ((status = outlet_pull_for_sink(self, &items)) == P3L_READY &&
           write_items(self, &items, &error))
        continue;
    if (status == P3L_CLOSED)
        file_sink_commit(self->sink, &error);
    pthread_mutex_lock(&self->engine->lock);
    if (error && !self->override)
        self->override = p3l_error_copy(error);
    if (error)
        run_stop(self, error);
    self->sink_is_done = true;
    engine_turn(self->engine);
    pthread_mutex_unlock(&self->engine->lock);
    return NULL;
}

bool pumps_start(p3l_run *self, p3l_error **error)
{
    self->has_source_thread =
        self->source && thread_start(&self->source_thread, pump_source, self, 0, error);
    if (self->source && !self->has_source_thread)
        return false;
    self->has_sink_thread =
        self->sink && thread_start(&self->sink_thread, pump_sink, self, 0, error);
    return !self->sink || self->has_sink_thread;
}

void pumps_stop(p3l_run *self)
{
    if (self->source)
        file_source_stop(self->source);
    if (self->sink)
        file_sink_stop(self->sink);
}

void pumps_close(p3l_run *self)
{
    if (self->has_source_thread)
        pthread_join(self->source_thread, NULL);
    if (self->has_sink_thread)
        pthread_join(self->sink_thread, NULL);
    if (self->source)
        file_source_close(self->source);
    if (self->sink)
        file_sink_close(self->sink);
}
