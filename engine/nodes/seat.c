#include "nodes/seat.h"

#include <sched.h>
#include <stdatomic.h>

static int free_cpu(const arena_header *shared, int after, const cpu_set_t *allowed)
{
    for (int i = 1; i < ARENA_CPUS; i++) {
        int cpu = (after + i) % ARENA_CPUS;
        if (CPU_ISSET(cpu, allowed) && !shared->seats[cpu])
            return cpu;
    }
    return -1;
}

void seat_take(seat *self, const arena *mapped, uint64_t owner, bool may_move)
{
    arena_header *shared = arena_header_of(mapped);
    int cpu = sched_getcpu(), other = -1;
    seat_leave(self, owner);
    if (cpu < 0 || cpu >= ARENA_CPUS)
        return;
    cpu_set_t allowed, only;
    if (may_move && shared->seats[cpu] && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        other = free_cpu(shared, cpu, &allowed);
    /* Otherwise it overwrites the note, which also clears one that a dead worker left. */
    self->taken = &shared->seats[other < 0 ? cpu : other];
    *self->taken = owner;
    if (other < 0)
        return;
    CPU_ZERO(&only);
    CPU_SET(other, &only);
    sched_setaffinity(0, sizeof only, &only);
    sched_setaffinity(0, sizeof allowed, &allowed);
}

void seat_leave(seat *self, uint64_t owner)
{
    if (self->taken)
        atomic_compare_exchange_strong(self->taken, &owner, 0);
    self->taken = NULL;
}
