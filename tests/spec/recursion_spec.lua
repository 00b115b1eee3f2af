-- fddc and p3l.maptask.
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load("forms", "recursion")
local seq, farm, fddc = p3l.seq, p3l.farm, p3l.fddc
local failure, tabulate = support.failure, support.tabulate

local function same(x) return x end

local function sum(list)
    local total = 0
    for i = 1, #list do
        total = total + list[i]
    end
    return total
end

local function fibonacci(n) return n < 2 and n or sum(p3l.maptask(fibonacci, { n - 1, n - 2 })) end

local function descend(n) return n == 0 and 0 or p3l.maptask(descend, { n - 1 })[1] + 1 end

-- An fddc that counts the leaves under n, with some of its arguments replaced.
local function counting(changes)
    local arguments = {
        atomic = function(n) return n < 2 end,
        solve = same,
        split = function(n) return { math.floor(n / 2), math.ceil(n / 2) } end,
        join = sum,
    }
    for name, value in pairs(changes) do
        arguments[name] = value
    end
    return fddc(arguments)
end

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        describe("fddc", function()
            it("sorts with C kernels, at any degree and with no cut-off", function()
                local numbers = tabulate(20011, function(i) return i * 7919 % 10007 end)
                local input = p3l.array("i64", numbers)
                table.sort(numbers)
                for _, degree in ipairs { 2, 5, false } do
                    local sort = fddc {
                        atomic = "t_short",
                        solve = "t_same_i64_array",
                        split = "t_cut",
                        join = "t_merge",
                        degree = degree or nil,
                        workers = 3,
                    }
                    assert.same(numbers, support.elements(sort(input, options())))
                end
            end)

            it("joins parts in order, however many there are", function()
                local s = fddc {
                    atomic = function(x) return type(x) == "string" end,
                    solve = string.upper,
                    split = same,
                    join = function(parts) return "(" .. table.concat(parts) .. ")" end,
                }
                local trees = { "a", { "a", { "b", {}, { "c" } }, "d" } }
                assert.same({ "A", "(A(B()(C))D)" }, s:run(trees, options()))
            end)

            it("tells split its degree and params", function()
                local split = seq(
                    function(_, degree, params)
                        return { degree == 3 and params.leaf or 0, 1, 1 }
                    end,
                    { leaf = 1 }
                )
                assert.equal(3, counting { split = split, degree = 3 }(9, options()))
            end)

            it("refuses another number of parts than its degree, or no list", function()
                local e = failure(function() counting { degree = 3 }:run({ 1, 8 }, options()) end)
                support.contains(e.message, "2", "3", "parts")
                assert.equal(2, e.item)
                failure(function() counting { split = same }(8, options()) end, "list")
            end)

            it("nests with other skeletons in both directions", function()
                local inner = counting { solve = farm("t_square", 2) .. seq(same), workers = 2 }
                local outer =
                    counting { atomic = function(n) return n < 9 end, solve = inner, workers = 2 }
                local results =
                    farm(p3l.mapvector(outer, 2), 2):run({ { 100, 1 }, { 37 } }, options())
                assert.same({ { 100, 1 }, { 37 } }, results)
            end)

            it("goes 10,000 deep on one worker or several", function()
                for _, workers in ipairs { 1, 3 } do
                    local s =
                        counting { split = function(n) return { 1, n - 1 } end, workers = workers }
                    assert.equal(10000, s(10000, options()))
                end
            end)
        end)

        describe("maptask", function()
            it("recurses in Lua and in C, with no cut-off", function()
                assert.same({ 0, 1, 2584 }, farm(fibonacci, 2):run({ 0, 1, 18 }, options()))
                assert.same({ 0, 1, 832040 }, farm("t_fibonacci", 2):run({ 0, 1, 30 }, options()))
            end)

            it("goes 10,000 deep in Lua and in C", function()
                assert.equal(10000, seq(descend)(10000, options()))
                assert.equal(10000, seq "t_descend"(10000, options()))
            end)

            it("keeps what C tasks return until their caller has used it", function()
                local text = table.concat(tabulate(30000), ",")
                assert.is_true(text:reverse() == seq "t_reverse"(text, options()))
            end)

            it("takes a closure made in the kernel", function()
                assert.same(
                    { { 11, 12 }, { 21, 22 } },
                    seq(function(base)
                        return p3l.maptask(function(x) return base + x end, { 1, 2 })
                    end):run({ 10, 20 }, options())
                )
            end)

            it("reports the leftmost failure, for the item that it serves", function()
                local function task(n)
                    return n >= 64 and error("leaf " .. n)
                        or sum(p3l.maptask(task, { 2 * n, 2 * n + 1 }))
                end
                local e = failure(function() seq(task)(1, options()) end, "leaf 64")
                assert.same({ "kernel", 1 }, { e.kind, e.item })
                e = failure(
                    function() seq "t_fibonacci_pair":run({ 3, -1 }, options()) end,
                    "negative index"
                )
                assert.same({ 2, -1 }, { e.item, e.value })
            end)

            it("lets a task catch the failure of its subtasks", function()
                assert.same(
                    { false, 4 },
                    seq(function(x)
                        local ok = pcall(p3l.maptask, function() error "no" end, { 1, 2 })
                        return { ok, p3l.maptask(function(y) return y * y end, { x })[1] }
                    end)(2, options())
                )
            end)
        end)
    end)
