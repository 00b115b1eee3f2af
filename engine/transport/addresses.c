#include "transport/addresses.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

enum { HIGHEST_PORT = 65535, ANY_PORT_WILL_DO = 9 };

typedef union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} ip_address;

static unsigned scan_port(const char **cursor)
{
    char *end;
    if (!isdigit((unsigned char)**cursor))
        return 0;
    unsigned long port = strtoul(*cursor, &end, 10);
    *cursor = end;
    return port <= HIGHEST_PORT ? (unsigned)port : 0;
}

bool port_range_parse(port_range *self, const char *text, p3l_error **error)
{
    const char *cursor = text;
    self->low = self->high = scan_port(&cursor);
    if (*cursor == '-') {
        cursor++;
        self->high = scan_port(&cursor);
    }
    return (!*cursor && self->low > 0 && self->low <= self->high) ||
           fail(error, "usage", "ports are given as LOW-HIGH, from 1 to %d, not as '%s'",
                HIGHEST_PORT, text);
}

static bool parse(ip_address *self, const char *text)
{
    *self = (ip_address){0};
    bool is_v6 = strchr(text, ':');
    self->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
    return is_v6 ? inet_pton(AF_INET6, text, &self->v6.sin6_addr) == 1
                 : inet_pton(AF_INET, text, &self->v4.sin_addr) == 1;
}

static const unsigned char *bytes_of(const struct sockaddr *self)
{
    if (self->sa_family == AF_INET6)
        return ((const struct sockaddr_in6 *)self)->sin6_addr.s6_addr;
    return (const unsigned char *)&((const struct sockaddr_in *)self)->sin_addr;
}

static char *spell(const struct sockaddr *self)
{
    char text[INET6_ADDRSTRLEN];
    return must_strdup(inet_ntop(self->sa_family, bytes_of(self), text, sizeof text));
}

/* `subnet` is ADDRESS/BITS, or one address. */
static bool lies_in(const struct sockaddr *self, const char *subnet)
{
    size_t len = strcspn(subnet, "/");
    char *base = must_copy(subnet, len), *end = NULL;
    ip_address network;
    bool inside = parse(&network, base) && network.any.sa_family == self->sa_family;
    free(base);
    unsigned long most = self->sa_family == AF_INET6 ? 128 : 32;
    unsigned long bits = subnet[len] ? strtoul(subnet + len + 1, &end, 10) : most;
    inside = inside && bits <= most && (!end || (!*end && end > subnet + len + 1));
    for (unsigned bit = 0; inside && bit < bits; bit++)
        inside = !((bytes_of(self)[bit / 8] ^ bytes_of(&network.any)[bit / 8]) & 0x80 >> bit % 8);
    return inside;
}

bool address_is_numeric(const char *text)
{
    ip_address parsed;
    return parse(&parsed, text);
}

bool address_is_loopback(const char *text)
{
    ip_address parsed;
    return strcmp(text, "localhost") == 0 ||
           (parse(&parsed, text) &&
            (lies_in(&parsed.any, "127.0.0.0/8") || lies_in(&parsed.any, "::1")));
}

/* A link-local address means nothing without the name of an interface of the caller's. */
static bool is_usable(const struct ifaddrs *entry, int family)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == family && (entry->ifa_flags & IFF_UP) &&
           !lies_in(entry->ifa_addr, "fe80::/10");
}

char *address_of_interface(const char *wanted, p3l_error **error)
{
    static const int families[] = {AF_INET, AF_INET6};
    if (address_is_numeric(wanted))
        return must_strdup(wanted);
    struct ifaddrs *all = NULL;
    char *found = NULL;
    getifaddrs(&all);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (const struct ifaddrs *next = all; next && !found; next = next->ifa_next)
            if (is_usable(next, families[i]) &&
                (strcmp(next->ifa_name, wanted) == 0 || lies_in(next->ifa_addr, wanted)))
                found = spell(next->ifa_addr);
    freeifaddrs(all);
    if (!found)
        fail(error, "usage", "no interface that is up has the name, address or subnet '%s'",
             wanted);
    return found;
}

void addresses_of_machine(words *found)
{
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    for (const struct ifaddrs *next = all; next; next = next->ifa_next) {
        char *text = is_usable(next, AF_INET) ? spell(next->ifa_addr) : NULL;
        if (text && !address_is_loopback(text))
            words_add(found, text);
        free(text);
    }
    freeifaddrs(all);
    /* Only as a last resort: a host that came this way could not be called by the others. */
    if (found->count == 0)
        words_add(found, ADDRESS_LOOPBACK);
}

char *address_towards(const char *far)
{
    ip_address there, here;
    socklen_t size = sizeof here;
    if (!parse(&there, far))
        return NULL;
    there.v4.sin_port = htons(ANY_PORT_WILL_DO); /* at the same place in both families */
    int probe = socket(there.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return NULL;
    here.any.sa_family = AF_UNSPEC;
    bool routed =
        connect(probe, &there.any, sizeof there) == 0 && getsockname(probe, &here.any, &size) == 0;
    close(probe);
    return routed ? spell(&here.any) : NULL;
}
