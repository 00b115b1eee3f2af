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

local cases = {}

function cases.tcp_tiny()
    use_hosts(2, 1)
    local count, few, farm = 2e8, 5e4, p3l.farm("tiny", 2)
    local contenders = {
        p3l = streaming(count, farm, "check_i64"),
        -- Item by item is so slow that it gets fewer of them.
        ["p3l on few#few"] = streaming(few, farm, "check_i64"),
        ["natural#few"] = mpi("mpi_farm", "tiny-items", few, 1, 1),
    }
    for _, size in ipairs { 4096, 32768, 262144 } do
        contenders["chunked " .. size] = mpi("mpi_farm", "tiny-items", count, size, 2)
    end
    local times = harness.race(contenders)
    local function row(peer, seconds, target)
        harness.ratio(
            "tiny int64 items",
            times.p3l,
            peer,
            seconds,
            target,
            function(time) return harness.rate(count, time) end
        )
    end
    row("Open MPI over TCP, per item", times.natural * count / few, 100)
    row("Open MPI over TCP, hand-chunked", harness.best(times, "chunked"), 0.5)
end

function cases.tcp_big_items()
    use_hosts(2, 1)
    local count = 1024
    local times = harness.race {
        p3l = streaming(count, p3l.farm("big_item", 2), "check_big"),
        mpi = mpi("mpi", "big-items", count),
    }
    local function rate(seconds) return ("%.2f GB/s"):format(count * 2 ^ 20 / seconds / 1e9) end
    local beside = "Open MPI over TCP, plaintext: " .. rate(times.mpi)
    local ratio = ("%.2fx"):format(times.mpi / times.p3l)
    harness.row("1 MiB items", rate(times.p3l), beside, ratio, "", true)
end

function cases.tcp_many_workers()
    local hosts, slots, each, pause = 8, 32, 300, 0.01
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

harness.run("Many hosts", cases, { "tcp_tiny", "tcp_big_items", "tcp_many_workers" })
