local support = require "support"
local p3l = require "p3l"

-- Returns what the example printed, and the folder that it ran in.
local function example(name, ...)
    local result = support.p3l { "run", ("%s/examples/%s.lua"):format(support.root, name), ... }
    return support.output(result), result.cwd
end

local function numbers_in(text)
    local numbers = {}
    for number in text:gmatch "%-?%d[%d.e+-]*" do
        numbers[#numbers + 1] = tonumber(number)
    end
    return numbers
end

local function assert_close(expected, actual, tolerance)
    assert.equal(#expected, #actual)
    for i = 1, #expected do
        assert.near(expected[i], actual[i], tolerance)
    end
end

local function random_integers(count)
    local numbers, x = {}, 1
    for i = 1, count do
        x = x * 48271 % 2147483647
        numbers[i] = x
    end
    return numbers
end

local function random_digits(count)
    local numbers = random_integers(count)
    for i = 1, count do
        numbers[i] = numbers[i] % 19 - 9
    end
    return numbers
end

local function binary_fddc(name)
    return p3l.fddc {
        atomic = name .. "_atomic", solve = name .. "_solve",
        split = name .. "_split", join = name .. "_join", degree = 2,
    }
end

describe("the mergesort example", function()
    it("sorts as table.sort does", function()
        for _, count in ipairs { 0, 1, 2, 3, 128, 4099 } do
            local numbers = random_digits(count)
            local sorted = binary_fddc("mergesort")(p3l.array("i64", numbers))
            table.sort(numbers)
            assert_close(numbers, sorted, 0)
        end
    end)

    it("prints the least, the median and the greatest", function()
        local numbers = random_integers(50001)
        table.sort(numbers)
        assert.same({ 50001, numbers[1], numbers[25001], numbers[50001] },
                    numbers_in(example("mergesort", 50001)))
    end)
end)

describe("the FFT example", function()
    local function fourier_sum(signal)
        local points, spectrum = #signal / 2, {}
        for k = 0, points - 1 do
            local real, imaginary = 0, 0
            for j = 0, points - 1 do
                local angle = -2 * math.pi * j * k / points
                local a, b = signal[2 * j + 1], signal[2 * j + 2]
                real = real + a * math.cos(angle) - b * math.sin(angle)
                imaginary = imaginary + a * math.sin(angle) + b * math.cos(angle)
            end
            spectrum[2 * k + 1], spectrum[2 * k + 2] = real, imaginary
        end
        return spectrum
    end

    it("agrees with the definition of the transform", function()
        for _, points in ipairs { 1, 2, 32, 256 } do
            local signal = random_digits(2 * points)
            local spectrum = binary_fddc("fft")(p3l.array("f64", signal))
            assert_close(fourier_sum(signal), spectrum.values, 1e-9)
        end
    end)

    it("finds its two tones in 32 points with 63 tasks", function()
        assert.same({ 32, 63, 3, 1, 7, 0.5 }, numbers_in(example "fft"))
    end)

    it("refuses a length that is not a power of two", function()
        support.failure(function() binary_fddc("fft")(p3l.array("f64", 24)) end,
                        "power of two, not 12")
    end)
end)

describe("the spline example", function()
    -- Value, slope and second derivative at the first of four equally spaced points of a cubic.
    local function derivatives(a, b, c, d, step)
        local slope = (-11 * a + 18 * b - 9 * c + 2 * d) / (6 * step)
        return { a, slope, (2 * a - 5 * b + 4 * c - d) / step ^ 2 }
    end

    -- These conditions have one solution.
    it("meets every point, is twice differentiable, and is straight at both ends", function()
        local points = { 0, 1, 0.5, -2, 2, 4, 2.75, 4, 5, -1, 6, 0.5, 9, 3 }
        local sample = p3l.seq("spline_sample", { steps = 3 })
        local pieces = (p3l.seq("spline_fit") .. p3l.mapvector(sample))(p3l.array("f64", points))
        assert.equal(6, #pieces)
        local before
        for i, p in ipairs(pieces) do
            assert_close({ points[2 * i - 1], points[2 * i], points[2 * i + 1], points[2 * i + 2] },
                         { p[1], p[2], p[7], p[8] }, 1e-12)
            local start = derivatives(p[2], p[4], p[6], p[8], p[3] - p[1])
            assert_close(before or { start[1], start[2], 0 }, start, 1e-9)
            before = derivatives(p[8], p[6], p[4], p[2], p[1] - p[3])
        end
        assert.near(0, before[3], 1e-9)
    end)

    it("draws a line through its 16 dots", function()
        local _, folder = example "spline"
        local svg, dots = support.read(folder .. "/spline.svg"), 0
        for x, y in svg:gmatch "<circle cx='(.-)' cy='(.-)'" do
            support.contains(svg, ("\n%s,%s\n"):format(x, y))
            dots = dots + 1
        end
        assert.equal(16, dots)
    end)

    it("refuses points that are out of order", function()
        local points = p3l.array("f64", { 0, 0, 2, 1, 1, 1 })
        support.failure(function() p3l.seq("spline_fit")(points) end, "x must increase", "point 3")
    end)
end)

describe("the fractal example", function()
    it("draws 1,024 equal segments a side, around the area that the series gives", function()
        local report, folder = example "fractal"
        support.contains(report, "3 sides of 1024 segments")
        local p = numbers_in(support.read(folder .. "/fractal.svg"):match "points='(.-)'")
        assert.equal(2 * 3 * 1024, #p)

        local side, area = 800 * math.sqrt(3) / 2, 0 -- the flake is 800 high
        for i = 1, #p, 2 do
            local j = (i + 1) % #p + 1
            local length = math.sqrt((p[j] - p[i]) ^ 2 + (p[j + 1] - p[i + 1]) ^ 2)
            assert.near(side / 3 ^ 5, length, 0.02)
            area = area + (p[i] * p[j + 1] - p[j] * p[i + 1]) / 2
        end
        local triangle = math.sqrt(3) / 4 * side ^ 2
        assert.near((8 - 3 * (4 / 9) ^ 5) / 5, math.abs(area) / triangle, 1e-4)
    end)
end)

describe("the matrix example", function()
    it("agrees with the triple loop when blocks do not divide the size", function()
        local size, a, b, expected = 13, random_digits(169), random_integers(169), {}
        for i = 0, size - 1 do
            for j = 1, size do
                local sum = 0
                for k = 0, size - 1 do
                    sum = sum + a[i * size + k + 1] * b[k * size + j]
                end
                expected[i * size + j] = sum
            end
        end
        local factors = { a = p3l.array("f64", a), b = p3l.array("f64", b), size = size, block = 5 }
        local multiply = p3l.mapvector(p3l.seq("matrix_block", factors))
            .. p3l.seq("matrix_assemble", factors)
        assert_close(expected, multiply(p3l.range(0, 8)), 0)
    end)

    it("multiplies 36 by 36 in 36 blocks, as the closed form has it", function()
        local n = 36
        local function c(i, j) -- the sum over k of (i + k) (k - 2 j)
            return n * (n + 1) * (2 * n + 1) / 6 + (i - 2 * j) * n * (n + 1) / 2 - 2 * i * j * n
        end
        assert.same({ n, n, 36, c(1, 1), c(1, n), c(n, 1), c(n, n) },
                    numbers_in(example("matrix", n)))
    end)
end)

describe("the relaxation example", function()
    -- The grid's own Fourier series. Rows and columns count from 0 to `last`; row 0 is at 100.
    local function exact(row, column, last)
        local sum = 0
        for mode = 1, last - 1, 2 do
            local angle = mode * math.pi / last
            local cosh = 2 - math.cos(angle)
            local growth = cosh + math.sqrt(cosh ^ 2 - 1)
            sum = sum + 200 / last / math.tan(angle / 2) * math.sin(angle * column)
                * (growth ^ (last - row) - growth ^ (row - last)) / (growth ^ last - growth ^ -last)
        end
        return sum
    end

    it("reaches the exact solution, in as few sweeps as acceleration promises", function()
        local printed = numbers_in(example "relaxation")
        assert.equal(1 + 12 * 12, #printed)
        assert.is_true(printed[1] < 55)
        for row = 1, 11 do
            for column = 0, 11 do
                assert.near(exact(row, column, 11), printed[2 + row * 12 + column], 0.0051)
            end
        end
    end)

    it("refuses a grid that is not square", function()
        local state = { grid = p3l.array("f64", 10), sweeps = 0, omega = 0, change = 0 }
        support.failure(function() p3l.seq("relax_sweep")(state) end, "10 cells")
    end)
end)

describe("the heat example", function()
    it("stops at the same temperature as a loop in Lua", function()
        local size, centre, grid = 15, 113, {}
        for i = 1, size * size do
            grid[i] = i <= size and 100 or 0
        end
        while grid[centre] < 20 do
            local old = grid
            grid = {}
            for i, value in ipairs(old) do
                local inner = i > size and i <= #old - size and i % size > 1
                grid[i] = inner and (old[i - size] + old[i + size] + old[i - 1] + old[i + 1]) / 4
                    or value
            end
        end
        assert.near(grid[centre], numbers_in(example("heat", size))[1], 1e-6)
    end)
end)

describe("the NAS examples", function()
    it("EP gives the benchmark's sums and counts for class S", function()
        local printed = numbers_in(example("nas_ep", "S"))
        assert.equal(13176389, printed[1])
        assert.near(1, printed[2] / -3.247834652034740e3, 1e-8)
        assert.near(1, printed[3] / -6.958407078382297e3, 1e-8)
        for annulus, count in ipairs { 6140517, 5865300, 1100361, 68546, 1648, 17, 0 } do
            assert.equal(count, printed[3 + 2 * annulus])
        end
    end)

    it("CG gives the benchmark's zeta for class S", function()
        local printed = numbers_in(example("nas_cg", "S"))
        assert.near(8.5971775078648, printed[1], 1e-10)
        assert.is_true(printed[2] < 1e-12)
    end)
end)
