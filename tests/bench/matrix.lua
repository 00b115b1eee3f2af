-- Every feature through every interface, on kernels that nothing was tuned on.
local harness = require "harness"
local cells = require "matrix.cells"
local contenders = require "matrix.contenders"

local FULL = (os.getenv("FULL") or "") ~= ""
-- How long p3l takes for "many" items.
local SECONDS = (FULL and 1.2 or 0.07) * harness.scale
local WORST = 15

local function seconds_of(words)
    return (harness.reporting(words)())
end

-- The items of a list are all in memory at once.
local function most_items(cell)
    if cell.source == "list" or cell.source == "array" or cell.sink == "list" then
        return cell.items == "arrays" and 500 or 5e6
    end
    return cell.source == "range" and 2 ^ 24 or math.huge
end

-- The count of items and of runs that fill the time.
local function calibrate(cell)
    local count = (cell.size == "ten" or cell.items == "arrays") and 10 or 10000
    while true do
        local seconds = math.max(seconds_of(contenders.p3l(cell, count, 2)),
            seconds_of(contenders.plain(cell, count, 1)) / 2)
        if cell.size == "ten" then
            return count, math.floor(math.max(2, math.min(200, SECONDS / seconds)))
        end
        local wanted = math.min(count * SECONDS / seconds, most_items(cell))
        if wanted <= 8 * count then
            return contenders.round(cell, wanted), 1
        end
        count = contenders.round(cell, math.min(wanted / 4, count * 30))
    end
end

local function chunks_for(cell)
    return cell.items == "arrays" and { 4 } or cell.size == "ten" and { 5 } or { 512, 8192 }
end

local function measure(cell)
    local count, runs = calibrate(cell)
    local times = contenders.race(cell, count, runs, chunks_for(cell))
    cell.count, cell.seconds, cell.to_loop = count, times.p3l, times.plain / times.p3l
    if times.natural then
        cell.to_natural, cell.to_chunked = times.natural / times.p3l, times.chunked / times.p3l
        cell.to_peer = math.min(cell.to_natural, cell.to_chunked)
    end
    local cpu
    cell.memory, cpu = harness.usage(contenders.p3l(cell, count, runs))
    if cell.size == "many" then
        cell.cpu = cpu / select(2, harness.usage(contenders.plain(cell, count, runs)))
    end
end

local function times(ratio)
    return ratio and harness.times(ratio) or ""
end

local function heading(title)
    print(("\n#### %s\n"):format(title))
    print("| program, kernel, interface, items, size | count | an item | loop | peer, natural"
        .. " | peer, chunked | CPU | memory |\n|---|--:|--:|--:|--:|--:|--:|--:|")
end

local function row(cell)
    print(("| %s | %s | %s | %s | %s | %s | %s | %s |"):format(cell.name, harness.count(cell.count),
        harness.duration(cell.seconds / cell.count), times(cell.to_loop), times(cell.to_natural),
        times(cell.to_chunked), times(cell.cpu), harness.bytes(cell.memory)))
    io.stdout:flush()
end

local function worst(title, measured, size, field)
    local ranked = {}
    for _, cell in ipairs(measured) do
        ranked[#ranked + 1] = cell.size == size and cell[field] and cell or nil
    end
    table.sort(ranked, function(a, b) return a[field] < b[field] end)
    for i = 1, math.min(#ranked, WORST) do
        if i == 1 then
            heading(title)
        end
        row(ranked[i])
    end
end

local tables, reasons = cells.tables(FULL)

print [[

### The matrix

"loop" and "peer" say how many times faster p3l is, on two workers that have started. The loop is
the plain sequential one in the kernel's language, so a C kernel with a Lua source or sink stands
beside a loop that is all C. The peer of a C kernel is an ordered OpenMP loop, which also makes its
items in parallel; that of a Lua kernel is Python's multiprocessing. A slow peer gets fewer items.
`seq` and `scan` have no peer, nor has a C kernel that reads a file. "CPU" is p3l's over the loop's,
start-up included, and "memory" is the peak of all of p3l's processes.

Cells are left out where:
]]
print("- " .. table.concat(reasons, "\n- "))

local measured, failures = {}, {}
for _, listed in ipairs(tables) do
    local title = listed.title
    for _, cell in ipairs(listed) do
        if harness.is_wanted(cell.name) then
            local ok, failure = pcall(measure, cell)
            harness.remove_scratch_files()
            if ok then
                if title then
                    heading(title)
                end
                title, measured[#measured + 1] = nil, cell
                row(cell)
            else
                failures[#failures + 1] = ("%s: %s"):format(cell.name, failure)
            end
        end
    end
end

if FULL then
    worst("The worst cells of ten items, beside the peer", measured, "ten", "to_peer")
end
worst("The worst cells beside the peer", measured, "many", "to_peer")
worst("The worst cells beside the loop", measured, "many", "to_loop")
assert(#failures == 0, "these cells failed:\n" .. table.concat(failures, "\n"))
