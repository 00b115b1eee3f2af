-- The skeletons that work on streams.
local support = require "support"
local model = require "fixtures.model"

local p3l = support.load "forms"
local seq, pipe, farm, range = p3l.seq, p3l.pipe, p3l.farm, p3l.range
local tabulate, failure = support.tabulate, support.failure

local function square(x) return x * x end
local function increment(x) return x + 1 end
local function add(a, b) return a + b end

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        local function run(s, source) return s:run(source, options()) end

        describe("seq", function()
            it("applies a C kernel or a Lua function", function()
                assert.same({ 1, 4, 9 }, run(seq "t_square", { 1, 2, 3 }))
                assert.same({ 1, 4, 9 }, run(seq(square), { 1, 2, 3 }))
                assert.equal(49, seq "t_square"(7, options()))
            end)

            it("gives a Lua kernel its params, as they were when it was built", function()
                local params = { add = { 10 } }
                local s = seq(function(x, given) return x + given.add[1] end, params)
                params.add[1] = 99
                assert.same({ 11, 12 }, run(s, { 1, 2 }))
            end)

            it("passes false on as an item", function()
                assert.same({ true, false, true }, run(seq "t_odd", { 1, 2, 3 }))
                assert.same(
                    { true, false },
                    run(seq(function(x) return not x end), { false, true })
                )
                assert.is_false(seq "t_odd"(2, options()))
            end)
        end)

        describe("pipe", function()
            it("applies its stages from left to right", function()
                assert.same({ 4, 9 }, run(pipe(increment, "t_square"), { 1, 2 }))
                assert.same(
                    { 3, 6 },
                    run(seq "t_square" .. seq(increment) .. seq(increment), { 1, 2 })
                )
                assert.same({ 4 }, run(pipe "t_square", { 2 }))
            end)

            it("may hold one skeleton twice", function()
                local s = farm("t_square", 2)
                assert.same({ 16, 81 }, run(s .. s, { 2, 3 }))
            end)

            it("gives the same results when fused", function()
                local s = p3l.fuse(pipe(increment, "t_square", p3l.filter "t_odd"))
                assert.same({ 9, 25 }, run(s, range(1, 4)))
            end)
        end)

        describe("farm", function()
            for name, settings in pairs {
                ["by default"] = {},
                ["with a static schedule"] = { schedule = "static" },
                ["one item at a time"] = { batch = 1 },
                ["in static batches"] = { schedule = "static", batch = 7 },
                ["in a batch larger than the stream"] = { batch = 100000 },
            } do
                it("keeps the order " .. name, function()
                    for _, count in ipairs { 0, 1, 1009 } do
                        local results = run(farm("t_square", 3, settings), range(1, count))
                        assert.same(tabulate(count, square), results)
                    end
                end)
            end

            it("gives each result once when unordered", function()
                local results = run(farm(square, 3, { ordered = false }), range(1, 5003))
                table.sort(results)
                assert.same(tabulate(5003, square), results)
            end)

            it("nests with pipes and farms", function()
                local s = farm(pipe(farm(increment, 2), farm("t_square")), 2)
                assert.same(
                    tabulate(1009, function(i) return square(i + 1) end),
                    run(s, range(1, 1009))
                )
            end)
        end)

        describe("filter", function()
            it("keeps the items whose test is true", function()
                assert.same({ 1, 3, 5 }, run(p3l.filter "t_odd", range(1, 6)))
                assert.same({}, run(p3l.filter(function() return false end), range(1, 100)))
            end)

            it("counts nil as false and any other value as true", function()
                local has_digit = p3l.filter(function(line) return line:match "%d" end)
                assert.same({ "a1", "2" }, run(farm(has_digit, 2), { "a1", "b", "2" }))
            end)
        end)

        describe("flatmap", function()
            it("yields the elements of a list, a packed array or a range", function()
                local expected = { 1, 2, 1, 1, 2, 3 }
                local function list(n) return ({ [0] = {}, { 1 }, { 1, 2 }, { 1, 2, 3 } })[n] end
                local function up_to(n) return p3l.range(1, n) end
                for _, kernel in ipairs { "t_count_to", list, up_to } do
                    assert.same(expected, run(farm(p3l.flatmap(kernel), 2), { 2, 0, 1, 3 }))
                end
            end)

            it("yields the elements of a C list", function()
                assert.same(
                    { "to", "be", "or" },
                    run(p3l.flatmap "t_words", { " to be", "", "or " })
                )
            end)

            it("fails on a result that is no vector", function()
                local e = failure(function() run(p3l.flatmap(increment), { 1 }) end)
                assert.same({ "type", 1 }, { e.kind, e.item })
            end)
        end)

        describe("scan", function()
            it("carries its state from item to item, and starts afresh in each run", function()
                local expected = tabulate(2003, function(i) return 10 + i * (i + 1) / 2 end)
                local function running_sum(sum, x) return sum + x, sum + x end
                for _, kernel in ipairs { "t_running_sum", running_sum } do
                    local s = farm("t_same_i64", 3) .. p3l.scan(kernel, 10)
                    assert.same(expected, run(s, range(1, 2003)))
                    assert.same({ 11 }, run(s, { 1 }))
                end
            end)

            it("may change a table in place, and yield it", function()
                local init = { count = 0 }
                local s = p3l.scan(function(state)
                    state.count = state.count + 1
                    return state, state
                end, init)
                assert.same(
                    tabulate(500, function(i) return { count = i } end),
                    run(s, range(1, 500))
                )
                assert.same({ count = 0 }, init)
            end)

            it("keeps a C state that points into an earlier item", function()
                local items = tabulate(300, function(i) return tostring(i):rep(1000) end)
                local results = run(p3l.scan("t_previous", "none"), items)
                table.insert(items, 1, "none")
                table.remove(items)
                assert.same(items, results)
            end)

            it("leaves the state as it was after a failed item", function()
                local skip = options { on_error = function() end }
                assert.same({ 1, 3 }, p3l.scan("t_running_sum", 0):run({ 1, -50, 2 }, skip))
            end)
        end)

        describe("reduce", function()
            it("gives init, or nothing, for an empty stream", function()
                assert.same({}, run(p3l.reduce(add), {}))
                assert.same({ 5 }, run(p3l.reduce(add, 5), {}))
                assert.same({ 7 }, run(p3l.reduce "t_add", { 7 }))
            end)

            it("keeps the order of operands, and uses init once, leftmost", function()
                local words = tabulate(1009, tostring)
                for _, op in ipairs { "t_concat", function(a, b) return a .. b end } do
                    assert.same({ ">" .. table.concat(words) }, run(p3l.reduce(op, ">"), words))
                end
            end)

            it("groups by the aligned tree", function()
                local s = p3l.reduce(function(a, b) return "(" .. a .. b .. ")" end, "0")
                local letters = { "a", "b", "c", "d", "e", "f", "g" }
                assert.same({ "(0(((ab)(cd))((ef)g)))" }, run(s, letters))
            end)

            it("sums floats to the same bits whatever the degree and the batches", function()
                local odd_inverses = tabulate(10007, function(i) return 1 / (2 * i - 1) end)
                for degree, batch in ipairs { 1000, 77, false } do
                    local terms = p3l.filter "t_odd" .. seq "t_inverse"
                    local s = farm(terms, degree, { batch = batch or nil }) .. p3l.reduce "t_add"
                    assert.same({ model.reduce(add, odd_inverses) }, run(s, range(1, 20014)))
                end
            end)

            it("lets a Lua operator change its first argument", function()
                local s = farm(function(x) return { [x % 3] = 1 } end, 2)
                    .. p3l.reduce(function(a, b)
                        for key, count in pairs(b) do
                            a[key] = (a[key] or 0) + count
                        end
                        return a
                    end, {})
                for _ = 1, 2 do
                    assert.same({ { [0] = 333, 334, 333 } }, run(s, range(1, 1000)))
                end
            end)

            it("feeds later stages", function()
                local s = pipe(p3l.reduce(add), p3l.flatmap "t_count_to", p3l.reduce(add), square)
                assert.same({ 55 * 55 }, run(s, range(1, 4)))
            end)
        end)

        it("a kernel that returns nil is an error, not a dropped item", function()
            local s = farm(function(x) return x ~= 3 and x or nil end, 2)
            local results, e = support.drain(s:stream(range(1, 9), options()))
            assert.same({ 1, 2 }, results)
            assert.equal(3, e.item)
            support.contains(e.message, "nil")
            failure(function()
                run(p3l.scan(function(state) return state end, 0), { 1 })
            end, "nil")
            failure(function()
                run(p3l.reduce(function() end), { 1, 2 })
            end, "nil")
        end)
    end)
end
