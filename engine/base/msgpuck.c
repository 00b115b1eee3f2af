/* msgpuck's tables and out-of-line functions. Debian's archive cannot go into a shared object. */
#define MP_SOURCE 1
#include <msgpuck.h>
