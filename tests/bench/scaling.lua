-- Ten times the items, the vector or the nodes: no worse than linear, and streams in flat memory.
local p3l = require "p3l"
local harness = require "harness"
local contenders = require "matrix.contenders"

local scaled = harness.scaled

p3l.load(harness.folder .. "/kernels.so")

-- What "linear" and "flat" allow for noise.
local LINEAR, FLAT = 11, 1.25

local function growth(work, small, large, show, what, limit)
    harness.row(work, show(large), "a tenth: " .. show(small),
        ("%.2fx the %s"):format(large / small, what), limit .. "x", large / small <= limit)
end

-- `contender` and `reference` give a contender for a size, and must agree.
local function tenfold(work, size, contender, reference)
    local race = {}
    for name, count in pairs { small = size, large = 10 * size } do
        local run, expected = contender(count), select(2, reference(count)())
        race[name .. "#" .. name] = function()
            local seconds, checksum = run()
            assert(checksum == expected, ("%s: %s, not %s"):format(work, checksum, expected))
            return seconds, checksum
        end
    end
    local times = harness.race(race)
    growth(work, times.small, times.large, harness.duration, "time", LINEAR)
end

local cases = {}

function cases.items()
    for _, stream in ipairs {
        { "C", "kernel", "integers", 2e6 },
        { "Lua", "function", "strings", 1e5 },
        { "C", "kernel", "arrays", 400 },
    } do
        local cell = { skeleton = "farm", interface = "command", kernel = stream[1],
                       source = stream[2], sink = stream[2], items = stream[3] }
        local work = ("10x the items: %s, %s kernel"):format(cell.items, cell.kernel)
        local size = scaled(stream[4])
        tenfold(work, size,
            function(count) return harness.reporting(contenders.p3l(cell, count, 2)) end,
            function(count) return harness.reporting(contenders.plain(cell, count, 1)) end)
        local function memory(count) return (harness.usage(contenders.p3l(cell, count, 1))) end
        growth(work, memory(size), memory(10 * size), harness.bytes, "memory", FLAT)
    end
end

local function beside_sequential(work, size, program_of)
    local function running(opts)
        return function(count)
            local program = program_of(count)
            return harness.timed(function() return p3l.pardo(program, opts) end)
        end
    end
    tenfold(work, size, running {}, running { sequential = true })
end

function cases.vector()
    local function total(kernel) return p3l.mapvector(kernel) .. p3l.reducevector("add_i64") end
    beside_sequential("10x the vector: packed, C kernel", scaled(4e6), function(count)
        return p3l.startstop({ p3l.array("i64", p3l.range(1, count)) }, "check_i64", total("tiny"))
    end)
    beside_sequential("10x the vector: a list, Lua kernel", scaled(3e5), function(count)
        local list = p3l.range(1, count):totable()
        return p3l.startstop({ list }, "check_i64", total(function(x) return x % 7 end))
    end)
end

function cases.nodes()
    beside_sequential("10x the nodes: a pipe of 200 stages", 20, function(count)
        local stages = {}
        for i = 1, count do
            stages[i] = p3l.seq("tiny")
        end
        local pipe = p3l.compose { pattern = "pipe", parts = stages }
        return p3l.startstop(p3l.range(1, scaled(1e6)), "check_i64", pipe)
    end)
    beside_sequential("10x the nodes and the items: a farm of 200", 20, function(count)
        local farm = p3l.farm(p3l.seq("spin", { steps = 10000 }), count)
        return p3l.startstop(p3l.range(1, scaled(count * 300)), "check_i64", farm)
    end)
end

harness.run("Scaling", cases, { "items", "vector", "nodes" })
