-- Koch's snowflake: each side of a triangle becomes four segments, and so does each of those.
local usage = "usage: p3l run fractal.lua [DEPTH, from 0 to 10 [FILE.svg]]"
local depth = assert(tonumber(arg[1] or 5), usage)
local path = arg[2] or "fractal.svg"
assert(depth >= 0 and depth <= 10, usage)

local height = math.sqrt(3) / 2
local generator = p3l.array("f64", { 1 / 3, 0, 1 / 2, height / 3, 2 / 3, 0 })
local koch = fddc {
    atomic = "fractal_atomic",
    solve = "fractal_solve",
    split = seq("fractal_split", { corners = generator }),
    join = "concatenate",
    degree = 4,
}

local snowflake = mapvector(koch) .. seq("concatenate")
local outline = snowflake {
    { x0 = 0, y0 = 0, x1 = 0.5, y1 = height, depth = depth },
    { x0 = 0.5, y0 = height, x1 = 1, y1 = 0, depth = depth },
    { x0 = 1, y0 = 0, x1 = 0, y1 = 0, depth = depth },
}

pardo(startstop({ outline }, p3l.write(path), seq("draw_svg", { filled = true })))
print(("wrote %s: 3 sides of %d segments"):format(path, #outline / 6))
