-- Errors, on_error, timeout and seed.
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load("forms", "faults")
local seq, farm, range = p3l.seq, p3l.farm, p3l.range
local failure, contains = support.failure, support.contains
local tabulate, drain = support.tabulate, support.drain

local function failing_at(item, raised)
    return function(x) return x == item and error(raised or "bad " .. x) or x end
end
local FAILING_LINE = "errors_spec.lua:" .. debug.getinfo(failing_at(), "S").linedefined

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        describe("an error", function()
            it("tells what failed, where, and on which item of the source", function()
                local s = farm(seq "t_square" .. seq(failing_at(10000)), 3)
                local results, e = drain(s:stream(range(51, 1000), options { seed = 12345 }))
                assert.same(tabulate(49, function(i) return (50 + i) ^ 2 end), results)
                assert.same({ "kernel", 50, 100 }, { e.kind, e.item, e.value })
                contains(e.message, FAILING_LINE, "bad 10000")
                contains(e.stage, "errors_spec.lua:")
                contains(e.traceback, FAILING_LINE)
                assert.is_string(e.host)
                contains(e, "bad 10000", e.stage, "50", "12345")
            end)

            it("carries a raised table, and the place that raised it", function()
                local e = failure(function() seq(failing_at(1, { code = 42 }))(1, options()) end)
                assert.same({ code = 42 }, e.raised)
                contains(e, "42", FAILING_LINE)
            end)

            it("arrives even if what was raised cannot travel", function()
                for _, raise in ipairs {
                    function()
                        error(coroutine.create(function() end))
                    end,
                    function()
                        error { callback = function() end }
                    end,
                    function() error() end,
                    function() error(setmetatable({}, { __tostring = error })) end,
                } do
                    local line = "errors_spec.lua:" .. debug.getinfo(raise, "S").linedefined
                    assert.equal(
                        "kernel",
                        failure(function() seq(raise)(1, options()) end, line).kind
                    )
                end
                local function raise_object()
                    error(setmetatable({}, { __tostring = function() return "custom text" end }))
                end
                failure(function() seq(raise_object)(1, options()) end, "custom text")
            end)

            it("comes from a stack overflow in Lua", function()
                local function bottomless(n) return 1 + bottomless(n + 1) end
                assert.equal(
                    "kernel",
                    failure(function() seq(bottomless)(1, options()) end, "overflow").kind
                )
            end)

            it("is that of the lowest position, then of the earliest stage", function()
                local s = farm(failing_at(900), 2)
                    .. farm(failing_at(300, "second"), 2)
                    .. farm(failing_at(300, "third"), 2)
                assert.equal(
                    300,
                    failure(function() s:run(range(1, 1000), options()) end, "second").item
                )
            end)

            it("after a reduce names the last item that it combined", function()
                local s = p3l.filter "t_odd" .. p3l.reduce(math.max) .. seq(failing_at(5))
                local e = failure(function() s:run(range(1, 6), options()) end, "bad 5")
                assert.same({ 5 }, { e.item, e.value })
            end)

            it("of a C sink names the item of the source, after a filter too", function()
                local sink = seq("t_faulty_sink", { at = 801 })
                local program = p3l.startstop(range(1, 1000), sink, p3l.filter "t_odd")
                local e = failure(function() p3l.pardo(program, options()) end, "801 is bad")
                assert.same({ 801, 801 }, { e.item, e.value })
            end)

            it("after a reduce of nothing names no item", function()
                local sum = p3l.filter "t_odd" .. p3l.reduce(math.max, 5) .. seq(failing_at(5))
                local twice = sum .. p3l.reduce(math.max) .. seq(failing_at(5))
                for _, source in ipairs { {}, { 2, 4 } } do
                    local e = failure(function() sum:run(source, options()) end, "bad 5")
                    assert.same({}, { e.item, e.value })
                    local function stand_in(each) return each.item or 5 end
                    assert.same({ 5 }, twice:run(source, options { on_error = stand_in }))
                end
            end)

            it("counts positions in the source through filters and flatmaps", function()
                local s = p3l.filter "t_odd" .. p3l.flatmap "t_count_to" .. seq(failing_at(4))
                local results, e = drain(s:stream({ 2, 3, 4, 6, 5 }, options()))
                assert.same({ { 1, 2, 3, 1, 2, 3 }, 5, 5 }, { results, e.item, e.value })
            end)
        end)

        describe("on_error", function()
            local s = farm(seq "t_inverse" .. seq(function(x) return -x end), 2)

            it("gets each error in order; nil drops the item", function()
                local items = {}
                local results = s:run(
                    { 1, 0, 2, 0, "x" },
                    options {
                        on_error = function(e) items[#items + 1] = e.item .. e.kind end,
                    }
                )
                assert.same({ { -1, -0.5 }, { "2kernel", "4kernel", "5type" } }, { results, items })
            end)

            it("gives a stand-in for the result, of any type", function()
                for _, stand_in in ipairs { 7, "none", false, { 1 } } do
                    local lenient = options { on_error = function() return stand_in end }
                    assert.same({ -1, stand_in, -0.5 }, s:run({ 1, 0, 2 }, lenient))
                    assert.same(stand_in, s(0, lenient))
                end
            end)

            it("feeds its stand-in to a reduce or a C sink", function()
                local lenient = options { on_error = function() return 100 end }
                assert.same(
                    { 101.5 },
                    (farm "t_inverse" .. p3l.reduce "t_add"):run({ 1, 0, 2 }, lenient)
                )
                local program = p3l.startstop({ 1, 2 }, seq "t_checksum", seq(failing_at(2)))
                assert.equal(131, p3l.pardo(program, lenient))
            end)

            it("copes with every item failing", function()
                local results = farm(error, 2):run(
                    range(1, 2003),
                    options {
                        on_error = function(e) return e.item end,
                    }
                )
                assert.same(tabulate(2003), results)
            end)

            it("ends the run by raising", function()
                failure(function()
                    s:run(
                        range(-5, math.huge),
                        options { on_error = function() error "enough" end }
                    )
                end, "enough")
            end)
        end)
    end)
