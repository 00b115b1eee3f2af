-- Channels, the start of a process, and linSolv.
local p3l = require "p3l"
local harness = require "harness"

local cases = {}

function cases.channel()
    local count = 30000000
    local produce = p3l.process(function(_, output)
        for i = 1, count do
            output:send(i)
        end
    end)
    local add_up = p3l.process(function(input, output)
        local sum = 0
        for x in input do
            sum = sum + x
        end
        output:send(sum)
    end)
    local times = harness.race {
        p3l = harness.timed(function() return (add_up(produce()):recv()) end),
        -- The same numbers, through one call of a Lua function each.
        loop = harness.timed(function()
            local sum = 0
            local function add(x) sum = sum + x end
            for i = 1, count do
                add(i)
            end
            return sum
        end),
    }
    harness.row("integers between two Lua processes", harness.rate(count, times.p3l),
        "a plain Lua loop: " .. harness.rate(count, times.loop),
        ("%.2fx"):format(times.loop / times.p3l), "10M/s", count / times.p3l >= 10e6)
end

function cases.spawn()
    local greet = p3l.process(function(_, output) output:send(true) end)
    local first, whole = {}, {}
    for i = 1, 501 do
        local start = p3l.clock()
        local reader = greet()
        assert(reader:recv())
        first[i] = p3l.clock() - start
        assert(reader:recv() == nil)
        whole[i] = p3l.clock() - start
    end
    harness.limit("a process on a warm pool, to its first item", harness.median(first), 0.001,
        "to its end: " .. harness.duration(harness.median(whole)))
end

function cases.linsolv()
    local line = harness.shell {
        harness.command, "run", "--workers", 2, "examples/linsolv.lua", 250,
    }
    local times = {}
    for _ = 1, tonumber(os.getenv("ROUNDS")) or 5 do
        for version, seconds in harness.output_of(line):gmatch("([%l-]+) +(%d+%.%d+)") do
            times[version] = times[version] or {}
            table.insert(times[version], tonumber(seconds))
        end
    end
    for _, version in ipairs { "speculative", "conservative", "semi-speculative" } do
        harness.ratio("linSolv, 250 unknowns, " .. version, harness.median(times[version]),
            "sequential", harness.median(times.sequential), 1.8)
    end
end

harness.run("Processes", cases, { "channel", "spawn", "linsolv" })
