-- One cell, run from Lua: by p3l with kernels in "c" or "lua", or as the "plain" loop.
--
--     cell.lua HOW ITEMS ARGUMENT...     contenders.lua describes the arguments
local p3l = require "p3l"
local items = require "matrix.items"
local programs = require "matrix.programs"

local how, kind, skeleton_name, source_name, sink_name = arg[1], arg[2], arg[3], arg[4], arg[5]
local count, width, runs = tonumber(arg[6]), tonumber(arg[7]), tonumber(arg[8])
local input, output = arg[10], arg[11]

local kernels = programs.kernels(items[kind])
local make, digest = kernels.make, items[kind].digest
local gives_vectors = skeleton_name == "mapvector"

local checksum

local function take(y)
    checksum = (checksum * 31 + digest(y)) % 1000000007
end

local function take_all(results)
    for i = 1, #results do
        take(results[i])
    end
end

local function vector_of(first, length)
    local vector = {}
    for i = 1, length do
        vector[i] = make(first + i - 1)
    end
    return vector
end

local function generator()
    local position = -width
    return function()
        position = position + width
        if position < count then
            return width == 1 and make(position) or vector_of(position, width)
        end
    end
end

local listed = (source_name == "list" or source_name == "array") and vector_of(0, count)
if source_name == "array" then
    listed = p3l.array("i64", listed)
end

local function plain_source()
    if source_name == "lines" then
        return io.lines(input)
    elseif source_name == "blocks" then
        return io.lines(input, items.strings.bytes)
    elseif not listed then
        return generator()
    end
    local position = 0
    return function()
        position = position + 1
        return listed[position]
    end
end

local function run_plainly()
    local function loop(emit) programs.loops[skeleton_name](kernels, plain_source(), emit) end
    if sink_name == "write" then
        local file = assert(io.open(output, "w"))
        loop(function(y) file:write(y, "\n") end)
        assert(file:close())
    elseif sink_name == "list" then
        local results = {}
        loop(function(y) results[#results + 1] = y end)
        take_all(results)
    else
        loop(gives_vectors and take_all or take)
    end
end

local function prepare()
    p3l.configure { workers = 2 }
    if how == "c" or source_name == "kernel" or sink_name == "kernel" then
        p3l.load(os.getenv("P3L_BENCH_PLUGIN"))
    end
    local k = kernels
    if how == "c" then
        k = setmetatable({}, { __index = function(_, name) return name end })
    end
    local skeleton = programs.skeletons[skeleton_name](k)

    local source = ({
        ["function"] = generator,
        list = function() return listed end,
        array = function() return listed end,
        range = function() return p3l.range(0, count - 1) end,
        reader = function() return (p3l.seq(k.make):stream(p3l.range(0, count - 1))) end,
        lines = function() return p3l.lines(input) end,
        blocks = function() return p3l.blocks(input, items.strings.bytes) end,
        kernel = function()
            return p3l.seq(width == 1 and "items" or "vectors", { count = count, width = width })
        end,
    })[source_name]

    local function into(sink) return p3l.pardo(p3l.startstop(source(), sink, skeleton)) end
    return ({
        ["function"] = function() into(gives_vectors and take_all or take) end,
        kernel = function() checksum = into(gives_vectors and "check_vector" or "check_item") end,
        write = function() into(p3l.write(output, { lines = true })) end,
        list = function() take_all(skeleton:run(source())) end,
        reader = function()
            for y in skeleton:stream(source()) do
                take(y)
            end
        end,
    })[sink_name]
end

local run, start = how == "plain" and run_plainly or prepare(), nil
for i = 1, runs do
    if i <= 2 then
        collectgarbage()
        start = p3l.clock()
    end
    checksum = 0
    run()
end
local seconds = (p3l.clock() - start) / math.max(1, runs - 1)
if sink_name == "write" then
    for line in io.lines(output) do
        take(line)
    end
end
print(("%.12f %d"):format(seconds, checksum))
