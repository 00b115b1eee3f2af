/* What a node keeps for the length of a run: its programs, and the machine for foreign code. */
#include "nodes/node.h"

#include <errno.h>
#include <unistd.h>

static guest *guest_for(node *self, uint64_t epoch)
{
    guest *found;
    LL_SEARCH_SCALAR(self->guests, found, epoch, epoch);
    if (!found) {
        found = NEW(guest);
        *found = (guest){self->config.provider->create(), epoch};
        LL_PREPEND(self->guests, found);
    }
    found->users++;
    return found;
}

/* Only the newest machine is kept for later runs, and with `all` not even that. */
static void drop_idle_guests(node *self, bool all)
{
    guest *idle, *next;
    LL_FOREACH_SAFE (self->guests, idle, next)
        if (idle->users == 0 && (all || idle != self->guests)) {
            LL_DELETE(self->guests, idle);
            if (idle->machine)
                self->config.provider->destroy(idle->machine);
            free(idle);
        }
}

/* Nothing runs from bytes that do not have the hash that the driver gave. */
static bool verify(node *self, const vector *hash, const vector *tree, p3l_error **error)
{
    if (hash->len != HASH_SIZE)
        return fail(error, "launch", "the image is damaged");
    for (size_t i = 0; i < COUNT_OF(self->verified); i++)
        if (memcmp(self->verified[i], hash->data, HASH_SIZE) == 0)
            return true;
    unsigned char actual[HASH_SIZE];
    hash_bytes(tree->data, tree->len, actual);
    if (memcmp(actual, hash->data, HASH_SIZE) != 0)
        return fail(error, "launch", "the image does not match its hash");
    memcpy(self->verified[self->next_verified++ % COUNT_OF(self->verified)], actual, HASH_SIZE);
    return true;
}

static void show_stage(node *self, const part *stage)
{
    while (stage->parts)
        stage = stage->parts[stage->entry.is.pattern == P3L_S_LOOP ||
                             stage->entry.is.pattern == P3L_S_FDDC];
    const char *name = stage->entry.name, *slash = strrchr(name, '/');
    char title[TITLE_SIZE] = "";
    snprintf(title, sizeof title, "p3l:%s", slash ? slash + 1 : name);
    if (!self->config.title || strcmp(self->config.title, title) == 0)
        return;
    memcpy(self->config.title, title, sizeof title);
    title[15] = '\0';
    pthread_setname_np(pthread_self(), title);
    pthread_setname_np(self->watcher, title);
}

static bool open_session(node *self, session *opened, const message *job, p3l_error **error)
{
    /* Another host may well lack the driver's folder; its agent says so. */
    if (!self->config.in_process && job->text && chdir(job->text) != 0 &&
        (errno != ENOENT || NODE_HOST(self->config.number) == 0))
        return fail(error, "launch", "a worker cannot enter %s: %s", job->text, strerror(errno));
    items image;
    if (!batch_open(self->config.arena, &job->image, &opened->memory, &image, error))
        return false;
    const vector *parts = image.data;
    if (image.type != TYPE(BYTES) || image.count < 2)
        return fail(error, "launch", "the image is damaged");
    program *code = &opened->program;
    if (!verify(self, &parts[0], &parts[1], error) ||
        !program_open(code, parts + 1, image.count - 1, error))
        return false;
    for (size_t i = 0; i < code->count && !opened->guest; i++)
        if (!code->parts[i].parts && !code->parts[i].library) {
            opened->guest = guest_for(self, job->epoch);
            code->foreign_machine = opened->guest->machine;
            if (!code->foreign_machine)
                return fail(error, "launch", "a worker cannot start %s", code->provider->name);
        }
    if (job->hops[job->hop].part < code->count)
        show_stage(self, &code->parts[job->hops[job->hop].part]);
    return true;
}

static void close_session(session *closing)
{
    program_close(&closing->program);
    if (closing->visitor)
        closing->visitor->dismiss(closing->visitor);
    if (closing->guest)
        closing->guest->users--;
    holding_release(closing->shares);
    region_clear(&closing->memory);
    supply_free(&closing->program.supply);
    free(closing);
}

/* A run has up to three images: of its source, its skeleton and its sink. */
static uint64_t image_key(const message *job)
{
    return job->work == WORK_SOURCE || job->work == WORK_SINK ? job->work : WORK_APPLY;
}

session *session_for(node *self, const message *job, p3l_error **error)
{
    session *found;
    LL_FOREACH (self->sessions, found)
        if (found->run == job->run && found->image == image_key(job))
            return found;
    found = NEW(session);
    *found =
        (session){job->run,
                  image_key(job),
                  {.loader = self->loader, .provider = self->config.provider, .seed = job->seed},
                  .shares = holding_new(),
                  .memory = {.supply = &found->program.supply}};
    if (!open_session(self, found, job, error)) {
        close_session(found);
        return NULL;
    }
    LL_PREPEND(self->sessions, found);
    return found;
}

void sessions_end(node *self, uint64_t run)
{
    session *open, *next;
    LL_FOREACH_SAFE (self->sessions, open, next)
        if (open->run == run || run == 0) {
            LL_DELETE(self->sessions, open);
            close_session(open);
        }
    drop_idle_guests(self, run == 0);
}
