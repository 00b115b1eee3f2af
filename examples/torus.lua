-- A matrix product on a torus of processes, by Cannon's method. Each holds one block of the result,
-- while the blocks of one factor move right and those of the other move down.
local eden = require("p3l.eden")

local usage = "usage: p3l run torus.lua [SIDE [BLOCK]]"
local side = assert(tonumber(arg[1] or 3), usage) -- in processes
local block = assert(tonumber(arg[2] or 120), usage)
assert(side >= 1 and block >= 1, usage)

---@param element fun(i: integer, j: integer): number
local function block_of(element, row, column)
    local cells = p3l.array("f64", block * block)
    for i = 1, block do
        for j = 1, block do
            cells[(i - 1) * block + j] = element((row - 1) * block + i, (column - 1) * block + j)
        end
    end
    return cells
end

-- Skewed, so that each process starts with two blocks that belong together.
local grid = {}
for row = 1, side do
    grid[row] = {}
    for column = 1, side do
        local k = (row + column) % side + 1
        grid[row][column] = {
            a = block_of(function(i, j) return i + j end, row, k),
            b = block_of(function(i, j) return i - 2 * j end, k, column),
        }
    end
end

local products = eden.torus(function(held, links)
    local a, b, sum = held.a, held.b, p3l.array("f64", block * block)
    for round = 1, side do
        if round < side then
            links.right:send(a)
            links.down:send(b)
        end
        local product = seq("matrix_block", { a = a, b = b, size = block, block = block })(0)
        for i = 1, #sum do
            sum[i] = sum[i] + product[i]
        end
        if round < side then
            a, b = links.left:recv(), links.up:recv()
        end
    end
    return sum
end, grid)

local c, total = {}, 0
for sum in products do
    c[#c + 1] = sum
    for i = 1, #sum do
        total = total + sum[i]
    end
end
local size, last = side * block, block * block
print(("%d by %d on %d processes; the sum is %.0f, and the corners are"):format(
    size, size, #c, total))
print(("%16.0f %16.0f\n%16.0f %16.0f"):format(
    c[1][1], c[side][block], c[#c - side + 1][last - block + 1], c[#c][last]))
