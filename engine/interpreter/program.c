#include "interpreter/patterns.h"

enum { CACHED_TASKS = 256 };

struct task {
    part part;
    char *code;
    size_t len;
    unsigned users;
    UT_hash_handle hh;
};

/* Opening */

typedef struct opening {
    program *program;
    reader in;
    const vector *plugins;
    size_t plugin_count, capacity;
    p3l_error **error;
} opening;

static bool damaged(opening *self)
{
    return fail(self->error, "launch", "the image is damaged");
}

static bool bind_kernel(part *seq, const char *name, p3l_error **error)
{
    if (!library_find(seq->library, name, &seq->kernel, error))
        return false;
    memcpy(seq->run, seq->kernel.code->run, sizeof seq->run);
    seq->in = seq->kernel.info->in;
    seq->out = seq->kernel.info->out;
    return true;
}

static bool open_seq(opening *self, part *seq)
{
    const image_entry *entry = &seq->entry;
    if (!entry->is.plugin) {
        const p3l_provider *provider = self->program->provider;
        if (!provider)
            return fail(self->error, "launch", "this node cannot run %s: it has no provider",
                        entry->name);
        seq->run[0] = seq->run[1] = provider->run;
        seq->in = TYPE(VALUE);
        seq->out = entry->is.role == P3L_AS_PREDICATE ? TYPE(BOOLEAN) : TYPE(VALUE);
        return true;
    }
    if (entry->is.plugin > self->plugin_count)
        return damaged(self);
    const vector *bytes = &self->plugins[entry->is.plugin - 1];
    seq->library = loader_open(self->program->loader, entry->plugin_path, entry->hash, bytes->data,
                               bytes->len, self->error);
    return seq->library && bind_kernel(seq, entry->name, self->error);
}

static void open_composite(part *self)
{
    static evaluator *const evaluators[] = {
        [P3L_S_PIPE] = eval_pipe,
        [P3L_S_FARM] = eval_pipe, /* inside a node, a farm or a fuse is a pipe of its body */
        [P3L_S_FUSE] = eval_pipe,
        [P3L_S_FILTER] = eval_filter,
        [P3L_S_FLATMAP] = eval_flatmap,
        [P3L_S_MAPVECTOR] = eval_mapvector,
        [P3L_S_REDUCEVECTOR] = eval_reducevector,
        [P3L_S_LOOP] = eval_loop,
        [P3L_S_FDDC] = eval_fddc,
        [P3L_S_STENCIL] = eval_stencil,
    };
    p3l_pattern pattern = (p3l_pattern)self->entry.is.pattern;
    size_t count = self->entry.is.count;
    /* A wrapper that does nothing here is passed over; the scheduler knows a fresh farm's body. */
    for (size_t i = 0; i < count && !self->entry.is.fresh; i++)
        if (self->parts[i]->eval == eval_pipe && self->parts[i]->entry.is.count == 1)
            self->parts[i] = self->parts[i]->parts[0];
    self->eval = self->entry.is.fresh ? eval_fresh : evaluators[pattern];
    self->out = self->parts[count - 1]->out;
    /* Results that are neither numbers nor of a type yet to be seen always make a typed list. */
    p3l_kind kind = self->out ? self->out->kind : P3L_T_VALUE;
    if (pattern == P3L_S_MAPVECTOR && !kind_is_number(kind) && kind != P3L_T_VALUE &&
        kind != P3L_T_LIST)
        self->out = type_vector_of(self->out);
    else if (pattern == P3L_S_MAPVECTOR || pattern == P3L_S_STENCIL ||
             (pattern == P3L_S_FDDC && self->parts[1]->out != self->out))
        self->out = TYPE(VALUE);
    if (pattern == P3L_S_FDDC)
        self->list_of_out = type_vector_of(self->out);
    self->in_strips = pattern <= P3L_S_FLATMAP && !self->entry.is.fresh;
    for (size_t i = 0; i < count; i++)
        self->in_strips &= self->parts[i]->in_strips;
}

static part *open_tree(opening *self, unsigned depth)
{
    program *owner = self->program;
    if (owner->count == self->capacity || depth > P3L_MAX_NESTING)
        return damaged(self), NULL;
    part *tree = &owner->parts[owner->count];
    *tree = (part){.eval = eval_seq, .in_strips = true, .strip = 1, .index = owner->count++};
    if (!image_read_entry(&self->in, &tree->entry) || tree->entry.is.count > self->capacity)
        return damaged(self), NULL;
    /* Tables are read in place; arrays need an alignment that the image does not give. */
    if (tree->entry.constant.kind != P3L_T_TABLE)
        tree->aligned = tree->entry.constant = value_clone(&tree->entry.constant);
    if (tree->entry.is.pattern == P3L_S_SEQ)
        return open_seq(self, tree) ? tree : NULL;
    tree->parts = NEW_ARRAY(part *, tree->entry.is.count);
    for (size_t i = 0; i < tree->entry.is.count; i++)
        if (!(tree->parts[i] = open_tree(self, depth + 1)))
            return NULL;
    open_composite(tree);
    return tree;
}

bool program_open(program *self, const vector *image, size_t count, p3l_error **error)
{
    const char *tree = image->data;
    opening state = {self, {tree, tree + image->len}, image + 1, count - 1, .error = error};
    self->memory.supply = &self->supply;
    state.capacity = get_count(&state.in);
    self->parts = NEW_ARRAY(part, state.capacity);
    return open_tree(&state, 0) != NULL;
}

/* Set-up and tear-down */

