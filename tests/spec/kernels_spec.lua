-- Each form and type of kernel.h, from fixtures/forms.c.
local support = require "support"
local meet = require "fixtures.meet"

local p3l = support.load "forms"
local seq, farm, array, range = p3l.seq, p3l.farm, p3l.array, p3l.range
local failure, elements, tabulate = support.failure, support.elements, support.tabulate

for mode, options in support.modes() do
    describe("in " .. mode .. " mode, a C kernel", function()
        local function call(name, x, params) return seq(name, params)(x, options()) end

        it("takes and returns each scalar type", function()
            for name, values in pairs {
                boolean = { true, false },
                u8 = { 0, 255 },
                i32 = { -2 ^ 31, 2 ^ 31 - 1 },
                i64 = { -2 ^ 53, 7 },
                f32 = { 0.5, -3 },
                f64 = { 0.1, 3 },
                bytes = { "", "a\0b" },
                value = { 1, "a", { b = {} } },
            } do
                assert.same(values, farm("t_same_" .. name, 2):run(values, options()))
            end
        end)

        it("takes a packed array or a list as an array", function()
            for _, name in ipairs { "u8", "i32", "i64", "f32", "f64" } do
                local kernel, a = "t_same_" .. name .. "_array", array(name, { 1, 2, 3 })
                assert.equal(a:bytes(), call(kernel, a):bytes())
                assert.equal(a:bytes(), call(kernel, { 1, 2, 3 }):bytes())
                assert.equal(0, #call(kernel, {}))
            end
        end)

        it("sees records as tables", function()
            assert.same({ id = 3, weight = 0.5 }, call("t_same_sample", { id = 3, weight = 0.5 }))
            assert.equal(1.5, call("t_weigh", { id = 3, weight = 0.5 }))
            local record = { flag = true, small = 9, name = "n\0", medium = -4, single = 0.25 }
            record.series = array("f64", { 1.5, 2.5 })
            local copy = p3l.pipe("t_same_mixture", "t_same_mixture")(record, options())
            assert.same({ 1.5, 2.5 }, elements(copy.series))
            copy.series, record.series = nil, nil
            assert.same(record, copy)
        end)

        it("takes and returns lists", function()
            local samples = { { id = 1, weight = 2 }, { id = 3, weight = 4 } }
            assert.same(samples, call("t_same_sample_list", samples))
            assert.same({ "a", "" }, call("t_same_bytes_list", { "a", "" }))
            assert.same({ 1, { "b" } }, call("t_same_value_list", { 1, { "b" } }))
            assert.same({ 3 }, elements(call("t_same_f64_array_list", { { 1, 2 }, { 3 } })[2]))
            assert.same({}, call("t_same_bytes_list", {}))
        end)

        it("refuses a value that would lose something", function()
            for _, case in ipairs {
                { "i64", 1.5 },
                { "i64", "1" },
                { "i64", 2 ^ 63 },
                { "u8", 256 },
                { "u8", -1 },
                { "i32", 2 ^ 31 },
                { "f64", true },
                { "bytes", 1 },
                { "boolean", 0 },
                { "i64_array", { 1, 2.5 } },
                { "sample", 1 },
            } do
                local kernel = "t_same_" .. case[1]
                local e = failure(function() call(kernel, case[2]) end, kernel)
                assert.same({ "type", 1, case[2] }, { e.kind, e.item, e.value })
            end
            failure(function() call("t_weigh", { id = 1 }) end, "weight")
            failure(function() call("t_weigh", { id = "one", weight = 1 }) end, "id")
        end)

        it("blames the one ill-typed item that a Lua stage made", function()
            local s =
                farm(seq(function(x) return x == 700 and "seven" or x end) .. seq "t_square", 2)
            local results, e = support.drain(s:stream(range(1, 1000), options()))
            assert.same({ 699, "type", 700 }, { #results, e.kind, e.item })
        end)

        it("returns allocated memory, constants and parts of its input", function()
            assert.same({ 0.5, 1 }, elements(call("t_halve", array("f64", { 1, 2 }))))
            assert.equal(3000000, call("t_count_to", 3000000)[3000000])
            assert.same({ "odd", "even" }, seq "t_parity":run({ 1, 2 }, options()))
            assert.same({ "ab", "c" }, call("t_words", "ab c"))
        end)

        it("fails with a formatted message", function()
            local e = failure(function() seq "t_inverse":run({ 2, 1, 0 }, options()) end)
            assert.same(
                { "kernel", "cannot invert 0", "t_inverse", 3, 0 },
                { e.kind, e.message, e.stage, e.item, e.value }
            )
        end)

        it("has typed parameters with defaults", function()
            assert.equal(6.5, call("t_scale", 3))
            assert.equal(30.5, call("t_scale", 3, { factor = 10 }))
            assert.equal(15, call("t_scale", 2, { offset = 1, table = { 5, 7 } }))
            failure(function() call("t_scale", 1, { factr = 1 }) end, "factr", "factor")
            failure(function() call("t_scale", 1, { factor = 1.5 }) end, "factor")
            failure(function() call("t_square", 1, { factor = 1 }) end, "t_square")
        end)

        it("is set up once a run on each worker, and torn down before the run returns", function()
            for _ = 1, 2 do
                local log = support.scratch() .. "/log"
                local counts = farm(seq("t_calls", { log = log }), 3):run(range(1, 5000), options())
                local up, down = meet.notes(log .. ".up"), meet.notes(log .. ".down")
                table.sort(up)
                table.sort(down)
                table.sort(counts)
                assert.same(up, down)
                assert.equal(#up, support.count_distinct(up))
                assert.same({ 1, true }, { counts[#up], counts[#up + 1] > 1 })
            end
        end)

        it("fails the run if its set-up fails", function()
            failure(function() call("t_calls", 1, { refuse = true }) end, "no licence", "t_calls")
        end)

        it("may work a slice at a time, and still blames one item", function()
            local s = farm("t_negate_all", 2)
            local results, e = support.drain(s:stream(range(-5000, 5000), options()))
            assert.same(tabulate(5000, function(i) return 5001 - i end), results)
            assert.same({ "zero has no sign", 5001 }, { e.message, e.item })
        end)

        it("may be a source", function()
            assert.same(tabulate(10), seq "t_same_i64":run(seq "t_numbers", options()))
            assert.same({}, seq "t_square":run(seq("t_numbers", { count = 0 }), options()))
            local broken = seq("t_numbers", { fail_at = 4 })
            local results, e = support.drain(seq "t_square":stream(broken, options()))
            assert.same({ 1, 4, 9 }, results)
            support.contains(e, "sensor unplugged", "t_numbers")
        end)

        it("may be a sink, whose finish gives the result of pardo", function()
            local log, expected = support.scratch() .. "/log", 0
            for i = 1, 20011 do
                expected = (expected * 31 + i * i) % 1000003
            end
            local source = seq("t_numbers", { count = 20011, log = log })
            local program =
                p3l.startstop(source, seq("t_checksum", { log = log }), farm("t_square", 3))
            assert.equal(expected, p3l.pardo(program, options()))
            assert.same({ 2, 2 }, { #meet.notes(log .. ".up"), #meet.notes(log .. ".down") })
            assert.equal(
                0,
                p3l.pardo(p3l.startstop({}, seq "t_checksum", seq "t_square"), options())
            )
        end)

        it("fails the run as a sink or an operator, even with on_error", function()
            local lenient = options { on_error = function() return 0 end }
            local program = p3l.startstop(
                range(1, math.huge),
                seq("t_checksum", { fail_at = 9 }),
                seq "t_square"
            )
            failure(function() p3l.pardo(program, lenient) end, "printer on fire")
            failure(function() p3l.reduce "t_add":run({ 1, -1, 1 }, lenient) end, "negative term")
        end)
    end)
end
