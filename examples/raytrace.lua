-- A ray tracer with a process for each chunk of lines.
local eden = require("p3l.eden")

local usage = "usage: p3l run raytrace.lua [WIDTH [HEIGHT [CHUNKS [FILE.png]]]]"
local width = assert(tonumber(arg[1] or 1200), usage)
local height = assert(tonumber(arg[2] or math.ceil(width * 2 / 3)), usage)
local chunk_count = assert(tonumber(arg[3] or 4 * p3l.nodes()), usage)
assert(width >= 1 and height >= 1 and chunk_count >= 1, usage)

-- Each is x, y, z, radius, red, green, blue and how much it mirrors.
local spheres = {
    0, -10002, 12, 10000, 0.6, 0.55, 0.5, 0.15, -- the ground
    0, 0, 14, 2, 0.9, 0.9, 0.9, 0.8,
}
for i = 0, 11 do
    local angle = 2 * math.pi * (i + 0.5) / 12
    local function tint(phase) return (0.5 + 0.5 * math.cos(angle - phase)) ^ 2 end
    local x, z = 4.2 * math.sin(angle), 14 - 4.2 * math.cos(angle)
    for _, number in ipairs { x, -1.3, z, 0.7, tint(0), tint(2), tint(4), 0.2 } do
        spheres[#spheres + 1] = number
    end
end
local scene = {
    width = width,
    height = height,
    spheres = p3l.array("f64", spheres),
    path = arg[4] or "raytrace.png",
}

local chunks, lines = {}, math.ceil(height / chunk_count)
for first = 0, height - 1, lines do
    chunks[#chunks + 1] = { first = first, count = math.min(lines, height - first) }
end

local traced = eden.map_par(seq("trace_lines", scene), chunks)
print("wrote " .. pardo(startstop(traced, seq("write_lines", scene), function(pixels)
    return pixels
end)))
