# `make bench` prints Markdown tables. Run it on a machine that is doing nothing else.
#
#     BENCH=streams    which of tests/bench/*.lua to run
#     ONLY=PATTERN     which of their cases
#     ROUNDS=5         how many times each contender runs; the median counts

BENCH = streams vectors latency shapes
BENCH_FOLDER := $(BUILD)/bench
# What `p3l build` gives a plugin, so that both sides have the same code.
PEER_FLAGS := -O3 -g -ffp-contract=off -D_GNU_SOURCE -Wall -Wextra
BENCH_HEADERS := $(wildcard tests/bench/*.h tests/bench/peers/*.h cfuncs/*.h)
BENCH_PROGRAMS := $(addprefix $(BENCH_FOLDER)/,kernels.so openmp tbb mpi)

$(BENCH_FOLDER)/kernels.so: tests/bench/kernels.c $(BENCH_HEADERS) $(HEADERS) | $(COMMAND)
	$(call step,BUILD) $(COMMAND) build $< -o $@
$(BENCH_FOLDER)/openmp: tests/bench/peers/openmp.c $(BENCH_HEADERS)
	$(call step,CC) $(CC) $(PEER_FLAGS) -fopenmp -o $@ $< -lm
$(BENCH_FOLDER)/tbb: tests/bench/peers/tbb.cpp $(BENCH_HEADERS)
	$(call step,CXX) $(CXX) $(PEER_FLAGS) -o $@ $< -ltbb
$(BENCH_FOLDER)/mpi: tests/bench/peers/mpi.c $(BENCH_HEADERS)
	$(call step,CC) mpicc $(PEER_FLAGS) -o $@ $<

BENCH_ENV := P3L_PREFIX=$(call quote,$(TREE)) P3L_BENCH=$(call quote,$(abspath $(BENCH_FOLDER))) \
	LUA_PATH='tests/bench/?.lua;;' OMP_NUM_THREADS=2

.PHONY: bench bench-programs
bench-programs: all $(BENCH_PROGRAMS)
bench: deps-bench
	@$(MAKE) bench-programs
	@set -e; for script in $(BENCH); do \
		$(BENCH_ENV) $(COMMAND) run --workers 2 tests/bench/$$script.lua; \
	done

$(OBJ)/tests/bench/%.tidy: PART_CFLAGS = $(shell mpicc --showme:compile)