static bool prepare_params(machine *owner, part *seq)
{
    const p3l_type *type = seq->kernel.info->params;
    if (!type || seq->params)
        return true;
    void *params = machine_alloc(owner, &owner->program->memory, 1, type->size);
    if (!params)
        return false;
    seq->params = memcpy(params, seq->kernel.default_params, type->size);
    converter change = {&owner->program->memory, owner->host->shares};
    return seq->entry.constant.kind == P3L_T_NONE ||
           convert_overlay(&change, &seq->entry.constant, type, params) ||
           machine_fail(owner, seq, change.error);
}

/* Has the form of a kernel's loop, so that set-up is called, watched and failed like one. */
static size_t run_setup(p3l_ctx *ctx, const void *in, void *out, size_t count)
{
    (void)in, (void)out;
    const frame *self = CONTAINER_OF(ctx, frame, ctx);
    const part *seq = self->body;
    const program *owner = self->machine->program;
    const image_entry *entry = &seq->entry;
    if (seq->library)
        ctx->status = seq->kernel.lifecycle->setup(ctx);
    else
        ctx->status =
            owner->provider->open(owner->foreign_machine, ctx,
                                  &(p3l_foreign){(p3l_role)entry->is.role, entry->code,
                                                 entry->code_len, entry->constant, entry->hash});
    return count;
}

bool part_prepare(frame *caller, part *seq)
{
    machine *owner = caller->machine;
    trace *where = owner->host->trace;
    uint64_t start = now_ns();
    if ((!seq->library || prepare_params(owner, seq)) && (!seq->library || seq->kernel.lifecycle)) {
        part setup = *seq;
        setup.run[0] = run_setup;
        frame inner;
        frame_enter(&inner, owner, seq, &(items){TYPE(I64)}, 0);
        where->part = seq->index;
        where->phase = PHASE_SETUP;
        call_loop(&inner, &setup, NULL, NULL, 1, &owner->program->memory);
        where->phase = PHASE_RUNNING;
        frame_leave(&inner);
        seq->state = inner.ctx.state;
        seq->ready = inner.ctx.status == P3L_OK;
    } else {
        seq->ready = !owner->error;
    }
    owner->idle += now_ns() - start;
    owner->fatal = owner->error != NULL;
    return !owner->error;
}

static void close_part(program *self, part *closing);

static void close_task(program *self, part *caller, task *cached)
{
    HASH_DEL(caller->tasks, cached);
    close_part(self, &cached->part);
    free(cached->code);
    free(cached);
}

static void close_part(program *self, part *closing)
{
    task *cached, *next;
    HASH_ITER (hh, closing->tasks, cached, next)
        close_task(self, closing, cached);
    const p3l_lifecycle *lifecycle = closing->kernel.lifecycle;
    if (closing->ready && !closing->library)
        self->provider->close(self->foreign_machine, closing->state);
    else if (closing->ready && lifecycle && lifecycle->teardown)
        lifecycle->teardown(&(p3l_ctx){closing->params, closing->state});
    value_free(&closing->aligned);
    free(closing->parts);
}

void program_close(program *self)
{
    for (size_t i = 0; i < self->count; i++)
        close_part(self, &self->parts[i]);
    free(self->parts);
    region_clear(&self->memory);
    supply_free(&self->supply);
}

/* Tasks */

static bool open_task(task *self, const part *root, p3l_error **error)
{
    part *seq = &self->part;
    *seq = (part){eval_seq,
                  TYPE(VALUE),
                  TYPE(VALUE),
                  .in_strips = true,
                  .run = {root->run[0], root->run[1]},
                  .strip = 1,
                  .index = root->index,
                  .library = root->library};
    seq->entry = (image_entry){.is.salt = root->entry.is.salt,
                               .name = root->entry.name,
                               .code = self->code,
                               .code_len = self->len};
    if (!root->library)
        return true;
    seq->entry.name = self->code;
    if (!bind_kernel(seq, self->code, error))
        return false;
    if (seq->kernel.info->params == root->kernel.info->params)
        seq->entry.constant = root->entry.constant;
    return seq->kernel.info->form == P3L_FORM_KERNEL ||
           fail(error, "type", "the task %s is not a P3L_KERNEL", self->code);
}

static bool has_code(const char *code, size_t len, const char *other, size_t other_len)
{
    return len == other_len && memcmp(code, other, len) == 0;
}

part *task_find(program *self, part *caller, const char *code, size_t len, p3l_error **error)
{
    part *root = &self->parts[caller->index];
    if (root->library && has_code(code, len, root->entry.name, strlen(root->entry.name)))
        return root;
    task *found = caller != root ? CONTAINER_OF(caller, task, part) : NULL;
    if (!found || !has_code(code, len, found->code, found->len))
        HASH_FIND(hh, root->tasks, code, len, found);
    if (!found) {
        found = NEW(task);
        found->code = must_copy(code, len);
        found->len = len;
        HASH_ADD_KEYPTR(hh, root->tasks, found->code, len, found);
        if (!open_task(found, root, error)) {
            close_task(self, root, found);
            return NULL;
        }
    }
    found->users++;
    return &found->part;
}

void task_done(program *self, part *finished)
{
    part *root = &self->parts[finished->index];
    if (finished == root)
        return;
    /* Closures that differ in every call would otherwise pile up. */
    task *cached = CONTAINER_OF(finished, task, part);
    if (--cached->users == 0 && HASH_COUNT(root->tasks) > CACHED_TASKS)
        close_task(self, root, cached);
}
