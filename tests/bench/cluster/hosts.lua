-- Agents joined by encrypted loopback TCP, with no shared memory between them, beside Open MPI
-- over the same in plaintext. Every result reaches one sink in order.
local p3l = require "p3l"
local harness = require "harness"

p3l.load(harness.folder .. "/kernels.so")

local function use_hosts(count, slots)
    p3l.configure { launcher = "local", hosts = ("host[1-%d]:%d"):format(count, slots) }
end

local function streaming(count, skeleton, sink)
    local program = p3l.startstop(p3l.range(0, count - 1), p3l.seq(sink), skeleton)
    return harness.timed(function() return p3l.pardo(program) end)
end

local function mpi(program, ...)
    local path = harness.folder .. "/" .. program
    return harness.reporting { "tests/bench/cluster/mpirun_tcp", path, ... }
end

local TINY_ITEMS = harness.scaled(2e8)

-- p3l's farm, and MPI's at several chunk sizes.
local function tiny_contenders(farm, steps)
    local contenders = { p3l = streaming(TINY_ITEMS, farm, "check_i64") }
    for _, size in ipairs { 4096, 32768, 262144 } do
        contenders["chunked " .. size] = mpi("mpi_farm", "tiny-items", TINY_ITEMS, size, 2, steps)
    end
    return contenders
end

local function tiny_rate(seconds) return harness.rate(TINY_ITEMS, seconds) end

local function row_without_target(work, ours, peer, theirs, show)
    local ratio = ("%.2fx"):format(theirs / ours)
    harness.row(work, show(ours), peer .. ": " .. show(theirs), ratio, "", true)
end

local CHUNKED = "Open MPI over TCP, hand-chunked"

local cases = {}

-- These results lie close together, so p3l sends them as 4-byte differences, and MPI as 8 bytes.
function cases.tcp_tiny()
    use_hosts(2, 1)
    -- Item by item is so slow that it gets fewer of them.
    local few, farm = harness.scaled(5e4), p3l.farm("tiny", 2)
    local contenders = tiny_contenders(farm, 0)
    contenders["p3l on few#few"] = streaming(few, farm, "check_i64")
    contenders["natural#few"] = mpi("mpi_farm", "tiny-items", few, 1, 1, 0)
    local times = harness.race(contenders)
    local work, natural = "tiny int64 items, close in value", times.natural * TINY_ITEMS / few
    harness.ratio(work, times.p3l, "Open MPI over TCP, per item", natural, 100, tiny_rate)
    harness.ratio(work, times.p3l, CHUNKED, harness.best(times, "chunked"), 0.5, tiny_rate)
end

function cases.tcp_full_width()
    use_hosts(2, 1)
    local times = harness.race(tiny_contenders(p3l.farm(p3l.seq("spin", { steps = 1 }), 2), 1))
    local chunked = harness.best(times, "chunked")
    row_without_target("tiny int64 items, all 64 bits used", times.p3l, CHUNKED, chunked, tiny_rate)
end

function cases.tcp_big_items()
    use_hosts(2, 1)
    local count = harness.scaled(1024)
    local times = harness.race {
        p3l = streaming(count, p3l.farm("big_item", 2), "check_big"),
        mpi = mpi("mpi", "big-items", count),
    }
    local function rate(seconds) return ("%.2f GB/s"):format(count * 2 ^ 20 / seconds / 1e9) end
    row_without_target("1 MiB items", times.p3l, "Open MPI over TCP, plaintext", times.mpi, rate)
end

function cases.tcp_many_workers()
    local hosts, slots, each, pause = 8, 32, harness.scaled(300), 0.01
    use_hosts(hosts, slots)
    local count = hosts * slots * each
    local function nap(x)
        p3l.sleep(pause)
        return x
    end
    local times = harness.race {
        p3l = streaming(count, p3l.farm(nap, hosts * slots), "check_i64"),
        answer = streaming(count, p3l.seq "identity", "check_i64"),
    }
    local efficiency = each * pause / times.p3l
    harness.row(
        ("%d workers on %d agents, items that sleep 10 ms"):format(hosts * slots, hosts),
        harness.duration(times.p3l),
        "the sleep alone: " .. harness.duration(each * pause),
        ("%.1f%%"):format(100 * efficiency),
        "90%",
        efficiency >= 0.9
    )
end

harness.run(
    "Many hosts",
    cases,
    { "tcp_tiny", "tcp_full_width", "tcp_big_items", "tcp_many_workers" }
)
