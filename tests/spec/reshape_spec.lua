local support = require "support"
local p3l = require "p3l"
local contains, failure = support.contains, support.failure
local seq, farm, fuse = p3l.seq, p3l.farm, p3l.fuse

local function named(name, body)
    return seq(assert(load("return function(x) return " .. body .. " end", "=" .. name))())
end

local a, b, c = named("a", "x + 1"), named("b", "x * 2"), named("c", "x - 3")
local program = a .. farm(b, 3, { batch = 2 }) .. c

local function same(expected, actual) assert.equal(tostring(expected), tostring(actual)) end

describe("reshaping", function()
    it("numbers the parts, outermost first", function()
        local parts = program:parts()
        assert.equal(5, #parts)
        same(b, parts[4])
        assert.matches("\n3    farm%(.*\n4      seq", tostring(parts))
    end)

    it("addresses a part by number, name, pattern or value", function()
        for _, at in ipairs { 4, "b:1", b } do
            same(b, program:part(at))
        end
        same(program:part(3), program:part "farm")
    end)

    it("changes a degree and keeps the other options", function()
        local expected = a .. farm(b, 5, { batch = 2 }) .. c
        same(expected, program:degree(3, 5))
        same(expected, program:degree(b, 5))
        same(farm(a, 4), farm(a, 2):degree(4))
        same(p3l.mapvector(a, 4), p3l.mapvector(a, 2):degree(a, 4))
    end)

    it("wraps, unwraps and replaces", function()
        same(farm(a, 2, { ordered = false }) .. b, (a .. b):wrap(a, 2, { ordered = false }))
        same(farm(a .. b), (a .. b):wrap())
        same(farm(p3l.filter(a), 2) .. b, (p3l.filter(a) .. b):wrap(a, 2))
        same(a .. b .. c, program:unwrap(b))
        same(a .. b, fuse(a .. b):unwrap())
        same(a .. c .. c, program:replace("farm", c))
        assert.equal(-3, program:replace(b, function() return 0 end)(1))
    end)

    it("fuses a part, a stretch of a pipe, or a farm's body", function()
        same(fuse(a .. b), (a .. b):fuse())
        same(a .. fuse(b .. c), (a .. b .. c):fuse(b, c))
        same(farm(fuse(a .. b), 2), farm(a .. b, 2):fuse())
        assert.same({ 1, 3 }, program:unwrap(b):fuse(a, b):wrap("fuse", 2):run { 1, 2 })
    end)

    it("is also a module of functions, and leaves the original alone", function()
        local before = tostring(program)
        same(program:degree(b, 2), require("p3l.reshape").degree(program, b, 2))
        assert.equal(before, tostring(program))
    end)

    it("keeps random draws", function()
        local draw = named("draw", "x + math.random(1000000)")
        local original, input = draw .. a .. draw, p3l.range(1, 20)
        assert.same(
            original:run(input, { seed = 3 }),
            original:fuse(2, 3):wrap("fuse", 3):run(input, { seed = 3 })
        )
    end)

    it("refuses what it cannot do, with the reason", function()
        failure(function() program:part(9) end, "no part 9", "4      seq")
        failure(function() (a .. b .. a):wrap(a) end, "could be part 2 or 4")
        failure(function() program:degree(a, 2) end, "has no degree")
        failure(function() program:degree(b, 0) end, "0")
        failure(function() program:unwrap(c) end, "in no farm")
        failure(function() program:fuse(3, 4) end, "not in different stages")
        failure(function()
            p3l.scan(function(s, x) return s, x end, 0):wrap()
        end, "scan")
        failure(function() require("p3l.reshape").wrap("a") end, "must be a skeleton")
    end)
end)

describe("a graph", function()
    it(
        "is drawn as text",
        function()
            assert.equal(
                table.concat({
                    "▼            source",
                    "│",
                    "●            a:1",
                    "├─┬─┬─┬─┬─┐",
                    "● ● ● ● … ●  b:1 × 12",
                    "├─┼─┴─┴─┴─┘",
                    "● ●          fuse(a:1, c:1) × 2",
                    "├─┘",
                    "▼            sink",
                }, "\n"),
                (a .. farm(farm(b, 4), 3) .. farm(fuse(a .. c), 2)):graph()
            )
        end
    )

    it("is DOT in which a name stays text", function()
        local dot = (named('x"];\\N&lt;', "x") .. program):graph "dot"
        local svg = support.output(support.run({ "dot", "-Tsvg" }, { stdin = dot }))
        contains(svg, ">x&quot;];\\N&amp;lt;:1</text>", ">3 workers<")
        assert.equal(3, select(2, svg:gsub(">b:1<", "")))
    end)
end)

describe("p3l.compare", function()
    it("times shapes on one input, which it draws once", function()
        local drawn = 0
        local rows = p3l.compare(
            { program, a .. b .. c, farm(program, 2, { ordered = false }) },
            function()
                drawn = drawn + 1
                return drawn <= 50 and drawn or nil
            end
        )
        assert.equal(51, drawn)
        assert.is_true(rows.agree)
        assert.equal(3, #rows)
        assert.is_true(rows[2].seconds > 0)
        contains(rows, tostring(a .. b .. c), "The results agree")
    end)

    it("gives every shape the same seed", function()
        local draw = named("draw", "math.random()")
        assert.is_true(p3l.compare({ draw, farm(draw, 2) }, { 1, 2, 3 }).agree)
    end)

    it("reports the first difference, to the bit", function()
        for _, case in ipairs {
            { "{ y = x * 0.0 }", "{ y = (x - 1.5) * 0.0 }", "result 1 at .y" },
            { "x + 0.1 + 0.2", "x + (0.1 + 0.2)", "result 2" },
            {
                "require 'p3l'.array('u8', { x, 1 })",
                "require 'p3l'.array('u8', { x, x })",
                "result 2 at [2]",
            },
            { "require 'p3l'.array('i64', 1)", "require 'p3l'.array('f64', 1)", "result 1" },
        } do
            local rows = p3l.compare({ named("p", case[1]), named("q", case[2]) }, { 1, 2 })
            assert.is_false(rows.agree)
            contains(rows, "Shape 2 differs from shape 1", case[3])
        end
        contains(p3l.compare({ a, a .. p3l.filter(named("odd", "x < 3")) }, { 1, 2 }), "result 2")
        assert.is_true(p3l.compare({ named("p", "0 / 0"), named("q", "0 / 0") }, { 1 }).agree)
    end)

    it(
        "still tells unordered results apart",
        function()
            assert.is_false(p3l.compare({ a, farm(b, 2, { ordered = false }) }, { 1, 2, 3 }).agree)
        end
    )

    it("refuses bad arguments", function()
        failure(function() p3l.compare({}, { 1 }) end, "list of skeletons")
        failure(function() p3l.compare({ a }, { 1 }, { repeats = 0 }) end, "repeats")
        failure(function() p3l.compare({ a }, p3l.range(1, math.huge)) end, "endless")
    end)
end)
