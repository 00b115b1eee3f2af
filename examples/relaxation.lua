-- The steady temperature of a square plate with one hot edge, by odd-even relaxation with
-- Chebyshev acceleration. Each half sweep is one task a row.
local usage = "usage: p3l run relaxation.lua [SIZE [TOLERANCE]]"
local size = assert(tonumber(arg[1] or 12), usage)
local tolerance = assert(tonumber(arg[2] or 1e-9), usage)
assert(size >= 3 and tolerance >= 1e-12, "the least SIZE is 3, and the least TOLERANCE 1e-12")

local plate = p3l.array("f64", size * size)
for column = 1, size do
    plate[column] = 100
end

local relax = loop(function(state) return state.change > tolerance end, "relax_sweep")

local steady = relax { grid = plate, sweeps = 0, omega = 0, change = 0 }
print(("steady after %d sweeps"):format(steady.sweeps))
local step = math.ceil(size / 12)
for row = 0, size - 1, step do
    for column = 1, size, step do
        io.write(("%7.2f"):format(steady.grid[row * size + column]))
    end
    io.write("\n")
end
