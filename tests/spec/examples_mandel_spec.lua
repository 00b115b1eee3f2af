local support = require "support"
local p3l = require "p3l"

local EXAMPLE = support.root .. "/examples/mandel.lua"

local function decode(path)
    return p3l.seq("decode_png")(support.read(path))
end

local function stays_bounded(cx, cy, iterations)
    local x, y = 0, 0
    for _ = 1, iterations do
        x, y = x * x - y * y + cx, 2 * x * y + cy
        if x * x + y * y > 100 then
            return false
        end
    end
    return true
end

local function every_pixel(image)
    return p3l.range(0, image.width * image.height - 1)
end

describe("the Mandelbrot example", function()
    setup(function()
        p3l.load(support.fixtures .. "/decode_png.c", { flags = "-lpng" })
    end)

    it("paints black exactly the points whose orbit stays bounded", function()
        local width, height, iterations = 151, 97, 203
        local result = support.p3l { "run", EXAMPLE, width, height, iterations }
        assert.equal("wrote mandel.png\n", support.output(result))
        assert.equal("", result.stderr)
        assert.same({ "mandel.png" }, support.list(result.cwd))

        local picture = decode(result.cwd .. "/mandel.png")
        assert.same({ width, height }, { picture.width, picture.height })
        local size, colours, different = 2.8 / height, {}, 0
        for row = 0, height - 1 do
            for column = 0, width - 1 do
                local at = 3 * (row * width + column)
                local colour = picture.rgb:sub(at + 1, at + 3)
                local cx, cy = (column - (width - 1) / 2) * size, ((height - 1) / 2 - row) * size
                assert.equal(stays_bounded(cx - 0.72, cy, iterations), colour == "\0\0\0")
                different = different + (colours[colour] and 0 or 1)
                colours[colour] = true
            end
        end
        assert.is_true(different > 100)
    end)

    it("gives the same pixels with vector instructions as without", function()
        for _, image in ipairs {
            { width = 211, height = 101, iterations = 300 },
            { width = 97, height = 89, iterations = 1001, center_x = -0.7436, center_y = 0.1318,
              span = 0.001 },
            { width = 64, height = 5, iterations = 3 },
            { width = 40, height = 40, iterations = 10, span = 1e200 },
        } do
            local scalar = p3l.mapvector(p3l.seq("color_pixel_scalar", image))
            local vector = p3l.mapvector(p3l.seq("color_pixel", image))
            assert.equal(scalar(every_pixel(image)):bytes(), vector(every_pixel(image)):bytes())
        end
    end)

    it("refuses a picture that has no size, and a pixel outside it", function()
        support.failure(function() p3l.seq("color_pixel", { width = 0 })(0) end, "width")
        support.failure(function() p3l.seq("color_pixel", { width = 2, height = 2 })(4) end,
                        "pixel 4")
    end)
end)

describe("write_png", function()
    local function paint(path, pixels, stage)
        local image = { width = 30, height = 20, path = path }
        return p3l.pardo(p3l.startstop(p3l.range(0, pixels - 1), p3l.seq("write_png", image),
                                       stage or p3l.seq("color_pixel_scalar", {})))
    end

    it("returns the path, which may have spaces and accents", function()
        local path = support.scratch() .. "/mon été.png"
        assert.equal(path, paint(path, 600))
        assert.equal("\137PNG", support.read(path):sub(1, 4))
    end)

    it("keeps the old file, and leaves no other, unless the picture is whole", function()
        local folder = support.scratch()
        local path = support.write(folder .. "/old.png", "precious")
        local failing = p3l.seq(function(pixel) return pixel < 500 and 1 or error("no ink") end)
        support.failure(function() paint(path, 599) end, "only 599 pixels")
        support.failure(function() paint(path, 601) end, "more pixels")
        support.failure(function() paint(path, 600, failing) end, "no ink")
        assert.same({ "old.png" }, support.list(folder))
        assert.equal("precious", support.read(path))
    end)

    it("names a path that it cannot write", function()
        local folder = support.scratch()
        support.failure(function() paint(folder .. "/no/a.png", 600) end, "no/a.png", "No such")
        support.failure(function() paint(folder, 600) end, "folder")
    end)
end)
