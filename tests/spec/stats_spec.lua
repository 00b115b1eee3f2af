local support = require "support"
local p3l = require "p3l"
local stats = require "p3l.stats"
local contains = support.contains

local function sleeper(name, seconds)
    local code = ("return function(x) require 'p3l'.sleep(%s) return x end"):format(seconds)
    return p3l.seq(assert(load(code, "=" .. name))())
end

local function judge(cause, run, ...)
    local verdict = stats.verdict(run)
    assert.equal(cause, verdict.cause, stats.format(run))
    contains(verdict.sentence, ...)
end

-- Sleeping kernels take as long on a loaded machine. The first run only starts the workers.
local function measured(skeleton, count, source, sink)
    skeleton:run(p3l.range(1, math.min(count, 8)))
    p3l.pardo(p3l.startstop(source or p3l.range(1, count), sink or function() end, skeleton))
    return p3l.stats()
end

-- A run of one second on two CPUs. Each stage is { name, workers, items, busy, cpu }.
local function recorded(stages)
    local run = {
        elapsed = 1,
        cpus = 2,
        seed = 1,
        drawn = stages[1][3],
        source_wait = 0,
        sink_wait = 0,
        stages = {},
    }
    for i, stage in ipairs(stages) do
        local name, workers, items, busy, cpu = stage[1], stage[2], stage[3], stage[4], stage[5]
        local function counts(share)
            return {
                items = items * share,
                busy = busy * share,
                cpu = cpu * share,
                batches = 1,
                bytes = 0,
                starved = 0,
                blocked = 0,
                retries = 0,
            }
        end
        run.stages[i] = {
            name = name,
            role = "seq",
            degree = workers,
            started = workers,
            total = counts(1),
            replicas = {},
        }
        for worker = 1, workers do
            run.stages[i].replicas[worker] = counts(1 / workers)
        end
    end
    return run
end

describe("the verdict names", function()
    it("a slow middle stage", function()
        local program = sleeper("read", 0.001) .. sleeper("slow", 0.02) .. sleeper("write", 0.001)
        judge("stage", measured(program, 20), "bottleneck is slow:1", "wrap it in a farm")
    end)

    it("uneven items", function()
        local uneven = sleeper("uneven", "x == 20 and 0.4 or 0.002")
        judge("imbalance", measured(p3l.farm(uneven, 2, { schedule = "static" }), 40), "uneven:1")
    end)

    it(
        "too few items for the degree",
        function()
            judge(
                "quantization",
                measured(p3l.farm(sleeper("coarse", 0.15), 3), 4),
                "4 items on 3 workers leave 2 idle"
            )
        end
    )

    it("a slow source", function()
        local drawn = 0
        judge(
            "source",
            measured(p3l.farm(sleeper("quick", 0), 2), 20, function()
                p3l.sleep(0.02)
                drawn = drawn + 1
                return drawn <= 20 and drawn or nil
            end),
            "source"
        )
    end)

    it("a slow sink", function()
        judge(
            "sink",
            measured(p3l.farm(sleeper("quick", 0), 2), 20, nil, function() p3l.sleep(0.02) end),
            "sink"
        )
    end)

    it(
        "tiny stages",
        function()
            judge(
                "tiny",
                recorded {
                    { "a", 1, 1e8, 0.5, 0.4 },
                    { "b", 1, 1e8, 0.5, 0.4 },
                    { "c", 1, 1e8, 0.6, 0.5 },
                },
                "3 of them take at most 5.00 ns",
                "fuse"
            )
        end
    )

    it(
        "one stage that outweighs its tiny neighbours",
        function()
            judge(
                "stage",
                recorded { { "a", 1, 1e7, 0.01, 0.01 }, { "b", 1, 1e7, 0.9, 0.9 } },
                "is b"
            )
        end
    )

    it("far too many workers, unless they only wait", function()
        judge(
            "oversubscribed",
            recorded { { "hash", 64, 1e4, 50, 1.9 } },
            "64 workers shared 2 CPUs",
            "hash from 64 to 2"
        )
        judge("oversubscribed", recorded { { "on a busy machine", 64, 1e4, 10, 0.6 } })
        judge("stage", recorded { { "fetch", 64, 1e4, 60, 0.1 } }, "raise its degree")
    end)

    it(
        "the CPUs, when the shape is good",
        function()
            judge(
                "cpus",
                recorded { { "parse", 1, 1e4, 0.1, 0.1 }, { "hash", 2, 1e4, 1.8, 1.8 } },
                "hash"
            )
        end
    )

    it("no stage, when none was busy or nothing was measured", function()
        judge("overhead", recorded { { "a", 1, 1e3, 0.01, 0.01 } })
        sleeper("quick", 0):run {}
        judge("short", p3l.stats())
        sleeper("quick", 0):run({ 1 }, { sequential = true })
        judge("sequential", p3l.stats())
    end)
end)

describe("the statistics table", function()
    it("has a row for each stage and worker, and ends with the verdict", function()
        local run = measured(sleeper("first", 0) .. p3l.farm(sleeper("second", 0.02), 2), 12)
        local lines = support.lines(tostring(run))
        assert.matches("^12 items in .* seed %d+", lines[1])
        assert.matches(
            "^stage +workers +items +batches +bytes +load +busy +cpu +starved +blocked +retries$",
            lines[2]
        )
        assert.matches(
            "\nfirst:1 +1 +12 .*\nsecond:1 +2 +12 .*\n  worker 1 .*\n  worker 2 ",
            tostring(run)
        )
        assert.equal(stats.verdict(run).sentence, lines[#lines])
    end)

    it("charges waiting to what caused it", function()
        local run = recorded { { "a", 1, 9, 0.1, 0 }, { "b", 1, 9, 0.9, 0 }, { "c", 1, 9, 0.6, 0 } }
        local a, c = run.stages[1].total, run.stages[3].total
        a.starved, a.blocked, c.starved, c.blocked = 0.0625, 0.5, 0.25, 0.125
        run.sink_wait = 0.7
        assert.same({
            { cause = "b", seconds = 0.8125 },
            { cause = "the sink", seconds = 0.125 },
        }, stats.waiting(run))

        run = recorded { { "a", 1, 9, 0.1, 0 } }
        run.stages[1].total.starved = 0.9
        assert.same({ { cause = "starting and moving items", seconds = 0.9 } }, stats.waiting(run))

        run = measured(sleeper("a", 0) .. sleeper("slow", 0.02) .. sleeper("c", 0), 12)
        assert.equal("slow:1", stats.waiting(run)[1].cause)
        contains(tostring(run), "waiting is charged: ", " to slow:1")
    end)

    it("shows only the extremes of many workers", function()
        local run = recorded { { "wide", 1000, 2.5e9, 100, 1 } }
        run.stages[1].replicas[7].busy, run.stages[1].replicas[9].busy = 0.25, 0.0000125
        assert.matches(
            "1000 +2.50G .*\n  busiest .* 250 ms .*\n  least busy .* 12.5 us ",
            stats.format(run)
        )
        assert.equal(6, #support.lines(stats.format(run)))
    end)
end)
