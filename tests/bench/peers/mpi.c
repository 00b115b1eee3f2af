/* Open MPI: ranks 1 and 2 make items of 1 MiB, and rank 0 is the sink, in order. */
#include "../work.h"
#include "peer.h"

#include <mpi.h>

/* numbers: items */
static int64_t big_items(const int64_t *numbers)
{
    static double item[BIG_ITEM_DOUBLES];
    work_check check = {0};
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    peer_start();
    for (int64_t i = 0; i < numbers[0]; i++) {
        int maker = 1 + (int)(i % PEER_WORKERS);
        if (rank == maker) {
            work_fill(i, item);
            MPI_Send(item, BIG_ITEM_DOUBLES, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        } else if (rank == 0) {
            MPI_Recv(item, BIG_ITEM_DOUBLES, MPI_DOUBLE, maker, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            work_take(&check, work_digest(item, BIG_ITEM_DOUBLES));
        }
    }
    if (rank != 0 && !freopen("/dev/null", "w", stdout))
        abort();
    return work_checksum(&check);
}

int main(int argc, char **argv)
{
    const peer_case cases[] = {{"big-items", big_items}};
    MPI_Init(&argc, &argv);
    int status = peer_main(argc, argv, cases, sizeof cases / sizeof *cases);
    MPI_Finalize();
    return status;
}
