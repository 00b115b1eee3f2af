local support = require "support"
local p3l = require "p3l"

local function example(flag, name, ...)
    local path = ("%s/examples/%s.lua"):format(support.root, name)
    local result = support.p3l { "run", "--workers=2", flag, path, ... }
    return support.output(result), result.cwd
end

for _, flag in ipairs { "--seed=1", "--sequential" } do
    describe("with " .. flag .. ",", function()
        it("the primes example consumes exactly four", function()
            local text = example(flag, "primes")
            support.contains(text, "331 * 337 * 347 * 349 = 13508676341")
            assert.matches("\n4 primes were consumed, and %d+ more were produced", text)
        end)

        it("linSolv's versions agree, and waste what they should", function()
            local text, used, wasted = example(flag, "linsolv", "20", "5"), {}, {}
            for version, count, waste in text:gmatch "([%l-]+) +[%d.]+ +(%d+) +(%d+)" do
                used[#used + 1], wasted[version] = count, tonumber(waste)
            end
            support.contains(text, "all give one solution")
            assert.same({ 4, 1 }, { #used, support.count_distinct(used) })
            assert.equal(0, wasted.conservative)
            assert.is_true(wasted["semi-speculative"] <= 2 * 2)
        end)

        it("the ray tracer's chunks make the picture that one call does", function()
            p3l.load(support.fixtures .. "/decode_png.c", { flags = "-lpng" })
            local function picture(chunks)
                local _, folder = example(flag, "raytrace", "60", "41", chunks)
                return p3l.seq("decode_png")(support.read(folder .. "/raytrace.png"))
            end
            local whole = picture "1"
            assert.same({ 60, 41 }, { whole.width, whole.height })
            assert.same(whole, picture "6")
        end)

        it("the torus multiplies as the triple loop does", function()
            local size, total, c = 12, 0, {}
            for i = 1, size do
                for j = 1, size do
                    local sum = 0
                    for k = 1, size do
                        sum = sum + (i + k) * (k - 2 * j)
                    end
                    c[#c + 1], total = sum, total + sum
                end
            end
            local expected = ("the sum is %d, and the corners are %d %d %d %d "):format(
                total,
                c[1],
                c[size],
                c[#c - size + 1],
                c[#c]
            )
            for _, shape in ipairs { { "3", "4" }, { "1", "12" } } do
                support.contains(
                    example(flag, "torus", shape[1], shape[2]):gsub("%s+", " "),
                    expected
                )
            end
        end)

        it("the wavefront equals the recurrence", function()
            local size, known = 7, {}
            local function u(i, j, k)
                local key = i .. "," .. j .. "," .. k
                if i > 0 and j > 0 and k > 0 and not known[key] then
                    local before = u(i - 1, j, k) + u(i, j - 1, k) + u(i, j, k - 1)
                    known[key] = (i * j + k) % 7 + 0.3 * before
                end
                return known[key] or 0
            end
            local last = ("ends with %.12g\n"):format(u(size, size, size))
            support.contains(example(flag, "wavefront", "7", "3"), "all 7 rows", last)
        end)
    end)
end

describe("linSolv's kernels", function()
    local function system_of(a, b) return { a = p3l.array("i64", a), b = p3l.array("i64", b) } end

    it("give Cramer's solution, with a pivot to find", function()
        local system = system_of({ 0, 2, 3, 5 }, { 4000000000000, -7 })
        local images = p3l.seq("linsolv_image", system):run { 1, 2, 3 }
        local solution = p3l.seq "linsolv_combine"(images)
        assert.same(
            { determinant = "-6", numerators = "20000000000014 -12000000000000 " },
            solution
        )
        local verify = p3l.seq("linsolv_verify", system)
        assert.is_true(verify(solution))
        assert.is_false(verify(p3l.seq "linsolv_combine" { images[1] }))
        assert.is_false(verify { determinant = "0", numerators = "0 0" })
    end)

    it("know an unlucky prime, and will not combine it", function()
        local prime = p3l.seq "linsolv_prime"(2)
        local images = p3l.seq("linsolv_image", system_of({ prime }, { 1 })):run { 1, 2 }
        assert.is_true(images[1].determinant ~= 0 and images[2].determinant == 0)
        support.failure(function() p3l.seq "linsolv_combine"(images) end, "image 2 is unlucky")
    end)
end)

describe("the ray tracer's kernel", function()
    it("shows a sphere in its own colour before the sky", function()
        local ball = p3l.array("f64", { 0, 0, 10, 2, 1, 0, 0, 0 })
        local trace = p3l.seq("trace_lines", { width = 11, height = 11, spheres = ball })
        local line = trace { first = 5, count = 1 }
        local red, green, blue = line:byte(16, 18)
        assert.is_true(red > 128 and green < 32 and blue == green)
        assert.equal(255, line:byte(3))
        support.failure(function() trace { first = 10, count = 2 } end, "not all in a picture")
    end)
end)
