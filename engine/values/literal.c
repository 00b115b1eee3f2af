#include "values/literal.h"

#include "values/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <msgpuck.h>

enum { LONGEST_TEXT = 80, LARGEST_TABLE = 256 /* encoded */ };

static void print_float(FILE *out, double number)
{
    char text[32];
    if (!isfinite(number)) {
        fputs(isnan(number) ? "0/0" : number > 0 ? "1/0" : "-1/0", out);
        return;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    fprintf(out, "%s%s", text, text[strspn(text, "-0123456789")] ? "" : ".0");
}

static void print_text(FILE *out, const unsigned char *text, size_t len)
{
    fputc('"', out);
    for (size_t i = 0; i < min_u64(len, LONGEST_TEXT); i++) {
        bool plain = text[i] >= ' ' && text[i] < 127 && text[i] != '"' && text[i] != '\\';
        fprintf(out, plain ? "%c" : "\\%03d", text[i]);
    }
    fputs(len > LONGEST_TEXT ? "...\"" : "\"", out);
}

static bool is_name(const p3l_value *key)
{
    static const char keywords[] = " and break do else elseif end false for function goto if in "
                                   "local nil not or repeat return then true until while ";
    const unsigned char *text = key->as.data;
    if (key->kind != P3L_T_BYTES || key->len == 0 || key->len > LONGEST_TEXT || isdigit(text[0]))
        return false;
    for (size_t i = 0; i < key->len; i++)
        if (text[i] > 127 || (!isalnum(text[i]) && text[i] != '_'))
            return false;
    char word[LONGEST_TEXT + 3];
    snprintf(word, sizeof word, " %.*s ", (int)key->len, text);
    return !strstr(keywords, word);
}

static char *entry_text(const char **cursor, bool has_key, region *memory)
{
    char *text = NULL;
    size_t len;
    FILE *out = must_open_text(&text, &len);
    p3l_value key = {0}, value = {0};
    if (has_key && table_read(cursor, &key, memory) && is_name(&key)) {
        fprintf(out, "%.*s=", (int)key.len, (const char *)key.as.data);
    } else if (has_key) {
        fputc('[', out);
        literal_print(out, &key);
        fputs("]=", out);
    }
    table_read(cursor, &value, memory);
    literal_print(out, &value);
    fclose(out);
    return text;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void print_table(FILE *out, const p3l_value *table)
{
    supply heap = {0};
    region memory = {.supply = &heap};
    const char *cursor = table->as.data;
    bool is_map = !table_is_list(table);
    size_t count = is_map ? mp_decode_map(&cursor) : mp_decode_array(&cursor);
    char **entries = NEW_ARRAY(char *, count);
    for (size_t i = 0; i < count; i++)
        entries[i] = entry_text(&cursor, is_map, &memory);
    if (is_map)
        qsort(entries, count, sizeof *entries, by_text);
    fputc('{', out);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s%s", i ? ", " : "", entries[i]);
        free(entries[i]);
    }
    fputc('}', out);
    free(entries);
    region_clear(&memory);
    supply_free(&heap);
}

void literal_print(FILE *out, const p3l_value *value)
{
    if (value->kind == P3L_T_I64)
        fprintf(out, "%" PRId64, value->as.i64);
    else if (value->kind == P3L_T_F64)
        print_float(out, value->as.f64);
    else if (value->kind == P3L_T_BOOLEAN)
        fputs(value->as.boolean ? "true" : "false", out);
    else if (value->kind == P3L_T_BYTES)
        print_text(out, value->as.data, value->len);
    else if (value->kind == P3L_T_TABLE && value->len <= LARGEST_TABLE)
        print_table(out, value);
    else
        fputs("{...}", out);
}