end

describe("maptask in the driver", function()
    it("gives the list of results", function()
        assert.same({}, p3l.maptask(fibonacci, {}))
        assert.same({ 55, 1 }, p3l.maptask(fibonacci, { 10, 1 }))
        assert.same({ 55, 1 }, p3l.maptask("t_fibonacci", { 10, 1 }))
        assert.equal(610, fibonacci(15))
    end)
end)

describe("recursion", function()
    local function run(...)
        return support.p3l { "run", "--plugin", support.plugin "recursion", ... }
    end

    it("goes 10,000 deep on one worker", function()
        local code = [[
            local function descend(n)
                return n == 0 and 0 or p3l.maptask(descend, { n - 1 })[1] + 1
            end
            print(p3l.maptask(descend, { 10000 })[1], seq "t_descend"(10000))
        ]]
        assert.equal("10000\t10000\n", support.output(run("--workers", "1", "-e", code)))
    end)

    it("past the stack of a C task gets an error that names --stack", function()
        local program = 'print(seq "t_descend"(10000))'
        local result = run("--workers", "1", "--stack", "1M", "-e", program)
        assert.equal(1, result.status)
        support.contains(result.stderr, "--stack", "t_descend")
        assert.equal(
            "10000\n",
            support.output(run("--workers", "1", "--stack", "64M", "-e", program))
        )
    end)

    it("without end is an error in Lua too", function()
        local code = [[
            local function forever(n) return p3l.maptask(forever, { n })[1] end
            seq(forever)(1)
        ]]
        local result = run("--stack", "8M", "-e", code)
        assert.equal(1, result.status)
        support.contains(result.stderr, "stack")
    end)

    it("spreads two slow leaves of an irregular tree over two workers", function()
        local log = support.scratch() .. "/log"
        local s = counting {
            atomic = function(n) return n <= 0 end,
            split = function(n) return n == 1 and { -1, -1 } or { 0, n - 1, 0 } end,
            solve = function(n)
                if n < 0 then
                    meet.gather(log, 2)
                end
                return 1
            end,
            workers = 2,
        }
        assert.equal(100, s(50))
        assert.equal(2, support.count_distinct(meet.notes(log)))
    end)

    it("spreads slow tasks that a task starts", function()
        local code = [[
            local meet = require "fixtures.meet"
            local function task(n)
                if n < 0 then
                    meet.gather("log", 2)
                    return p3l.pid()
                end
                local pids = p3l.maptask(task, n == 0 and { -1, -1 } or { n - 1 })
                return n > 0 and pids[1] or pids[1] == pids[2] and 1 or 2
            end
            print(p3l.maptask(task, { 20 })[1])
        ]]
        assert.equal("2\n", support.output(run("--workers", "2", "-e", code)))
    end)
end)
