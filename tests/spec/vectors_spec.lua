-- mapvector, reducevector, loop and stencil.
local support = require "support"
local model = require "fixtures.model"
local twins = require "fixtures.twins"

local p3l = support.load("forms", "twins")
local seq, farm, array, range = p3l.seq, p3l.farm, p3l.array, p3l.range
local mapvector, reducevector, loop, stencil =
    p3l.mapvector, p3l.reducevector, p3l.loop, p3l.stencil
local failure, elements, tabulate = support.failure, support.elements, support.tabulate

local function square(x) return x * x end
local function add(a, b) return a + b end

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        describe("mapvector", function()
            local function map(kernel, vector) return mapvector(kernel, 3)(vector, options()) end

            it("maps a list to a list", function()
                for _, count in ipairs { 0, 1, 1009 } do
                    assert.same(tabulate(count, square), map("t_square", tabulate(count)))
                    assert.same(tabulate(count, square), map(square, tabulate(count)))
                end
                assert.same({ true, false }, map("t_odd", { 1, 2 }))
            end)

            it("keeps an array packed if the results are numbers of one kind", function()
                local numbers = array("i64", tabulate(100003))
                local squares = array("i64", tabulate(100003, square)):bytes()
                assert.is_true(squares == map("t_square", numbers):bytes())
                assert.is_true(squares == map(square, numbers):bytes())
                assert.equal(
                    array("f64", { 1, 0.5 }):bytes(),
                    map("t_inverse", numbers:slice(1, 2)):bytes()
                )
                assert.same({ "odd", "even" }, map("t_parity", numbers:slice(1, 2)))
                assert.equal(
                    "last",
                    map(function(x) return x == 100003 and "last" or x end, numbers)[100003]
                )
                assert.equal(0, #map("t_square", array("i64", 0)))
            end)

            it("maps a range to a packed array for a numeric C kernel, else to a list", function()
                assert.equal(
                    array("i64", { 25, 9 }):bytes(),
                    map("t_square", range(5, 3, -2)):bytes()
                )
                assert.same({ 25, 9 }, map(square, range(5, 3, -2)))
            end)

            it("nests in itself, in a farm and around one", function()
                local s = farm(mapvector(mapvector(farm(square, 2) .. seq "t_square", 2), 2), 2)
                local results = s:run({ { { 1, 2 }, {}, { 3 } }, {}, { { 4 } } }, options())
                assert.same({ { { 1, 16 }, {}, { 81 } }, {}, { { 256 } } }, results)
            end)

            it("fails the item with the error of its first bad element", function()
                local s = mapvector(
                    function(x) return x % 400 == 0 and error("bad " .. x) or x end,
                    3
                )
                local e = failure(
                    function() s:run({ { 1 }, tabulate(2000) }, options()) end,
                    "bad 400"
                )
                assert.equal(2, e.item)
                assert.same(tabulate(2000), e.value)
            end)

            it("refuses what is not a vector", function()
                for _, x in ipairs { 5, "text", { key = 1 } } do
                    assert.equal("type", failure(function() map(square, x) end, "mapvector").kind)
                end
                assert.has_error(function() map("t_square", range(1, math.huge)) end)
            end)
        end)

        describe("reducevector", function()
            it("combines a list, a packed array or a range", function()
                for _, op in ipairs { "t_add", add } do
                    local vectors =
                        { tabulate(1009), array("f64", tabulate(1009)), range(1, 1009), { 7 } }
                    assert.same(
                        { 509545, 509545, 509545, 7 },
                        reducevector(op, 3):run(vectors, options())
                    )
                end
            end)

            it("keeps the order of operands, and uses init once, leftmost", function()
                local words = tabulate(1009, tostring)
                assert.equal(
                    ">" .. table.concat(words),
                    reducevector("t_concat", 3, ">")(words, options())
                )
            end)

            it("sums floats to the same bits at any degree", function()
                local terms = tabulate(100003, function(i) return 1 / i end)
                for degree = 1, 3 do
                    local s = mapvector("t_inverse", degree) .. reducevector("t_add", degree)
                    assert.equal(model.reduce(add, terms), s(range(1, #terms), options()))
                end
            end)

            it("gives init for an empty vector, or an error without one", function()
                assert.equal(5, reducevector("t_add", nil, 5)({}, options()))
                local e = failure(
                    function() reducevector(add):run({ { 1 }, {} }, options()) end,
                    "empty"
                )
                assert.equal(2, e.item)
            end)

            it("gives each item its own copy of init", function()
                local s = reducevector(function(a, b)
                    a.n = a.n + b.n
                    return a
                end, 2, { n = 100 })
                local results = s:run(tabulate(50, function() return { { n = 1 } } end), options())
                assert.same(tabulate(50, function() return { n = 101 } end), results)
            end)
        end)

        describe("loop", function()
            it("runs its body first", function()
                assert.equal(9, loop(function() return false end, "t_square")(3, options()))
            end)

            it("keeps the order of items that take different numbers of turns", function()
                local function collatz(s)
                    return { n = s.n % 2 == 0 and s.n / 2 or 3 * s.n + 1, turns = s.turns + 1 }
                end
                local s = seq(function(n) return { n = n, turns = 0 } end)
                    .. loop(function(state) return state.n ~= 1 end, farm(collatz, 2))
                    .. seq(function(state) return state.turns end)
                assert.same({ 111, 1, 7, 118, 2 }, s:run({ 27, 2, 3, 97, 4 }, options()))
            end)

            it("turns a hundred thousand times", function()
                local s = loop(seq("twin_small", { a = 100000 }), seq("twin_affine", { b = 1 }))
                assert.equal(100000, s(0, options()))
            end)

            it("iterates a stencil until a reduction says stop", function()
                local spread = stencil(
                    function(near) return math.max(near(-1), near(0), near(1)) end,
                    { shape = { 30 }, border = "clamp" }
                )
                local unfinished = reducevector(math.min)
                    .. seq(function(least) return least < 7 end)
                local grid = array("i32", 30)
                grid[4] = 7
                local result = loop(unfinished, spread)(grid, options())
                assert.same(tabulate(30, function() return 7 end), elements(result))
            end)
        end)

        describe("stencil", function()
            for _, border in ipairs { "keep", "clamp", "wrap", "zero" } do
                it("agrees with a plain loop on 1 to 3 axes with border " .. border, function()
                    for _, case in ipairs {
                        { { 1009 }, 2 },
                        { { 31, 17 }, 1 },
                        { { 7, 5, 6 }, 1 },
                        { { 5, 6, 7 }, 2 },
                        { { 4, 3 }, 0 },
                        { { 2, 9 }, 3 },
                        { { 1 }, 1 },
                    } do
                        local settings =
                            { shape = case[1], radius = case[2], border = border, workers = 3 }
                        local knobs = { a = #settings.shape, b = settings.radius }
                        local cells = model.reduce(
                            function(a, b) return a * b end,
                            settings.shape
                        )
                        local grid = tabulate(cells, square)
                        local expected = model.stencil(
                            function(near) return twins.neighbours(near, knobs) end,
                            grid,
                            settings
                        )
                        for _, kernel in ipairs { "twin_neighbours", twins.neighbours } do
                            local s = stencil(seq(kernel, knobs), settings)
                            assert.same(expected, elements(s(array("i64", grid), options())))
                        end
                    end
                end)
            end

            it("has radius 1 and keeps the border by default", function()
                local grid = array("f64", { 1, 2, 3, 4, 99, 6, 7, 8, 9 })
                assert.same(
                    tabulate(9),
                    elements(stencil("t_blur", { shape = { 3, 3 } })(grid, options()))
                )
            end)

            it("gives the same bits as sequential mode on a grid that is split", function()
                local grid = array("f64", tabulate(701 * 503, math.sin))
                local s = stencil("t_blur", { shape = { 701, 503 }, border = "wrap", workers = 3 })
                local twice = s .. s
                assert.is_true(
                    s(s(grid, { sequential = true }), { sequential = true }):bytes()
                        == twice(grid, options()):bytes()
                )
            end)

            it("tells a C kernel where its cell is", function()
                local s = stencil("t_position", { shape = { 2, 2, 3 }, radius = 0, workers = 2 })
                assert.same(
                    { 0, 1, 2, 10, 11, 12, 100, 101, 102, 110, 111, 112 },
                    elements(s(array("i32", 12), options()))
                )
            end)

            it("refuses a grid that does not match its shape", function()
                local s = stencil("t_blur", { shape = { 3, 4 } })
                failure(function() s(array("f64", 13), options()) end, "12", "13")
                assert.has_error(function() s("text", options()) end)
            end)

            it("refuses a look past the radius", function()
                local s = stencil(function(near) return near(2) end, { shape = { 9 } })
                failure(function() s(array("f64", 9), options()) end, "radius")
            end)
        end)
    end)
end

describe("stencil refuses", function()
    for name, case in pairs {
        ["no shape"] = { {}, "shape" },
        ["an empty shape"] = { { shape = {} }, "shape" },
        ["four dimensions"] = { { shape = { 2, 2, 2, 2 } }, "shape" },
        ["an axis of length 0"] = { { shape = { 3, 0 } }, "shape" },
        ["a negative radius"] = { { shape = { 3 }, radius = -1 }, "radius" },
        ["an unknown border"] = { { shape = { 3 }, border = "mirror" }, "mirror" },
    } do
        it(name, function()
            failure(function() stencil(square, case[1]) end, case[2])
        end)
    end
end)
