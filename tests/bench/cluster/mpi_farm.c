/* Open MPI: rank 0 deals ranges of tiny items to ranks 1 and 2, and takes the results in order. */
#include "../peers/peer.h"
#include "../work.h"

#include <mpi.h>

typedef struct {
    int64_t items, chunk, ahead, steps;
    int64_t *results;
} farm;

static int worker_of(const farm *self, int64_t first)
{
    return 1 + (int)(first / self->chunk % PEER_WORKERS);
}

static int length_at(const farm *self, int64_t first)
{
    return (int)(self->items - first < self->chunk ? self->items - first : self->chunk);
}

static int64_t lead(const farm *self)
{
    work_check check = {0};
    int64_t dealt = 0, end = -1;
    for (int64_t first = 0; first < self->items; first += self->chunk) {
        int64_t limit = first + self->ahead * PEER_WORKERS * self->chunk;
        for (; dealt < self->items && dealt < limit; dealt += self->chunk)
            MPI_Send(&dealt, 1, MPI_INT64_T, worker_of(self, dealt), 0, MPI_COMM_WORLD);
        int length = length_at(self, first);
        MPI_Recv(self->results, length, MPI_INT64_T, worker_of(self, first), 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        for (int i = 0; i < length; i++)
            work_take(&check, self->results[i]);
    }
    for (int worker = 1; worker <= PEER_WORKERS; worker++)
        MPI_Send(&end, 1, MPI_INT64_T, worker, 0, MPI_COMM_WORLD);
    return work_checksum(&check);
}

static void serve(const farm *self)
{
    for (;;) {
        int64_t first;
        MPI_Recv(&first, 1, MPI_INT64_T, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (first < 0)
            return;
        int length = length_at(self, first);
        int64_t *results = self->results, steps = self->steps;
        if (steps)
            for (int i = 0; i < length; i++)
                results[i] = work_spin(first + i, steps);
        else
            for (int i = 0; i < length; i++)
                results[i] = work_tiny(first + i);
        MPI_Send(self->results, length, MPI_INT64_T, 0, 0, MPI_COMM_WORLD);
    }
}

/* numbers: items, items a message, messages that each worker has in hand, steps to spin or 0 */
static int64_t tiny_items(const int64_t *numbers)
{
    farm self = {numbers[0], numbers[1], numbers[2], numbers[3],
                 calloc((size_t)numbers[1], sizeof(int64_t))};
    int64_t checksum = 0;
    int rank;
    if (self.chunk < 1 || !self.results)
        abort();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    peer_start();
    if (rank == 0)
        checksum = lead(&self);
    else
        serve(&self);
    free(self.results);
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        abort();
    return checksum;
}

int main(int argc, char **argv)
{
    const peer_case cases[] = {{"tiny-items", tiny_items}};
    MPI_Init(&argc, &argv);
    int status = peer_main(argc, argv, cases, sizeof cases / sizeof *cases);
    MPI_Finalize();
    return status;
}
