# The benchmark of many hosts, for bench.mk to include.

BENCH += cluster/hosts
BENCH_PROGRAMS += $(BENCH_FOLDER)/mpi_farm

$(BENCH_FOLDER)/mpi_farm: tests/bench/cluster/mpi_farm.c $(BENCH_HEADERS)
	$(call step,CC) mpicc $(PEER_FLAGS) -o $@ $<