end

describe("an error", function()
    it("of an earlier, slower item wins", function()
        local mark = support.scratch() .. "/mark"
        local s = farm(function(x)
            if x == 1 then
                meet.await(mark)
                p3l.sleep(0.05)
            end
            meet.mark(mark)
            error("bad " .. x)
        end, 2)
        failure(function() s:run { 1, 2 } end, "bad 1")
    end)

    it("cancels later work at once, in Lua and in C", function()
        local log = support.scratch() .. "/log"
        local s = farm(seq(function(x)
            if x <= 3 then
                meet.gather(log, 3)
            end
            while x == 2 do
                pcall(string.rep, "x", 10)
            end
            return x == 1 and error "first" or x
        end) .. seq("t_faulty", { at = 3, how = "block" }), 3)
        failure(function() s:run(range(1, math.huge)) end, "first")
        assert.same({ 1, 4 }, farm("t_square", 3):run { 1, 2 })
    end)
end)

describe("timeout", function()
    for name, kernel in pairs {
        ["a Lua kernel that loops inside pcall"] = function(x)
            while x == 500 do
                pcall(function()
                    while true do
                    end
                end) -- luacheck: ignore
            end
            return x
        end,
        ["a C kernel that blocks"] = seq("t_faulty", { at = 500, how = "block" }),
        ["a batch kernel that blocks"] = seq("t_faulty_all", { at = 500, how = "block" }),
    } do
        it("ends " .. name .. ", and blames only that item", function()
            local errors = {}
            local results = farm(kernel, 2):run(range(1, 1000), {
                timeout = 0.25,
                on_error = function(e)
                    errors[#errors + 1] = { e.kind, e.item, e.value }
                    return e.value
                end,
            })
            assert.same({ { "timeout", 500, 500 } }, errors)
            assert.same(tabulate(1000), results)
        end)
    end

    it("is not retried", function()
        local log = support.scratch() .. "/log"
        local s = seq(function()
            meet.note(log, 1)
            p3l.sleep(1000)
        end)
        assert.equal("timeout", failure(function() s(1, { timeout = 0.25 }) end).kind)
        assert.equal(1, #meet.notes(log))
    end)

    it("applies to one call, not to a batch or to waiting", function()
        local s = farm(function(x)
            p3l.sleep(0.01)
            return x
        end, 1, { batch = 100 })
        assert.same(tabulate(70), s:run(range(1, 70), { timeout = 0.5 }))
    end)

    it("applies to each turn of a loop, task and call of an operator", function()
        local function slow(x)
            p3l.sleep(0.01)
            return x + 1
        end
        local function tasks(count) return #p3l.maptask(slow, p3l.range(1, count)) end
        local function last(_, b) return slow(b - 1) end
        local options = { timeout = 0.5 }
        local readers = {
            (p3l.loop(function(x) return x < 128 end, slow):stream({ 0 }, options)),
            (seq(tasks):stream({ 128 }, options)),
            (p3l.reduce(last):stream(range(1, 128), options)),
        }
        for _, reader in ipairs(readers) do
            assert.equal(128, reader:recv())
        end
    end)

    it("has no effect in sequential mode", function()
        assert.is_true(
            seq(function() return p3l.sleep(0.05) or true end)(
                1,
                { timeout = 0.01, sequential = true }
            )
        )
    end)
end)

describe("random draws", function()
    local function draw() return math.random() end

    for name, kernel in pairs { Lua = draw, C = "t_draw", ["a C batch kernel"] = "t_draw_all" } do
        it("in " .. name .. " repeat for a seed on 1, 3 and 8 workers with one killed", function()
            local function draws(degree, options)
                local killer = seq("t_faulty", {
                    at = options.sequential and 0 or 700,
                    how = "kill",
                    once = support.scratch() .. "/grave",
                })
                return farm(p3l.fuse(killer .. seq(kernel)), degree):run(range(1, 1009), options)
            end
            local expected = draws(1, { seed = 7, sequential = true })
            assert.equal(1009, support.count_distinct(expected))
            for _, degree in ipairs { 1, 3, 8 } do
                assert.same(expected, draws(degree, { seed = 7 }))
            end
            assert.same(expected, seq(kernel):run(range(1, 1009), { seed = 7 }))
            assert.are_not.equal(expected[1], seq(kernel)(1, { seed = 8 }))
        end)
    end

    it("differ between stages, elements, turns and tasks", function()
        local function append(list)
            list[#list + 1] = math.random()
            return list
        end
        local s = p3l.flatmap(function() return { { {}, {} }, { {}, {} } } end)
            .. p3l.mapvector(
                p3l.loop(function(list) return #list < 6 end, p3l.pipe(append, append))
            )
            .. p3l.flatmap(function(lists) return p3l.maptask(append, lists) end)
            .. p3l.flatmap(append)
        local draws = s:run({ 1, 2 }, { seed = 1 })
        assert.equal(2 * 2 * 2 * 8, support.count_distinct(draws))
        assert.same(draws, s:run({ 1, 2 }, { seed = 1, sequential = true }))
    end)

    it("in an operator depend on its place in the tree, not on how the items were cut", function()
        -- Quick calls come first, so that the first draw finds a long strip under way.
        local function noisy_sum(a, b) return a + b + (b > 5000 and math.random(1e9) or 0) end
        local items = range(1, 20011)
        local forms = {
            function(options) return p3l.reduce(noisy_sum, 0):run(items, options)[1] end,
            function(options) return p3l.reducevector(noisy_sum, 3)(items, options) end,
        }
        for _, sum in ipairs(forms) do
            local expected = sum { seed = 7, sequential = true }
            assert.equal(expected, sum { seed = 7 })
            assert.equal(expected, sum { seed = 7, retries = 0 })
            assert.are_not.equal(expected, sum { seed = 8 })
        end
    end)

    it("get a new seed for each run, which p3l.stats shows", function()
        local first = seq(draw)(1)
        local seed = p3l.stats().seed
        assert.are_not.equal(first, seq(draw)(1))
        assert.equal(first, seq(draw)(1, { seed = seed }))
    end)

    it("cover the ranges of math.random", function()
        local rolls = farm(function() return math.random(6) * 10 + math.random(-1, 1) end):run(
            range(1, 2000),
            { seed = 1 }
        )
        table.sort(rolls)
        assert.same({ 9, 61, 18 }, { rolls[1], rolls[2000], support.count_distinct(rolls) })
    end)
end)
