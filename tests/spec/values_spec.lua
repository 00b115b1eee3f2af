-- What travels, and how.
local support = require "support"

local p3l = support.load("forms", "faults")
local seq, farm, array = p3l.seq, p3l.farm, p3l.array
local failure, elements, tabulate = support.failure, support.elements, support.tabulate

local TYPES = { u8 = 1, i32 = 4, i64 = 8, f32 = 4, f64 = 8 }
local EVERY_BYTE = table.concat(tabulate(256, function(i) return string.char(i - 1) end))

local function same(x) return x end

local function sum(vector)
    local total = 0
    for i = 1, #vector do
        total = total + vector[i]
    end
    return total
end

describe("a packed array", function()
    for name, size in pairs(TYPES) do
        it("of " .. name .. " is made from a length, a list or bytes", function()
            assert.same({ 0, 0, 0 }, elements(array(name, 3)))
            assert.equal(0, #array(name, {}))
            local a = array(name, { 1, 2, 3, 4 })
            a[4] = 200
            assert.equal(4 * size, #a:bytes())
            assert.same({ 1, 2, 3, 200 }, elements(array(name, a:bytes())))
            assert.same({ 2, 3 }, elements(a:slice(2, 3)))
            assert.equal(0, #a:slice(3, 2))
        end)
    end

    it("refuses what it cannot hold", function()
        failure(function() return array("f16", 1) end, "f16")
        failure(function() return array("u8", { 1, 256 }) end, "256")
        failure(function() return array("i64", { 1.5 }) end, "1.5")
        assert.has_error(function() return array("i32", { 2 ^ 31 }) end)
        assert.has_error(function() return array("f64", { 1, "two" }) end)
        assert.has_error(function() return array("f64", -1) end)
        assert.has_error(function() return array("f64", 2 ^ 61) end)
        assert.has_error(function() return array("i32", "12345") end)
        assert.has_error(function() array("u8", 2)[3] = 1 end)
        assert.has_error(function() array("u8", 2)[0] = 1 end)
    end)

    it("lives as long as a slice of it", function()
        local slice = array("f64", tabulate(100000)):slice(99999, 100000)
        collectgarbage()
        collectgarbage()
        assert.same({ 99999, 100000 }, elements(slice))
    end)
end)

for mode, options in support.modes() do
    describe("in " .. mode .. " mode,", function()
        local relay = p3l.pipe(same, "t_same_value", farm(same, 2))
        local function travel(x) return relay(x, options()) end

        it("plain values arrive unchanged", function()
            local values = {
                true,
                false,
                0,
                -1,
                2 ^ 53,
                0.1,
                5e-324,
                math.huge,
                -math.huge,
                "",
                EVERY_BYTE,
                {},
                { 1, "two", { 3 } },
                { a = { b = { c = false } } },
                { 1, 2, x = 3 },
                { [2] = "gap" },
                { [true] = 1, [1.5] = 2, [-1] = 3, [0] = 4, [EVERY_BYTE] = 5 },
                tabulate(70000),
            }
            assert.same(values, relay:run(values, options()))
        end)

        it("NaN and -0.0 survive, alone and in tables", function()
            local nan, negative_zero = 0 / 0, -1 / math.huge
            for _, x in ipairs { travel(nan), travel { nan }[1] } do
                assert.is_true(x ~= x)
            end
            assert.equal(-math.huge, 1 / travel(negative_zero))
            assert.equal(-math.huge, 1 / travel { negative_zero }[1])
        end)

        if not support.luajit then
            it("integers and floats stay apart", function()
                local numbers = { 1, 1.0, math.maxinteger, math.mininteger, 2.0 ^ 63, 2 }
                for _, copy in ipairs { relay:run(numbers, options()), travel(numbers) } do
                    for i, x in ipairs(numbers) do
                        assert.same({ x, math.type(x) }, { copy[i], math.type(copy[i]) })
                    end
                end
                assert.equal("float", math.type(seq "t_same_f64"(1, options())))
                assert.equal("integer", math.type(seq "t_same_i64"(1.0, options())))
            end)
        end

        it("packed arrays keep their type, alone, sliced and in tables", function()
            for name in pairs(TYPES) do
                local a = array(name, { 1, 2, 3 })
                assert.equal(a:bytes(), travel(a):bytes())
                assert.equal(a:slice(2, 3):bytes(), travel { "x", a:slice(2, 3) }[2]:bytes())
                assert.equal(0, #travel(array(name, 0)))
            end
        end)

        it("large items mix with small ones", function()
            local items = tabulate(12, function(i) return EVERY_BYTE:rep(i % 3 * 9001) .. i end)
            for i, result in ipairs(relay:run(items, options())) do
                assert.is_true(result == items[i])
            end
        end)

        it("a table that appears twice is no cycle", function()
            local part = { 1 }
            assert.same({ { 1 }, { 1 } }, travel { part, part })
        end)

        it("an item is captured when a source hands it over", function()
            local count, item = 0, { packed = array("i64", 1) }
            local results = seq(function(x) return x.plain + x.packed[1] end):run(function()
                count = count + 1
                item.plain, item.packed[1] = count, count
                return count <= 500 and item or nil
            end, options())
            assert.same(tabulate(500, function(i) return 2 * i end), results)
        end)

        it("an item is captured when a kernel returns it", function()
            local buffer = array("i64", 1)
            local s = seq(function(x)
                buffer[1] = x
                return buffer
            end) .. seq(sum)
            assert.same(tabulate(500), s:run(p3l.range(1, 500), options()))
        end)

        it("a packed source is captured when the run starts", function()
            local source = array("i64", tabulate(1000))
            local reader = seq "t_same_i64":stream(source, options { window = 2 })
            source[1000] = -1
            assert.equal(1000, support.drain(reader)[1000])
        end)

        it("a kernel may change its own copy of an item", function()
            local item = array("f64", 100000)
            local result = seq(function(a)
                a[1] = 5
                return a
            end)(item, options())
            assert.same({ 0, 5 }, { item[1], result[1] })
        end)

        it("results outlast later runs", function()
            local kept = seq "t_count_to"(100000, options())
            seq "t_halve":run({ array("f64", 100000), array("f64", 100000) }, options())
            assert.equal(5000050000, sum(kept))
        end)

        describe("what cannot travel is refused with the path to it:", function()
            local function cycle()
                local t = {}
                t.self = t
                return t
            end
            for word, make in pairs {
                file = function() return io.stdout end,
                coroutine = function()
                    return coroutine.create(function() end)
                end,
                ["function"] = function() return same end,
                metatable = function() return setmetatable({}, {}) end,
                cycle = cycle,
            } do
                it("a " .. word, function()
                    local function wrapped() return { rows = { 0, { cell = make() } } } end
                    failure(function() travel(wrapped()) end, "rows[2].cell", word)
                    failure(function() seq(wrapped)(1, options()) end, "rows[2].cell", word)
                    failure(function() seq(same, wrapped()) end, "rows[2].cell", word)
                end)
            end

            it("after the items before it", function()
                local results, e = support.drain(relay:stream({ 1, 2, same, 4 }, options()))
                assert.same({ { 1, 2 }, 3 }, { results, e.item })
            end)
        end)

        describe("a shared array", function()
            local shared = p3l.share(array("f64", tabulate(1000)))

            it("reads like the array it was copied from, and is read-only", function()
                local original = array("i32", { 1, 2, 3 })
                local copy = p3l.share(original)
                original[1] = 9
                assert.same({ 1, 2, 3 }, elements(copy))
                failure(function() copy[1] = 0 end, "read-only")
                failure(function() copy:slice(1, 2)[1] = 0 end, "read-only")
                failure(function()
                    seq(function(a) a[1] = 0 end)(copy, options())
                end, "read-only")
            end)

            it("travels in items, with its slices", function()
                local items = { shared, shared:slice(11, 12), shared:slice(5, 4) }
                assert.same({ 500500, 23, 0 }, farm(sum, 2):run(items, options()))
                assert.same({ 5.5, 6 }, elements(seq "t_halve"(items[2], options())))
                assert.equal(23, sum(travel { part = items[2] }.part))
                assert.equal(7, sum(seq(function(a) return a:slice(3, 4) end)(shared, options())))
            end)

            it("travels in parameters and upvalues", function()
                assert.equal(
                    1000,
                    seq(function(i, p) return p.a[i] end, { a = shared })(1000, options())
                )
                assert.equal(1000, seq(function(i) return shared[i] end)(1000, options()))
                assert.equal(22.5, seq("t_scale", { table = shared:slice(11, 20) })(1, options()))
            end)

            it("is a source and a vector", function()
                assert.same({ 1, 2 }, seq(same):run(shared:slice(1, 2), options()))
                assert.equal(500500, p3l.reducevector "t_add"(shared, options()))
            end)

            it("lives as long as a skeleton that refers to it", function()
                local function build()
                    local captured = p3l.share(array("f64", { 7 }))
                    return seq("t_scale", { table = p3l.share(array("f64", { 4 })) })
                        .. seq(function(x) return x + captured[1] end)
                end
                local s = build()
                collectgarbage()
                collectgarbage()
                assert.equal(15.5, s(1, options()))
            end)
        end)
    end)
end

describe("a shared array", function()
    it("goes by reference: a terabyte of items would not pass as copies", function()
        local shared = p3l.share(array("u8", 2 ^ 25))
        local items = tabulate(2 ^ 15, function(i) return { i = i, a = shared } end)
        local results = farm(function(x) return x.a[x.i] + #x.a end, 2):run(items)
        assert.equal(2 ^ 40, sum(results))
    end)

    it("is safe from a C kernel that writes to it", function()
        local shared = p3l.share(array("f64", 100000))
        assert.equal("crash", failure(function() seq "t_scribble"(shared) end).kind)
        assert.equal(0, sum(shared))
    end)
end)
