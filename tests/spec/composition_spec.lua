-- What is checked, and what can be asked, before anything runs.
local support = require "support"

local p3l = support.load("forms", "recursion")
local seq, pipe, farm = p3l.seq, p3l.pipe, p3l.farm
local failure, contains = support.failure, support.contains

local function same(x) return x end
local scan, reduce, filter = p3l.scan("t_running_sum", 0), p3l.reduce "t_add", p3l.filter "t_odd"
local flatmap = p3l.flatmap "t_count_to"

describe("the module", function()
    it("sets no global", function()
        local code = [[
            setmetatable(_G, { __newindex = function(_, name) print(name) end })
            local p3l = require "p3l"
            assert(p3l.farm(function(x) return x + 1 end, 2)(1) == 2)
        ]]
        assert.equal("", support.output(support.run { support.lua, "-e", code }))
    end)
end)

describe("a nesting without meaning is refused with the reason:", function()
    local function fddc_solving(solve)
        return p3l.fddc { atomic = same, solve = solve, split = same, join = same }
    end
    local unordered = farm("t_square", 2, { ordered = false })

    for name, case in pairs {
        ["scan in a farm"] = { function() return farm(scan, 2) end, "scan", "farm" },
        ["scan deep in a farm"] = { function() return farm(pipe(same, scan)) end, "scan", "farm" },
        ["filter in a fresh farm in a fuse"] = {
            function() return p3l.fuse(farm(filter, 2, { fresh = true })) end,
            "filter",
            "fresh",
        },
        ["reduce in a farm"] = { function() return farm(reduce, 2) end, "reduce", "farm" },
        ["scan after an unordered farm"] = {
            function() return unordered .. scan end,
            "scan",
            "order",
        },
        ["scan long after an unordered farm"] = {
            function() return pipe(farm(unordered .. filter, 2), same, scan) end,
            "scan",
            "order",
        },
        ["filter as a loop's body"] = {
            function() return p3l.loop(same, filter) end,
            "filter",
            "loop",
        },
        ["flatmap as a loop's test"] = { function() return p3l.loop(flatmap, same) end, "flatmap" },
        ["scan in a loop"] = { function() return p3l.loop(same, scan) end, "scan", "loop" },
        ["filter in mapvector"] = { function() return p3l.mapvector(farm(filter)) end, "filter" },
        ["scan in mapvector"] = { function() return p3l.mapvector(scan) end, "scan", "mapvector" },
        ["reduce in fddc"] = { function() return fddc_solving(reduce) end, "reduce", "fddc" },
        ["a farm as an operator"] = {
            function() return p3l.reduce(farm(same)) end,
            "reduce",
            "seq",
        },
        ["a kernel as an operator"] = { function() return p3l.reduce "t_square" end, "t_square" },
        ["an operator as a stage"] = { function() return farm "t_add" end, "t_add", "operator" },
        ["a source as a stage"] = { function() return pipe(same, "t_numbers") end, "t_numbers" },
    } do
        it(name, function() failure(case[1], case[2], case[3]) end)
    end

    it("s(x) where s is not one-to-one", function()
        for _, s in ipairs { filter, flatmap, reduce, farm(filter, 2) } do
            failure(function() return s(1) end, "one")
        end
    end)
end)

