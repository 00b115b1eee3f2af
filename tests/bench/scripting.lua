-- Kernels, sources and sinks in Lua, beside the plain loop, Python and C.
local p3l = require "p3l"
local harness = require "harness"
local contenders = require "matrix.contenders"

local ratio, scaled = harness.ratio, harness.scaled

local function rate_of(count)
    return function(seconds) return harness.rate(count, seconds) end
end

-- The plain loop counts and adds up in place, and calls only the kernel. The other loop calls the
-- same source and sink as p3l does.
local function beside_loops(kernel, count)
    local drawn, checksum
    local function source()
        drawn = drawn + 1
        if drawn <= count then
            return drawn
        end
    end
    local function sink(y) checksum = (checksum * 31 + y) % 1000000007 end
    local program = p3l.startstop(source, sink, p3l.farm(kernel, 2))
    local function from_the_start(action)
        return harness.timed(function()
            drawn, checksum = 0, 0
            action()
            return checksum
        end)
    end
    return harness.race {
        p3l = from_the_start(function() p3l.pardo(program) end),
        calls = from_the_start(function()
            for x in source do
                sink(kernel(x))
            end
        end),
        plain = harness.timed(function()
            local sum = 0
            for x = 1, count do
                sum = (sum * 31 + kernel(x)) % 1000000007
            end
            return sum
        end),
    }
end

local cases = {}

function cases.lua_tiny()
    local count, work = scaled(1e7), "tiny Lua kernel, Lua source and sink"
    local times = beside_loops(function(x) return x * 3 + 1 end, count)
    ratio(work, times.p3l, "a Lua loop over the same three", times.calls, 0.5, rate_of(count))
    ratio(work, times.p3l, "a Lua loop, source and sink inlined", times.plain, 0.5, rate_of(count))
end

function cases.lua_grain()
    for _, steps in ipairs { 250, 5000 } do
        local count = scaled(7e7 / steps)
        local times = beside_loops(function(x)
            for _ = 1, steps do
                x = (x * 31 + 7) % 1000003
            end
            return x
        end, count)
        ratio("Lua kernel of " .. harness.duration(times.plain / count), times.p3l,
            "the plain Lua loop", times.plain, 1.8)
    end
end

local function beside_python(work, items, count)
    local cell = { skeleton = "farm", source = "function", sink = "function", kernel = "Lua",
                   interface = "command", items = items }
    local times = contenders.race(cell, count, 1, { 256, 2048, 16384 })
    ratio(work, times.p3l, "multiprocessing per item", times.natural, nil, rate_of(count))
    ratio(work, times.p3l, "multiprocessing, best chunk size", times.chunked, 2, rate_of(count))
end

function cases.strings()
    beside_python("short strings", "strings", scaled(8e5))
end

function cases.tables()
    beside_python("Lua tables", "tables", scaled(2e5))
end

function cases.luajit()
    local function in_language(language)
        local script = { "tests/bench/numeric.lua", language, scaled(1000) }
        return harness.reporting(harness.concat(harness.command_of("luajit"), script))
    end
    local times = harness.race { luajit = in_language "lua", c = in_language "c" }
    ratio("LuaJIT kernel over packed arrays", times.luajit, "its C form", times.c, 0.5)
end

harness.run("Lua", cases, { "lua_tiny", "lua_grain", "strings", "tables", "luajit" })
