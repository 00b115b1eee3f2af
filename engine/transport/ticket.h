/*
 * What a host needs to join a driver: where it listens, and keys that were made for it alone. All
 * other hosts share one key pair, so any of them can call any other, but none can pose as the
 * driver.
 */
#ifndef P3L_TRANSPORT_TICKET_H
#define P3L_TRANSPORT_TICKET_H

#include "base/words.h"

#define TICKET_VARIABLE "P3L_TICKET"

enum { KEY_SIZE = 32, LONGEST_TICKET = 4000 };

typedef struct key_pair {
    unsigned char public_key[KEY_SIZE], secret_key[KEY_SIZE];
} key_pair;

typedef struct ticket {
    unsigned char driver_key[KEY_SIZE];
    key_pair member;
    unsigned port;
    words addresses;
} ticket;

/* New keys, and no address yet. */
bool ticket_issue(ticket *self, key_pair *driver, p3l_error **error);
/* One line with its end, for the caller to free. */
char *ticket_spell(const ticket *self);
bool ticket_parse(ticket *self, const char *line, p3l_error **error);
void ticket_free(ticket *self);

#endif
