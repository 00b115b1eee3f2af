-- The programs that run one cell: p3l, the plain loop and the peer. Each takes the arguments
--
--     SKELETON SOURCE SINK COUNT WIDTH RUNS CHUNK INPUT OUTPUT
--
-- and prints its seconds and its checksum. It runs RUNS times, and the first is not timed if there
-- are more. WIDTH is the length of a vector, or 1. CHUNK is for peers.
local harness = require "harness"
local items = require "matrix.items"

local contenders = {}

local FOLDER = harness.folder .. "/matrix/"
local SCRIPT = "tests/bench/matrix/cell.lua"

-- Of the strings in a file, only the first few thousand differ.
local function input_file(cell, count)
    if cell.source ~= "lines" and cell.source ~= "blocks" then
        return "-"
    end
    local ending = cell.source == "lines" and "\n" or ""
    return harness.scratch_file(cell.source .. count, function(file)
        local strings = {}
        for i = 1, math.min(count, 4096) do
            strings[i] = items.strings.make(i * 4093) .. ending
        end
        local block = table.concat(strings)
        for left = count, 1, -#strings do
            assert(file:write(block:sub(1, left * #strings[1])))
        end
    end)
end

local function width_of(cell, count)
    local on_vectors = cell.skeleton == "mapvector" or cell.skeleton == "reducevector"
    return on_vectors and ((cell.items == "arrays" or count < 1000) and 10 or 1000) or 1
end

-- The nearest count of ten or more that fills its vectors.
function contenders.round(cell, count)
    local width = width_of(cell, count)
    return math.max(10, math.floor(count / width) * width)
end

local function complete(words, cell, count, runs, chunk)
    local plugin = "P3L_BENCH_PLUGIN=" .. FOLDER .. cell.items .. ".so"
    return harness.concat({ "env", plugin }, words, {
        cell.skeleton, cell.source, cell.sink, count, width_of(cell, count), runs, chunk or 0,
        input_file(cell, count), harness.scratch_file("output"),
    })
end

local function vm_of(cell)
    return cell.kernel == "LuaJIT" and "luajit" or "lua5.4"
end

-- Each of the next three gives the words of a command.

function contenders.p3l(cell, count, runs)
    local words = { FOLDER .. cell.items .. "-host" }
    if cell.interface ~= "library" then
        local script = { SCRIPT, cell.kernel == "C" and "c" or "lua", cell.items }
        words = harness.concat(harness[cell.interface .. "_of"](vm_of(cell)), script)
    end
    return complete(words, cell, count, runs)
end

function contenders.plain(cell, count, runs)
    local words = { FOLDER .. cell.items .. "-loop" }
    if cell.kernel ~= "C" then
        local interpreter = harness[cell.interface .. "_of"](vm_of(cell))
        words = harness.concat(interpreter, { SCRIPT, "plain", cell.items })
    end
    return complete(words, cell, count, runs)
end

local function peer(cell, count, runs, chunk)
    local words = cell.kernel == "C" and { FOLDER .. cell.items .. "-loop" }
        or { "python3", "tests/bench/matrix/peer.py", cell.items }
    return complete(words, cell, count, runs, chunk)
end

function contenders.peer_name(cell)
    if cell.skeleton == "seq" or cell.skeleton == "scan" then
        return nil -- nothing in them runs at once
    elseif cell.kernel ~= "C" then
        return "multiprocessing"
    end
    return cell.source ~= "lines" and cell.source ~= "blocks" and "OpenMP" or nil
end

-- How many times fewer items a peer gets, so that it takes about as long as the others.
local FEWER = {
    chunked = { C = 1, Lua = 4, LuaJIT = 16 },
    natural = { C = 4, Lua = 200, LuaJIT = 800 },
}

local function add_peer(race, cell, count, runs, form, chunks)
    local fewer = cell.items == "arrays" and FEWER.chunked or FEWER[form]
    local few = math.max(math.min(count, 200), count / fewer[cell.kernel])
    few = contenders.round(cell, cell.items == "arrays" and count / fewer[cell.kernel] or few)
    local expected = select(2, harness.reporting(contenders.plain(cell, few, 1))())
    -- A chunk of reducevector counts vectors.
    local unit = cell.skeleton == "reducevector" and width_of(cell, few) or 1
    for _, chunk in ipairs(chunks) do
        local name = form .. " " .. chunk
        local size = math.ceil(math.min(chunk, few / 2) / unit)
        local run = harness.reporting(peer(cell, few, runs, size))
        race[name .. "#" .. name] = function()
            local seconds, checksum = run()
            assert(checksum == expected, ("the peer gave %s, not %s"):format(checksum, expected))
            return seconds * count / few, checksum
        end
    end
end

-- The seconds of `p3l` and `plain`, and of the peer item by item (`natural`) and with the best of
-- these chunk sizes (`chunked`).
function contenders.race(cell, count, runs, chunks)
    local race = {
        p3l = harness.reporting(contenders.p3l(cell, count, math.max(2, runs))),
        plain = harness.reporting(contenders.plain(cell, count, runs)),
    }
    if not contenders.peer_name(cell) then
        return harness.race(race)
    end
    add_peer(race, cell, count, runs, "natural", { 1 })
    add_peer(race, cell, count, runs, "chunked", chunks)
    local times = harness.race(race)
    times.natural, times.chunked = times["natural 1"], harness.best(times, "chunked")
    return times
end

return contenders
