-- A matrix product, one task for each block of the result. The factors are shared, not sent.
local usage = "usage: p3l run matrix.lua [SIZE [BLOCK]]"
local size = assert(tonumber(arg[1] or 360), usage)
local block = assert(tonumber(arg[2] or math.ceil(size / 6)), usage)
assert(size >= 1 and block >= 1, usage)

---@param element fun(i: integer, j: integer): number
local function shared_matrix(element)
    local cells = p3l.array("f64", size * size)
    for i = 1, size do
        for j = 1, size do
            cells[(i - 1) * size + j] = element(i, j)
        end
    end
    return p3l.share(cells)
end

local factors = {
    a = shared_matrix(function(i, j) return i + j end),
    b = shared_matrix(function(i, j) return i - 2 * j end),
    size = size,
    block = block,
}
local multiply = mapvector(seq("matrix_block", factors)) .. seq("matrix_assemble", factors)

local blocks = math.ceil(size / block) * math.ceil(size / block)
local c = multiply(p3l.range(0, blocks - 1))
print(("%d by %d in %d blocks; the corners are"):format(size, size, blocks))
print(("%16.0f %16.0f\n%16.0f %16.0f"):format(c[1], c[size], c[#c - size + 1], c[#c]))
