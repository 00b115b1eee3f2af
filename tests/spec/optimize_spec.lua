local support = require "support"
local p3l = require "p3l"
local contains = support.contains
local seq, farm, fuse, optimize = p3l.seq, p3l.farm, p3l.fuse, p3l.optimize

local function named(name, body)
    return seq(assert(load("return function(x, y) " .. body .. " end", "=" .. name))())
end

local a, b = named("a", "return x + 1"), named("b", "return x * 2")
local keep = p3l.filter(named("keep", "return x % 3 ~= 0"))
local running = p3l.scan(named("running", "return x + y, x"), 0)

local function same(expected, actual) assert.equal(tostring(expected), tostring(actual)) end

-- A run of one second on four CPUs. Each stage is { skeleton, busy, cpu }.
local function recorded(items, stages, source_wait)
    local run =
        { elapsed = 1, cpus = 4, source_wait = source_wait or 0, sink_wait = 0, stages = {} }
    for i, stage in ipairs(stages) do
        local counts = { items = items, busy = stage[2], cpu = stage[3] }
        run.stages[i] = {
            name = "stage",
            role = "seq",
            skeleton = stage[1],
            degree = 1,
            started = 1,
            total = counts,
            replicas = { counts },
        }
    end
    return run
end

describe("p3l.optimize", function()
    local workers = p3l.workers
    setup(function()
        p3l.workers = function() return 4 end
    end)
    teardown(function() p3l.workers = workers end)

    it("turns pipes and farms into a farm of a fused pipe, and explains it", function()
        for reason, shape in pairs {
            ["fused a:1, b:1"] = a .. b,
            ["a pipe of 2 farms"] = farm(a, 2) .. farm(b, 7),
            ["nested farms"] = farm(farm(a .. b, 8), 8),
            ["dynamic schedule"] = farm(a .. b, 4, { schedule = "static", batch = 100 }),
        } do
            same(farm(fuse(a .. b), 4), optimize(shape))
            contains(optimize(shape):explain(), reason, "4 workers")
            assert.is_nil(shape:explain():find "optimize")
        end
    end)

    it("stops fusing at a filter, a scan or a fresh farm", function()
        same(farm(fuse(a .. keep), 4) .. farm(b, 4), optimize(a .. keep .. b))
        same(farm(a, 4) .. running .. farm(b, 4), optimize(a .. running .. b))
        local fresh = farm(a .. b, 3, { fresh = true })
        same(fresh .. farm(a, 4), optimize(fresh .. a))
    end)

    it("gives up order only where the program did", function()
        local unordered = { ordered = false }
        same(farm(fuse(a .. b), 4, unordered), optimize(a .. farm(b, 2, unordered)))
        same(farm(a, 4), optimize(farm(farm(a, 2, unordered), 2)))
    end)

    it("sizes degrees from service times", function()
        same(
            a .. running .. farm(b, 4),
            optimize(
                a .. running .. b,
                recorded(1000, { { a, 0.01, 0.01 }, { running, 0.01, 0.01 }, { b, 1, 1 } })
            )
        )
        same(farm(a, 3), optimize(farm(a, 64), recorded(3, { { a, 1, 1 } })))
        same(p3l.mapvector(a, 4), optimize(p3l.mapvector(a, 64), recorded(3, { { a, 4, 4 } })))
    end)

    it("gives a stage that waits more workers than CPUs", function()
        local better = optimize(a, recorded(1000, { { a, 1, 0.1 } }))
        assert.is_true(better:shape().workers >= 40)
        contains(better:explain(), "waits for 90%")
    end)

    it("spends no workers on a slow source", function()
        local better = optimize(farm(a, 4), recorded(1000, { { a, 0.1, 0.1 } }, 0.9))
        same(a, better)
        contains(better:explain(), "keeps up with the source")
    end)

    it(
        "says so when the statistics are of another program",
        function()
            contains(optimize(a, recorded(1, { { b, 1, 1 } })):explain(), "ignored the statistics")
        end
    )

    it("refuses other arguments", function()
        support.failure(function() optimize {} end, "must be a skeleton")
        support.failure(function() optimize(a, 4) end, "p3l.stats()")
    end)
end)

describe("p3l.optimize on random programs", function()
    -- Few kernels, so that one name often occurs several times.
    local MAPS = {
        a,
        named("draw", "return (x * 7 + math.random(1000)) % 10007"),
        named("blend", "return x / 3 + math.random()"),
    }
    local SPREAD =
        named("spread", "local t = {} for i = 1, math.random(0, 3) do t[i] = x + i end return t")
    local COIN = named("coin", "return math.random() < 0.8")
    local ADD = named("add", "return x + y")

    local function generator(seed)
        return function(limit)
            seed = seed * 16807 % 2147483647
            return math.floor(seed / 7) % limit + 1
        end
    end

    local function stateless(pick, depth)
        local function map() return MAPS[pick(#MAPS)] end
        local forms = {
            map,
            map,
            function() return p3l.filter(COIN) end,
            function() return p3l.flatmap(SPREAD) end,
            function() return fuse(map() .. map()) end,
            function()
                return SPREAD .. p3l.mapvector(map(), pick(3)) .. p3l.reducevector(ADD, 2, 0)
            end,
            function() return p3l.loop(COIN, map()) end,
        }
        local choice = depth > 0 and pick(5) or 5
        if choice <= 2 then
            return stateless(pick, depth - 1) .. stateless(pick, depth - 1)
        elseif choice <= 4 then
            return farm(stateless(pick, depth - 1), pick(2), {
                schedule = pick(3) == 1 and "static" or nil,
                batch = pick(3) == 1 and pick(4) or nil,
            })
        end
        return forms[pick(#forms)]()
    end

    local function program(pick)
        local shape = stateless(pick, 3)
        if pick(3) == 1 then
            shape = shape .. running .. stateless(pick, 1)
        end
        return pick(4) == 1 and shape .. p3l.reduce(ADD, 0) or shape
    end

    it("keeps the results, random draws included", function()
        local reshaped = 0
        for seed = 1, 40 do
            local pick = generator(seed * 7919)
            local shape, input = program(pick), p3l.range(1, ({ 0, 1, 13, 101 })[pick(4)])
            local expected = shape:run(input, { seed = seed })
            for _, better in ipairs { optimize(shape, p3l.stats()), optimize(shape) } do
                local context = ("seed %d: %s became %s"):format(
                    seed,
                    tostring(shape),
                    tostring(better)
                )
                assert.same(expected, better:run(input, { seed = seed }), context)
                assert.is_nil(better:explain():find "ignored the statistics", context)
                reshaped = reshaped + (tostring(better) ~= tostring(shape) and 1 or 0)
            end
        end
        assert.is_true(reshaped > 40)
    end)
end)
