#include "transport/ticket.h"

#include "transport/addresses.h"

#include <sodium.h>

#define LABEL "p3l-ticket"

enum { AT_LABEL, AT_DRIVER_KEY, AT_MEMBER_KEY, AT_PORT, AT_ADDRESSES };

static bool start_sodium(p3l_error **error)
{
    return sodium_init() >= 0 || fail(error, "launch", "libsodium cannot start");
}

bool ticket_issue(ticket *self, key_pair *driver, p3l_error **error)
{
    *self = (ticket){0};
    if (!start_sodium(error))
        return false;
    crypto_box_keypair(driver->public_key, driver->secret_key);
    crypto_box_keypair(self->member.public_key, self->member.secret_key);
    memcpy(self->driver_key, driver->public_key, KEY_SIZE);
    return true;
}

static void put_key(FILE *out, const unsigned char key[KEY_SIZE])
{
    char hex[2 * KEY_SIZE + 1];
    fprintf(out, " %s", sodium_bin2hex(hex, sizeof hex, key, KEY_SIZE));
}

char *ticket_spell(const ticket *self)
{
    char *line;
    size_t len;
    FILE *out = must_open_text(&line, &len);
    fputs(LABEL, out);
    put_key(out, self->driver_key);
    put_key(out, self->member.secret_key);
    fprintf(out, " %u", self->port);
    for (size_t i = 0; i < self->addresses.count; i++)
        if (ftell(out) + strlen(self->addresses.items[i]) + 2 < LONGEST_TICKET)
            fprintf(out, " %s", self->addresses.items[i]);
    fputc('\n', out);
    fclose(out);
    return line;
}

static bool get_key(const char *hex, unsigned char key[KEY_SIZE])
{
    size_t len = 0;
    return sodium_hex2bin(key, KEY_SIZE, hex, strlen(hex), NULL, &len, NULL) == 0 &&
           len == KEY_SIZE;
}

static bool read_fields(ticket *self, const words *fields)
{
    port_range ports;
    if (fields->count <= AT_ADDRESSES || strcmp(fields->items[AT_LABEL], LABEL) != 0 ||
        !get_key(fields->items[AT_DRIVER_KEY], self->driver_key) ||
        !get_key(fields->items[AT_MEMBER_KEY], self->member.secret_key) ||
        !port_range_parse(&ports, fields->items[AT_PORT], NULL))
        return false;
    self->port = ports.low;
    for (size_t i = AT_ADDRESSES; i < fields->count; i++) {
        if (!address_is_numeric(fields->items[i]))
            return false;
        words_add(&self->addresses, fields->items[i]);
    }
    return crypto_scalarmult_base(self->member.public_key, self->member.secret_key) == 0;
}

bool ticket_parse(ticket *self, const char *line, p3l_error **error)
{
    *self = (ticket){0};
    if (!start_sodium(error))
        return false;
    const char *start = strstr(line, LABEL); /* an editor may have put a byte order mark first */
    words fields = {0};
    bool whole = start && words_split(&fields, start) && read_fields(self, &fields);
    words_free(&fields);
    if (!whole)
        ticket_free(self);
    return whole || fail(error, "usage", "this is not a ticket, as `p3l run --ticket` writes them");
}

void ticket_free(ticket *self)
{
    words_free(&self->addresses);
    sodium_memzero(self, sizeof *self);
}
