-- A natural cubic spline through samples of a damped wave: fitted once, then drawn piece by piece.
local count = assert(tonumber(arg[1] or 16), "usage: p3l run spline.lua [POINTS [FILE.svg]]")
local path = arg[2] or "spline.svg"

local points = p3l.array("f64", 2 * count)
for i = 1, count do
    local x = 15 * (i - 1) / (count - 1)
    points[2 * i - 1], points[2 * i] = x, 4 * math.exp(-x / 7) * math.sin(1.3 * x)
end

local curve = seq("spline_fit") .. mapvector("spline_sample") .. seq("concatenate")

pardo(startstop({ points }, p3l.write(path), curve .. seq("draw_svg", { dots = points })))
print(("wrote %s: %d pieces"):format(path, count - 1))
