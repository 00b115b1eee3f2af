local support = require "support"
local contains, output = support.contains, support.output

local function check(code, how) return support.p3l({ "run", "--check", "-e", code }, how) end

local function agrees(code, expected, options)
    local result = check(code, options)
    assert.equal(expected, output(result))
    contains(result.stderr, "agree")
    return result
end

local function differs(code, ...)
    local result = check(code)
    assert.equal(1, result.status)
    contains(result.stderr, "differ", ...)
end

-- `inside()` is true in sequential mode only.
local INSIDE = "local driver = p3l.pid() local function inside() return p3l.pid() == driver end "

describe("--check", function()
    it("passes every way of running a pure program, random draws included", function()
        local result = agrees(
            [[
            local s = farm(function(x)
                return { x, math.random(), 0 / 0, p3l.array("f32", { x }) }
            end, 3)
            print(s(5)[1], #s:run(p3l.range(1, 1000)))
            for y in s:stream { 7 } do print(y[1]) end
            pardo(startstop(p3l.array("i64", { 8 }), function(y) print(y[1]) end, s))
        ]],
            "5\t1000\n7\n8\n"
        )
        contains(result.stderr, "4 runs")
    end)

    it(
        "runs sources, sinks and on_error once",
        function()
            agrees(
                [[
            local drawn, taken, errors, reused = 0, 0, 0, {}
            local function source()
                drawn = drawn + 1
                reused.n = drawn
                return drawn <= 100 and reused or nil
            end
            local sink = { finish = function() return taken end }
            function sink.item(y) taken = taken + y end
            local s = farm(function(x) return x.n % 10 > 0 and x.n or error "round" end, 2)
            print(pardo(startstop(source, sink, s), { on_error = function(err)
                errors = errors + 1
                return err.item <= 50 and 0 or nil
            end }), drawn, errors)
        ]],
                "4500\t101\t10\n"
            )
        end
    )

    it("reads stdin once and writes a file once", function()
        local result = agrees(
            [[
            local sink = p3l.write("out", { lines = true })
            pardo(startstop(p3l.lines "-", sink, farm(string.upper, 2)))
        ]],
            "",
            { stdin = "a\nb\n" }
        )
        assert.equal("A\nB\n", support.read(result.cwd .. "/out"))
    end)

    it("feeds a C sink", function()
        local result = agrees(
            [[
            local image = { width = 16, height = 16, iterations = 20, path = "m.png" }
            local colour = farm(seq("color_pixel", image), 2)
            pardo(startstop(p3l.range(0, 255), seq("write_png", image), colour))
        ]],
            ""
        )
        contains(support.read(result.cwd .. "/m.png"), "PNG", "IEND")
    end)

    it(
        "follows an endless source, and readers that feed each other",
        function()
            agrees(
                [[
            local s = seq(function(x) return x + 1 end)
            for y in s:stream(p3l.range(1, math.huge)) do
                if y == 100 then break end
            end
            local late = seq(function(x) p3l.sleep(0.2) return x end)
            local results = s:stream(late:stream { 4 })
            print(results:recv(0))
            print(results:recv(), results:recv())
        ]],
                "nil\ttimeout\n5\tnil\tclosed\n"
            )
        end
    )

    it("takes unordered results in any order", function()
        agrees(
            [[
            local function nap(x) p3l.sleep(x / 100) return x end
            print(#farm(nap, 3, { ordered = false }):run { 9, 1, 1 })
        ]],
            "3\n"
        )
        differs(INSIDE .. "farm(inside, 2, { ordered = false }):run { 1, 2 }")
    end)

    it("lets an error that both modes have through", function()
        local result =
            check "seq(function(x) return x < 3 and x or error 'three' end):run { 1, 2, 3 }"
        assert.equal(1, result.status)
        contains(result.stderr, "three")
        assert.is_nil(result.stderr:find "differ")
    end)

    it(
        "finds a kernel that keeps state",
        function()
            differs(
                [[
            local calls = 0
            local function count() calls = calls + 1 return calls end
            farm(count, 2, { schedule = "static", batch = 1 }):run { 0, 0, 0 }
        ]],
                "result 2",
                "seed"
            )
        end
    )

    it(
        "finds the first difference, to the bit",
        function()
            differs(INSIDE .. [[
            seq(function(x) return { z = { x >= 7 and inside() and -1 / math.huge or 0.0 } } end)
                :run(p3l.range(1, 20))
        ]], "result 7 at .z[1]", "-0")
        end
    )

    it("finds a missing result and a one-sided error", function()
        differs(
            INSIDE .. "filter(function(x) return x == 1 or inside() end):run { 1, 2 }",
            "result 2"
        )
        differs(INSIDE .. "seq(function(x) return inside() and error 'alone' or x end)(1)", "alone")
    end)

    it(
        "fails even if the program catches the difference",
        function() differs(INSIDE .. "pcall(seq(inside), 1)") end
    )

    it(
        "checks a run that the program left early",
        function()
            differs(INSIDE .. "seq(inside):stream(p3l.range(1, math.huge)):recv()", "result 1")
        end
    )

    it("does not repeat a crash in its own process", function()
        local result = check "print(pcall(seq(function() os.exit(3) end), 1) == false)"
        assert.equal("true\n", output(result))
        contains(result.stderr, "skipped", "a kernel crashed")
    end)
end)