describe("declared types", function()
    it("must agree between stages, and the error names both stages and both types", function()
        for _, compose in ipairs {
            function() return seq "t_inverse" .. seq "t_square" end,
            function() return pipe(farm("t_inverse", 2), farm(pipe("t_square", same))) end,
        } do
            assert.equal("type", failure(compose, "t_inverse", "t_square", "f64", "i64").kind)
        end
    end)

    it("are checked for every skeleton's arguments", function()
        failure(function() return pipe("t_inverse", p3l.filter(same), "t_square") end, "f64", "i64")
        failure(function() return p3l.filter "t_square" end, "t_square", "boolean")
        failure(function() return p3l.flatmap "t_square" end, "t_square", "i64")
        failure(function() return pipe(flatmap, "t_weigh") end, "i64", "sample")
        failure(function() return pipe("t_parity", reduce) end, "bytes", "f64")
        failure(function() return p3l.loop(same, "t_inverse") end, "f64", "i64")
        failure(function() return pipe("t_square", p3l.mapvector "t_square") end, "i64")
        failure(function() return p3l.scan("t_running_sum", "zero") end, "i64")
        failure(function() return p3l.reduce("t_add", "zero") end, "f64")
        failure(
            function()
                return p3l.fddc {
                    atomic = "t_short",
                    solve = "t_halve",
                    split = "t_cut",
                    join = "t_merge",
                }
            end,
            "f64_array",
            "i64_array"
        )
    end)

    it("are checked against a C source and a C sink", function()
        failure(function() return seq "t_words":run(seq "t_numbers") end, "i64", "bytes")
        failure(
            function() return p3l.pardo(p3l.startstop({ 1 }, seq "t_checksum", seq "t_parity")) end,
            "i64",
            "bytes"
        )
    end)
end)

describe("a bad argument gets a clear error:", function()
    it("an unknown kernel, with the nearest names", function()
        failure(function() return seq "t_sqare" end, "t_sqare", "t_square")
        failure(function() return farm("system", 2) end, "system")
    end)

    for _, degree in ipairs { 0, -1, 1.5, 0 / 0, math.huge, "many" } do
        it("a degree of " .. tostring(degree), function()
            failure(function() return farm(same, degree) end, "degree")
            failure(function() return p3l.mapvector(same, degree) end, "degree")
            failure(function() return p3l.reducevector(same, degree) end, "degree")
        end)
    end

    it("but a degree may be a whole float", function()
        assert.equal(4, farm("t_square", 4 / 2)(2))
    end)

    it("a misspelt or ill-typed option", function()
        failure(function() return farm(same, 2, { orderd = false }) end, "orderd")
        failure(function() return farm(same, 2, { schedule = "guided" }) end, "guided", "static")
        failure(function() return farm(same, 2, { batch = 0 }) end, "batch")
        for name, value in pairs {
            sequental = true,
            window = 0,
            timeout = -1,
            retries = -1,
            on_error = 1,
            seed = "x",
        } do
            failure(function() return seq(same):run({ 1 }, { [name] = value }) end, name)
        end
    end)

    it("something other than a skeleton beside ..", function()
        failure(function() return seq(same) .. "t_square" end, "..", "skeleton")
        failure(function() return same .. seq(same) end, "..", "skeleton")
    end)

    it("a missing part", function()
        failure(function() return pipe() end, "pipe")
        failure(function() return pipe(same, nil, same) end, "pipe")
        failure(function() return farm(42) end, "farm")
        failure(function() return p3l.scan(same) end, "scan")
        failure(
            function() return p3l.fddc { atomic = same, solve = same, split = same } end,
            "join"
        )
    end)
end)

describe("a skeleton", function()
    it("is immutable", function()
        local s = pipe("t_square", "t_square")
        local before, longer = tostring(s), s .. seq "t_inverse"
        assert.has_error(function() s.degree = 3 end)
        assert.same({ before, 16, 1 / 16 }, { tostring(s), s(2), longer(2) })
    end)

    it("prints as an expression that builds it again", function()
        local s =
            pipe(farm(filter .. flatmap, 3, { batch = 5 }), scan, seq("t_scale", { factor = 3 }))
        local again = assert(load("return " .. tostring(s), "expression", "t", p3l))()
        assert.equal(tostring(s), tostring(again))
        assert.same({ 3.5, 6.5, 12.5, 21.5 }, again:run { 1, 2, 3 })
    end)

    it("names a Lua stage by file and line", function()
        contains(farm(same, 2), "composition_spec.lua:" .. debug.getinfo(same, "S").linedefined)
    end)

    it("explains its process graph without running it", function()
        local log = support.scratch() .. "/log"
        local s = pipe(farm(seq("t_calls", { log = log }), 37), scan, "t_inverse", reduce)
        contains(s:explain(), "t_calls", "37", "t_running_sum", "t_inverse", "t_add")
        assert.is_false(support.exists(log .. ".up"))
    end)
end)
