/* What a port asks of the supervisor. */
#include "processes/port.h"

#include "base/wire.h"
#include "skeletons/skeleton.h"

#define SURVEY_PATIENCE (10 * SECOND)

static bool write_order(p3l_port *port, const p3l_process *process, p3l_error **error)
{
    writer order = {0};
    size_t len;
    char *kernel = p3l_skeleton_pack(process->kernel, &len);
    put_bytes(&order, kernel, len);
    put_value(&order, &process->argument);
    put_number(&order, process->seeded);
    put_number(&order, process->seed);
    const note *space = port_ask(port, (note){N_SCRATCH, .size = order.len}, error);
    bool written = space && (space->items.type ||
                             fail(error, "limit", "out of shared memory for %zu bytes", order.len));
    if (written)
        arena_fill(port->arena, space->items.data, order.data, order.len);
    free(order.data);
    free(kernel);
    return written;
}

p3l_reader *p3l_spawn(p3l_port *port, const p3l_process *process, p3l_address *input,
                      p3l_error **error)
{
    if (!write_order(port, process, error))
        return NULL;
    bool sequential = port->is_process ? port->takes_turns : process->sequential;
    if (sequential)
        p3l_port_take_turns(port);
    p3l_reader *output = p3l_channel(port, process->output_capacity, NULL);
    note order = {N_SPAWN, .flags = sequential ? NF_SEQUENTIAL : 0, .channel = output->address,
                  .count = process->input_capacity, .size = process->on};
    const note *answer = port_ask(port, order, error);
    if (!answer) {
        p3l_reader_free(output, false);
        return NULL;
    }
    *input = answer->channel;
    output->process = input->port;
    return output;
}

bool p3l_place(p3l_port *port, unsigned *node, unsigned *nodes, p3l_error **error)
{
    const note *answer = port_ask(port, (note){N_PLACE}, error);
    if (answer) {
        *node = (unsigned)answer->size;
        *nodes = (unsigned)answer->count;
    }
    return answer != NULL;
}

static const kernel_info *find_kernel(p3l_port *port, const char *name, p3l_error **error)
{
    for (const known_kernel *known = port->kernels; known; known = known->next)
        if (strcmp(known->info->name, name) == 0)
            return known->info;
    const note *answer = port_ask(port, (note){N_KERNEL, .text = name}, error);
    plugin *found = answer ? plugin_parse(answer->text, port->arena->readable + answer->items.data,
                                          answer->items.count, error)
                           : NULL;
    if (!found)
        return NULL;
    known_kernel *added = NEW(known_kernel);
    added->info = plugin_find(found, name);
    LL_PREPEND(port->kernels, added);
    return added->info;
}

p3l_skeleton *p3l_port_seq(p3l_port *port, const char *kernel, const p3l_value *params,
                           p3l_error **error)
{
    const kernel_info *found = find_kernel(port, kernel, error);
    if (!found)
        return NULL;
    plugin_retain(found->plugin);
    return skeleton_seq(found, params, error);
}

uint64_t *p3l_counter(p3l_port *port, const char *name, p3l_error **error)
{
    known_counter *known;
    HASH_FIND_STR(port->counters, name, known);
    if (known)
        return &known->counter->count;
    size_t len = strlen(name), used = port->desk->used;
    if (counter_size(len) > sizeof port->desk->counters - used) {
        fail(error, "limit", "the labels of one process are past the limit of %d KiB",
             (int)(DESK_BYTES / KIB));
        return NULL;
    }
    counter *added = (counter *)(port->desk->counters + used);
    added->count = 0;
    memcpy(added->name, name, len + 1);
    port->desk->used = used + counter_size(len);
    known = NEW(known_counter);
    known->counter = added;
    HASH_ADD_KEYPTR(hh, port->counters, added->name, len, known);
    return &added->count;
}

static uint64_t hosts_surveyed(const p3l_port *port)
{
    uint64_t count = 0;
    for (const kept_note *tally = port->tallies; tally; tally = tally->next)
        count += !tally->note.text;
    return count;
}

bool p3l_counters(p3l_port *port, void (*visit)(void *user, const char *name, uint64_t count),
                  void *user, p3l_error **error)
{
    kept_notes_free(&port->tallies);
    const note *answer = port_ask(port, (note){N_OBSERVE}, error);
    if (!answer)
        return false;
    /* A host that is lost meanwhile never answers. */
    uint64_t deadline = now_ns() + SURVEY_PATIENCE;
    while (hosts_surveyed(port) < answer->count && now_ns() < deadline)
        if (!port_await(port, deadline))
            return fail(error, "interrupt", "interrupted");
    for (const kept_note *tally = port->tallies; tally; tally = tally->next)
        if (tally->note.text)
            visit(user, tally->note.text, tally->note.count);
    return true;
}
