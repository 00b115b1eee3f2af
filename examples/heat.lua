-- Heat spreads from one edge of a square plate, a stencil a time step, until the centre is warm.
local usage = "usage: p3l run heat.lua [SIZE, at least 5]"
local size = assert(tonumber(arg[1] or 41), usage)
assert(size >= 5, usage)

local plate = p3l.array("f64", size * size)
for column = 1, size do
    plate[column] = 100
end
local middle = math.ceil(size / 2)
local centre = (middle - 1) * size + middle

local step = stencil("heat_cell", { shape = { size, size }, radius = 1, border = "keep" })
local warm = loop(function(grid) return grid[centre] < 20 end, step)

local grid = warm(plate)
print(("the centre is at %.6f degrees"):format(grid[centre]))
local shades, every = " .:-=+*#%@@", math.ceil(size / 80)
for row = 0, size - 1, 2 * every do
    for column = 1, size, every do
        local shade = math.floor(grid[row * size + column] / 10) + 1
        io.write(shades:sub(shade, shade))
    end
    io.write("\n")
end
