-- p3l run tests/bench/shapes.lua [ROUNDS]
-- The tuning tools against their targets: verdicts and optimised shapes for five badly shaped
-- programs, the restart of a reshaped program, and the cost of measuring.
local p3l = require "p3l"
local text = require "p3l.text"
local verdict = require "p3l.verdict"

local seq, farm, fuse, range = p3l.seq, p3l.farm, p3l.fuse, p3l.range
local ROUNDS = tonumber(arg[1]) or 5
local CPUS = p3l.workers()

print("\n### Tuning tools\n\n```text")

local function burn(x, steps)
    for _ = 1, steps do
        x = (x * 31 + 7) % 1000003
    end
    return x
end

local function costing(steps)
    return seq(function(x) return burn(x, steps) end)
end

local function median(values)
    table.sort(values)
    return values[math.ceil(#values / 2)]
end

local function timed(action)
    local start = p3l.clock()
    action()
    return p3l.clock() - start
end

-- The best time of each action: other programs only add to it. The actions take turns, so that a
-- busy spell slows all alike.
local function race(actions, rounds)
    local times = {}
    for _ = 1, rounds do
        for i, action in ipairs(actions) do
            times[i] = math.min(times[i] or math.huge, timed(action))
        end
    end
    return times
end

local function counting(count)
    return function() return range(1, count) end
end

local function slowly(count)
    return function()
        local drawn = 0
        return function()
            drawn = drawn + 1
            p3l.sleep(0.002)
            return drawn <= count and drawn or nil
        end
    end
end

local light, heavy = costing(1000), costing(15000)
local uneven = seq(function(x) return burn(x, x > 900 and 300000 or 1000) end)
local increment, square = seq "increment", seq "square"

-- `stages` are what the sweep arranges; `tail` follows every shape.
local PROGRAMS = {
    {
        name = "slow middle stage",
        cause = "stage",
        source = counting(3000),
        stages = { light, heavy, light },
        shape = light .. heavy .. light,
    },
    {
        name = "tiny stages",
        cause = "tiny",
        source = counting(100000000),
        tail = p3l.reduce "add_i64",
        stages = { increment, square, increment, square },
        shape = increment .. square .. increment .. square,
    },
    {
        name = "far too many workers",
        cause = "oversubscribed",
        source = counting(3000),
        stages = { heavy },
        shape = farm(heavy, 32 * CPUS),
    },
    {
        name = "uneven items",
        cause = "imbalance",
        source = counting(1000),
        stages = { uneven },
        shape = farm(uneven, CPUS, { schedule = "static", batch = 300 }),
    },
    {
        name = "slow source",
        cause = "source",
        source = slowly(100),
        stages = { light, heavy },
        shape = farm(light .. heavy, 2 * CPUS),
    },
}

-- At several degrees: a farm of the fused stages, a farm of the pipe, and a pipe of farms.
local function sweep(stages)
    local shapes, whole = {}, p3l.compose { pattern = "pipe", parts = stages }
    for _, degree in ipairs { 1, CPUS, CPUS + 1, 2 * CPUS, 4 * CPUS } do
        shapes[#shapes + 1] = farm(#stages > 1 and fuse(whole) or stages[1], degree)
        if #stages > 1 and degree <= CPUS then
            local farms = {}
            for i, stage in ipairs(stages) do
                farms[i] = farm(stage, degree)
            end
            shapes[#shapes + 1] = farm(whole, degree)
            shapes[#shapes + 1] = p3l.compose { pattern = "pipe", parts = farms }
        end
    end
    return shapes
end

local function tune(program)
    local function complete(shape) return program.tail and shape .. program.tail or shape end
    local function running(shape)
        return function() shape:run(program.source()) end
    end
    local written = complete(program.shape)
    race({ running(written) }, 2)
    local stats = p3l.stats()
    local actions = { running(written), running(p3l.optimize(written, stats)) }
    for _, shape in ipairs(sweep(program.stages)) do
        actions[#actions + 1] = running(complete(shape))
    end
    local times, best = race(actions, ROUNDS), math.huge
    for i = 3, #times do
        best = math.min(best, times[i])
    end
    local cause = verdict.of(stats).cause
    return {
        program.name,
        cause .. (cause == program.cause and "" or " (WRONG)"),
        text.duration(times[1]),
        text.duration(times[2]),
        text.duration(best),
        ("%.2f"):format(times[2] / best),
    }
end

local rows =
    { { "program", "verdict", "written", "optimised", "best of sweep", "ratio (target 1.10)" } }
for i, program in ipairs(PROGRAMS) do
    rows[i + 1] = tune(program)
end
print(text.columns(rows, { true, true }))

local base, restarts = light .. farm(light, 2) .. light, {}
for i = 1, 101 do
    restarts[i] = timed(function() base:degree("farm", i % 4 + 1):wrap(2, i % 2 + 1)(1) end)
end
print(
    ("\nfrom reshaping to the first result: %s (target 5 ms)"):format(
        text.duration(median(restarts))
    )
)

-- Statistics are always kept; --profile and --trace add a record of each batch.
local function recording(on, shape, count)
    return function()
        p3l.configure { on_span = on }
        shape:run(range(1, count))
    end
end

for _, case in ipairs {
    { "tiny C items", farm(square) .. p3l.reduce "add_i64", 100000000 },
    { "Lua items", farm(light), 20000 },
} do
    local times =
        race({ recording(false, case[2], case[3]), recording(true, case[2], case[3]) }, 4 * ROUNDS)
    print(
        ("cost of recording batches, %s: %+.1f%% (target 2%%)"):format(
            case[1],
            100 * (times[2] / times[1] - 1)
        )
    )
end
print("```")
