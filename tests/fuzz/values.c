/* Signatures of types, and tables on their way to every type. */
#include "fuzz.h"

#include "values/convert.h"
#include "values/literal.h"
#include "values/table.h"

void seed_signature(void)
{
    for (size_t i = 0; i < SAMPLES; i++)
        add_seed(sample_items(i).type->signature, strlen(sample_items(i).type->signature));
}

void fuzz_signature(const char *data, size_t len)
{
    const p3l_type *type = type_from_signature(data, len);
    if (!type)
        return;
    assert(type == type_from_signature(type->signature, strlen(type->signature)));
    for (size_t i = 0; i < type->field_count; i++)
        assert(type->fields[i].offset + type->fields[i].type->size <= type->size);
}

/* A table of each sample that makes one, and one list of every kind of value. */
void seed_table(void)
{
    for (size_t i = 0; i < SAMPLES; i++) {
        items sample = sample_items(i);
        p3l_value values[64], list;
        size_t count = convert(&(converter){&scratch}, &sample, TYPE(VALUE), values);
        if (count > 0 && values->kind == P3L_T_TABLE)
            add_seed(values->as.data, values->len);
        items whole = {type_vector_of(TYPE(VALUE)), &(vector){values, count}, 1};
        if (convert(&(converter){&scratch}, &whole, TYPE(VALUE), &list) == 1)
            add_seed(list.as.data, list.len);
    }
}

/* What a table converts to must convert back to a table that is sound. */
static void there_and_back(const p3l_value *table, const p3l_type *type)
{
    converter change = {&scratch};
    void *item = must_alloc(type->size);
    p3l_value back;
    if (convert(&change, &(items){TYPE(VALUE), table, 1}, type, item) == 1 &&
        convert(&change, &(items){type, item, 1}, TYPE(VALUE), &back) == 1)
        assert(back.kind != P3L_T_TABLE || table_is_valid(back.as.data, back.len));
    else
        assert(change.error);
    p3l_error_free(change.error);
    free(item);
}

void fuzz_table(const char *data, size_t len)
{
    if (!table_is_valid(data, len))
        return;
    p3l_value table = {.as.data = data, .kind = P3L_T_TABLE, .len = len};
    for (p3l_kind kind = P3L_T_BOOLEAN; kind <= P3L_T_VALUE; kind++)
        if (p3l_type_of(kind)) {
            there_and_back(&table, p3l_type_of(kind));
            there_and_back(&table, type_vector_of(p3l_type_of(kind)));
        }
    there_and_back(&table, sample_record());
    there_and_back(&table, type_vector_of(sample_record()));

    converter change = {&scratch};
    convert_overlay(&change, &table, sample_record(),
                    region_alloc(&scratch, sample_record()->size));
    p3l_error_free(change.error);

    char *text;
    size_t size;
    FILE *out = must_open_text(&text, &size);
    literal_print(out, &table);
    fclose(out);
    assert(!memchr(text, '\n', size));
    free(text);
}
