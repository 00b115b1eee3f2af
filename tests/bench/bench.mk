# `make bench` prints Markdown tables. Run it on a machine that is doing nothing else.
#
#     BENCH=streams    which of tests/bench/*.lua to run
#     ONLY=PATTERN     which of their cases; in the matrix, which cells, as "^loop, Lua"
#     ROUNDS=3         how many times each contender runs; the median counts
#     FULL=1           every cell of the matrix, for a second or more each: this takes hours
#     SCALE=0.01       shrinks the work, to try the benchmarks out; the figures then mean nothing
#
#     make bench | tee bench.md;  lua5.4 tests/bench/chart.lua < bench.md > chart.svg

BENCH = streams vectors scripting tools scaling latency shapes processes
ROUNDS ?= 3
BENCH_FOLDER := $(BUILD)/bench
LUAJIT_BUILD := $(BUILD)/luajit
# What `p3l build` gives a plugin, so that both sides have the same code.
PEER_FLAGS := -O3 -g -ffp-contract=off -D_GNU_SOURCE -Wall -Wextra
BENCH_HEADERS := $(wildcard tests/bench/*.h tests/bench/peers/*.h cfuncs/*.h)
BENCH_PROGRAMS := $(addprefix $(BENCH_FOLDER)/,kernels.so openmp tbb mpi)

include tests/bench/cluster/cluster.mk

# Last, so that the output ends with the worst cells.
BENCH += matrix
MATRIX := $(BENCH_FOLDER)/matrix
MATRIX_HEADERS := $(wildcard tests/bench/matrix/*.h tests/bench/matrix/items/*.h) $(BENCH_HEADERS) \
	$(HEADERS)
MATRIX_FLAGS = -DITEM_HEADER='"items/$*.h"' -Wno-unused-parameter
BENCH_PROGRAMS += $(foreach items,integers records strings arrays, \
	$(addprefix $(MATRIX)/$(items),.so -loop -host))

$(BENCH_FOLDER)/kernels.so: tests/bench/kernels.c $(BENCH_HEADERS) $(HEADERS) | $(COMMAND)
	$(call step,BUILD) $(COMMAND) build $< -o $@
$(BENCH_FOLDER)/openmp: tests/bench/peers/openmp.c $(BENCH_HEADERS)
	$(call step,CC) $(CC) $(PEER_FLAGS) -fopenmp -o $@ $< -lm
$(BENCH_FOLDER)/tbb: tests/bench/peers/tbb.cpp $(BENCH_HEADERS)
	$(call step,CXX) $(CXX) $(PEER_FLAGS) -o $@ $< -ltbb
$(BENCH_FOLDER)/mpi: tests/bench/peers/mpi.c $(BENCH_HEADERS)
	$(call step,CC) mpicc $(PEER_FLAGS) -o $@ $<
$(MATRIX)/%.so: tests/bench/matrix/kernels.c $(MATRIX_HEADERS) | $(COMMAND)
	$(call step,BUILD) $(COMMAND) build $< -o $@ -- $(MATRIX_FLAGS)
$(MATRIX)/%-loop: tests/bench/matrix/loop.c $(MATRIX_HEADERS)
	$(call step,CC) $(CC) $(PEER_FLAGS) $(MATRIX_FLAGS) -I$(BUILD)/include -fopenmp -o $@ $<
$(MATRIX)/%-host: tests/bench/matrix/host.c $(MATRIX_HEADERS) | $(LIBRARY_LINKS)
	$(call step,CC) $(CC) $(PEER_FLAGS) $(MATRIX_FLAGS) -I$(BUILD)/include -pthread -o $@ $< \
		-L$(BUILD)/lib -Wl,-rpath,'$$ORIGIN/../../lib' -lp3l -lmsgpuck

BENCH_ENV := P3L_BENCH=$(call quote,$(abspath $(BENCH_FOLDER))) \
	P3L_BENCH_LUA=$(call quote,$(TREE)) \
	P3L_BENCH_LUAJIT=$(call quote,$(abspath $(LUAJIT_BUILD))) \
	LUA_PATH='tests/bench/?.lua;;' OMP_NUM_THREADS=2 ROUNDS=$(ROUNDS)

.PHONY: bench bench-programs
bench-programs: all $(BENCH_PROGRAMS)
bench: deps-bench
	$(if $(filter lua5.4,$(LUA_PACKAGE)),,$(error `make bench` builds for LuaJIT by itself))
	@$(MAKE) bench-programs >&2
	@$(MAKE) LUA=luajit BUILD=$(LUAJIT_BUILD) all >&2
	@failed=; for script in $(BENCH); do \
		$(BENCH_ENV) $(COMMAND) run --workers 2 tests/bench/$$script.lua $(ROUNDS) || \
			failed="$$failed $$script"; \
	done; \
	[ -z "$$failed" ] || { echo "These failed:$$failed" >&2; exit 1; }

$(OBJ)/tests/bench/%.tidy: PART_CFLAGS = $(shell mpicc --showme:compile)
$(OBJ)/tests/bench/matrix/%.tidy: PART_CFLAGS = -DITEM_HEADER='"items/strings.h"'
