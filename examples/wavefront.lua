-- The lower sweep of NAS LU as a pipeline. Each cell needs the new values before it on all three
-- axes, so a process can start a plane of its rows once its neighbour has sent their edge.
local usage = "usage: p3l run wavefront.lua [SIZE [PROCESSES]]"
local size = assert(tonumber(arg[1] or 128), usage)
local count = math.min(assert(tonumber(arg[2] or p3l.nodes()), usage), size)
assert(size >= 1 and count >= 1, usage)

local function zeros()
    return p3l.array("f64", size)
end

--- Sweeps rows `first` to `last` through every plane, and returns them as they are in the last one.
---@param receive fun(): p3l.Array the row before `first`, in each plane
---@param pass_on fun(row: p3l.Array) gets row `last`
local function sweep(first, last, receive, pass_on)
    local rows = {}
    for k = 1, size do
        local north = receive()
        for j = first, last do
            local row, west = rows[j - first + 1] or zeros(), 0
            for i = 1, size do
                west = (i * j + k) % 7 + 0.3 * (west + north[i] + row[i])
                row[i] = west
            end
            rows[j - first + 1], north = row, row
        end
        pass_on(north)
    end
    return rows
end

local start = p3l.clock()
local serial = sweep(1, size, zeros, function() end)
local serial_time = p3l.clock() - start

start = p3l.clock()
local results, writer = p3l.channel()
local edges
for part = 1, count do
    local first, last = math.floor((part - 1) * size / count) + 1, math.floor(part * size / count)
    edges = p3l.process(function(input, output)
        local rows = sweep(first, last, part == 1 and zeros or input, function(row)
            return part < count and output:send(row)
        end)
        writer:send({ first = first, rows = rows })
        input:recv() -- waits for the neighbour's end, since returning would cancel it
    end)(edges)
end

local total = 0
for _ = 1, count do
    local slab = results:recv()
    for j, row in ipairs(slab.rows) do
        assert(row:bytes() == serial[slab.first + j - 1]:bytes(), "the sweeps differ")
        total = total + 1
    end
end
edges:close()
print(("all %d rows of the last plane equal those of the serial sweep; it ends with %.12g"):format(
    total, serial[size][size]))
print(("serial %.3f s; %d processes %.3f s"):format(serial_time, count, p3l.clock() - start))
