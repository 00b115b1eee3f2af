-- Data parallelism and recursion beside OpenMP, on two workers.
local p3l = require "p3l"
local harness = require "harness"

local seq, mapvector, reducevector = p3l.seq, p3l.mapvector, p3l.reducevector
local peer, timed, repeated, ratio = harness.peer, harness.timed, harness.repeated, harness.ratio

p3l.load(harness.folder .. "/kernels.so")

-- Like the peers' input, it is in memory before the clock starts.
local function shared(kernel, count)
    return p3l.share(mapvector(kernel)(p3l.range(0, count - 1)))
end

local function into_sink(skeleton, input, sink)
    return function() return p3l.pardo(p3l.startstop({ input }, seq(sink), skeleton)) end
end

local function versus(work, target, ours, theirs)
    local times = harness.race { p3l = ours, openmp = theirs }
    ratio(work, times.p3l, "OpenMP", times.openmp, target)
end

local function truncate(number)
    return number < 0 and math.ceil(number) or math.floor(number)
end

local cases = {}

function cases.doubles()
    local side = harness.scaled(10000, 2)
    local cells = shared("cell_value", side * side)
    local scale = into_sink(mapvector("scale_one", 2), cells, "check_grid")
    versus("`mapvector`, 10^8 doubles", 0.95, repeated(scale), peer("openmp", "map", side * side))
    local once = timed(scale)
    versus("`mapvector`, 10^8 doubles, into new memory", 0.95, function()
        p3l.sleep(3)
        return once()
    end, peer("openmp", "map", side * side, 1))
    local sum = reducevector("add", 2)
    versus("`reducevector`, 10^8 doubles", 0.95, repeated(function() return sum(cells) end),
        peer("openmp", "reduce", side * side))
    local smooth = p3l.stencil("smooth", { shape = { side, side }, workers = 2 })
    versus("`stencil`, 10^8 doubles", 0.95, repeated(into_sink(smooth, cells, "check_grid")),
        peer("openmp", "stencil", side))
end

function cases.ep()
    local ep = mapvector("ep_batch", 2) .. reducevector("ep_add", 2)
    local batches = harness.scaled(4096)
    versus("NAS EP, class A", 0.95, timed(function()
        local tally = ep(p3l.range(0, batches - 1))
        return tally.pairs + truncate(tally.sum_x) + truncate(tally.sum_y)
    end), peer("openmp", "ep", batches))
end

function cases.cg()
    local order, steps = 14000, harness.scaled(15)
    local matrix = seq("cg_make_matrix") { order = order, nonzeros = 11, shift = 20 }
    for _, field in ipairs { "row_start", "columns", "values" } do
        matrix[field] = p3l.share(matrix[field])
    end
    local cg = p3l.loop(function(state) return state.steps < steps end, seq("cg_step", matrix))
    local ones = p3l.array("f64", order)
    for i = 1, order do
        ones[i] = 1
    end
    local start = { x = ones, steps = 0, zeta = 0, residual = 0 }
    versus("NAS CG, class A", 0.8, timed(function() return truncate(cg(start).zeta * 1e9) end),
        peer("openmp", "cg", order, 11, 20, steps))
end

local function versus_tasks(work, ours, case, size, cutoffs, none)
    local contenders = { p3l = ours, none = peer("openmp", case, size, none) }
    for _, cutoff in ipairs(cutoffs) do
        contenders["tuned " .. cutoff] = peer("openmp", case, size, cutoff)
    end
    local times = harness.race(contenders)
    ratio(work, times.p3l, "OpenMP tasks, best cut-off", harness.best(times, "tuned"), 0.9)
    ratio(work, times.p3l, "OpenMP tasks, no cut-off", times.none, 2)
end

function cases.mergesort()
    local sort = p3l.fddc { atomic = "mergesort_atomic", solve = "mergesort_solve",
                            split = "mergesort_split", join = "mergesort_join",
                            degree = 2, workers = 2 }
    local count = harness.scaled(1e7)
    local ours = repeated(into_sink(sort, shared("unsorted_value", count), "check_sorted"))
    versus_tasks("merge sort of 10^7", ours, "mergesort", count, { 10000, 1000000 }, 0)
end

function cases.queens()
    local queens, side = seq("queens"), harness.scaled(14, 16)
    local ours = timed(function() return queens(side) end)
    versus_tasks("N-Queens " .. side, ours, "queens", side, { 2, 4 }, 99)
end

harness.run("Vectors and recursion", cases, { "doubles", "ep", "cg", "mergesort", "queens" })
