/* What other hosts print, on its way to the host program. The engine's lock guards the queue. */
#include "runtime/cluster_state.h"

typedef struct printout {
    remote *from;
    int stream;
    char *lines;
    size_t len;
    struct printout *prev, *next;
} printout;

void printer_add(cluster *self, remote *from, int stream, const char *lines, size_t len)
{
    printout *added = NEW(printout);
    *added = (printout){from, stream, must_copy(lines, len), len};
    DL_APPEND(self->printer.queue, added);
    self->printer.queued++;
    pthread_cond_broadcast(&self->printer.changed);
}

static void acknowledge(cluster *self, remote *agent, size_t len)
{
    if (!agent || !agent->link || (agent->printed += len) < OUTPUT_WINDOW / 4)
        return;
    link_tell(agent->link, NOTE_PRINTED, agent->printed);
    agent->printed = 0;
    poller_wake_by(&self->engine->poller, 0);
}

static void *print(void *argument)
{
    cluster *self = argument;
    printer *out = &self->printer;
    pthread_mutex_t *lock = &self->engine->lock;
    relay_config destination = engine_output(self->engine);
    pthread_mutex_lock(lock);
    while (out->queue || !out->stopping) {
        printout *next = out->queue;
        if (!next) {
            pthread_cond_wait(&out->changed, lock);
            continue;
        }
        DL_DELETE(out->queue, next);
        pthread_mutex_unlock(lock);
        relay_pass_on(&destination, next->stream, next->lines, next->len);
        pthread_mutex_lock(lock);
        acknowledge(self, next->from, next->len);
        free(next->lines);
        free(next);
        out->done++;
        pthread_cond_broadcast(&out->changed);
    }
    pthread_mutex_unlock(lock);
    return NULL;
}

bool printer_start(cluster *self, p3l_error **error)
{
    pthread_cond_init(&self->printer.changed, NULL);
    return thread_start(&self->printer.thread, print, self, 0, error);
}

void printer_stop(cluster *self)
{
    pthread_mutex_lock(&self->engine->lock);
    self->printer.stopping = true;
    pthread_cond_broadcast(&self->printer.changed);
    pthread_mutex_unlock(&self->engine->lock);
    pthread_join(self->printer.thread, NULL);
    pthread_cond_destroy(&self->printer.changed);
}

void cluster_flush_output(cluster *self)
{
    p3l_engine *engine = self->engine;
    printer *out = &self->printer;
    for (size_t i = 0; i < self->remote_count; i++) {
        remote *agent = cluster_remote(self, i);
        if (agent && agent->may_have_printed) {
            agent->may_have_printed = false;
            link_tell(agent->link, NOTE_FLUSH, ++agent->flushes_asked);
        }
    }
    engine_turn(engine);
    for (size_t i = 1; i < self->remote_count; i++) {
        const remote *agent = self->remotes[i];
        for (uint64_t asked = agent->flushes_asked; agent->link && agent->flushes_done < asked;)
            pthread_cond_wait(&out->changed, &engine->lock);
    }
    for (uint64_t queued = out->queued; out->done < queued;)
        pthread_cond_wait(&out->changed, &engine->lock);
}
