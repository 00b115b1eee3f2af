/* This machine's IP addresses and ports, as text. No name is ever looked up. */
#ifndef P3L_TRANSPORT_ADDRESSES_H
#define P3L_TRANSPORT_ADDRESSES_H

#include "base/words.h"

#define ADDRESS_LOOPBACK "127.0.0.1"
#define ADDRESS_ANY "0.0.0.0"

/* Zeros stand for any free port. */
typedef struct port_range {
    unsigned low, high;
} port_range;

/* "LOW-HIGH", or one port. */
bool port_range_parse(port_range *self, const char *text, p3l_error **error);

bool address_is_numeric(const char *text);
/* Whether a host's name or address can only mean this machine. */
bool address_is_loopback(const char *text);

/* Strings that are returned are for the caller to free. */

/* The address that has this interface's name, is this address, or lies in this subnet. */
char *address_of_interface(const char *wanted, p3l_error **error);
/* Those by which others may reach a listener on ADDRESS_ANY. */
void addresses_of_machine(words *found);
/* The one from which this machine would call `far`, or NULL. Sends nothing. */
char *address_towards(const char *far);

#endif
