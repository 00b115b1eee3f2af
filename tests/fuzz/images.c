/* What a node is given to run, and the manifest of a plugin. No kernel is called. */
#include "fuzz.h"

#include "interpreter/program.h"

static void add_image(p3l_shape shape, size_t count, p3l_skeleton *part)
{
    p3l_skeleton *parts[] = {part, part, part, part};
    shape.parts = parts;
    shape.count = count;
    p3l_skeleton *made = p3l_compose(&shape, NULL);
    if (!made)
        abort();
    add_seed(image_of(made)->bytes, image_of(made)->len);
    p3l_skeleton_free(made);
}

void seed_image(void)
{
    const p3l_value *values = sample_items(SAMPLES - 1).data;
    p3l_skeleton *seq = p3l_seq_foreign("label", "code", 4, values, NULL);
    p3l_skeleton *farm = p3l_compose(&(p3l_shape){P3L_S_FARM, &seq, 1, .fresh = true}, NULL);
    for (p3l_pattern pattern = P3L_S_PIPE; pattern_of(pattern); pattern++) {
        size_t count = pattern_of(pattern)->parts ? pattern_of(pattern)->parts : 3;
        add_image((p3l_shape){pattern, .init = values[pattern % 8], .grid = {2, 3}}, count,
                  count > 1 ? farm : seq);
    }
    p3l_skeleton_free(farm);
    p3l_skeleton_free(seq);
}

void fuzz_image(const char *data, size_t len)
{
    static const p3l_provider provider = {"fuzz"};
    program opened = {.provider = &provider};
    p3l_error *error = NULL;
    bool sound = program_open(&opened, &(vector){data, len}, 1, &error);
    assert(sound == !error);
    for (size_t i = 0; sound && i < opened.count; i++)
        assert(opened.parts[i].out);
    p3l_error_free(error);
    program_close(&opened);
}

/* The Makefile puts a bundled plugin in the corpus. */
void seed_plugin(void)
{
}

void fuzz_plugin(const char *data, size_t len)
{
    plugin *parsed = plugin_parse("/fuzz.so", data, len, NULL);
    if (!parsed)
        return;
    for (size_t i = 0; i < parsed->kernel_count; i++)
        assert(plugin_find(parsed, parsed->kernels[i].name) == &parsed->kernels[i]);
    plugin_release(parsed);
}
