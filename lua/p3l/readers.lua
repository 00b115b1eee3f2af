-- Readers made of other sources: any source as a reader, a merge, and a stream that is counted.
local arguments = require("p3l.arguments")
local core = require("p3l.core")
local endpoints = require("p3l.endpoints")
local run = require("p3l.run")
local text = require("p3l.text")

local readers = {}

local VECTORS = { list = true, array = true, range = true }

local function identity(x)
    return x
end

---@param all table<any, p3l.Reader>
local function close_all(all)
    for _, reader in pairs(all) do
        reader:close()
    end
end

---@param source p3l.Source
---@return p3l.Reader? reader if it is one, or takes a run to read
---@return function? step otherwise
local function open(source)
    local kind, value, init = endpoints.source(source)
    if kind == "reader" or kind == "stream" then
        return value
    elseif kind == "function" then
        if init then
            init()
        end
        return nil, value
    elseif VECTORS[kind] then
        local position = 0
        return nil, function()
            position = position + 1
            return value[position]
        end
    end
    return run.execute(core.seq(identity), source, run.READER, nil, { quiet = true })
end

local reader_rule = {
    wanted = "a reader",
    test = function(value)
        local class = getmetatable(value)
        return class == "p3l.reader" or class == "p3l.stream"
    end,
}

--- A reader of any source. A function may also give `nil, "timeout"`, as `recv(0)` does, and is
--- then asked again when another reader may have changed. The reader closes with itself those
--- that are in the table `upstream` by then.
---@param source p3l.Source
---@param upstream? table<any, p3l.Reader>
---@return p3l.Reader
function readers.reader(source, upstream)
    for _, other in pairs(arguments.check("reader", "upstream", upstream or {}, arguments.table)) do
        arguments.check("reader", "each value in upstream", other, reader_rule)
    end
    local inner, step = open(source)
    if inner and not upstream then
        return inner
    end
    return core.derive({
        step = step or function()
            return assert(inner):recv(0)
        end,
        on_close = function()
            close_all({ inner })
            close_all(upstream or {})
        end,
    })
end

--- The items of all the readers as they come, taking from each in turn.
---@param sources p3l.Source[]
---@return p3l.Reader
function readers.merge(sources)
    local all, open_ones, turn = {}, {}, 0
    -- A last `s:stream(...)` in the list adds the values that a `for` loop wants, after a gap.
    for i, source in ipairs(arguments.check("merge", "the readers", sources, arguments.table)) do
        all[i] = readers.reader(source)
        open_ones[i] = all[i]
    end
    local function step()
        for _ = 1, #open_ones do
            turn = turn % #open_ones + 1
            local item, why = open_ones[turn]:recv(0)
            if item ~= nil then
                return item
            elseif why == "closed" then
                table.remove(open_ones, turn)
                turn = turn - 1
            end
        end
        return nil, open_ones[1] and "timeout"
    end
    return readers.reader(step, all)
end

--- The same stream, whose items are counted under `label` as they are taken.
---@param label string
---@param source p3l.Source
---@return p3l.Reader
function readers.observe(label, source)
    arguments.check("observe", "the label", label, arguments.text)
    local observed = readers.reader(source, {})
    core.count(observed, "count:" .. label)
    return observed
end

---@class p3l.ProcessCounts
---@field sent integer to it
---@field taken integer by it
---@field produced integer by it
---@field consumed integer from it
---@field count? integer of streams that have the same label

---@param observed integer|p3l.ProcessCounts
---@return table<string, integer>
function readers.as_table(observed)
    return type(observed) == "table" and observed or { count = observed }
end

local Observations = {}

---@param observations table<string, integer|p3l.ProcessCounts>
---@return string
function Observations.__tostring(observations)
    local labels = {}
    for label in pairs(observations) do
        labels[#labels + 1] = label
    end
    table.sort(labels)
    local rows = { { "observed", "items", "sent", "taken", "produced", "consumed", "wasted" } }
    for _, label in ipairs(labels) do
        local counts, row = readers.as_table(observations[label]), { text.clip(label, 40) }
        for i, field in ipairs({ "count", "sent", "taken", "produced", "consumed" }) do
            row[i + 1] = counts[field] and text.count(counts[field]) or ""
        end
        row[7] = counts.produced and text.count(counts.produced - counts.consumed) or ""
        rows[#rows + 1] = row
    end
    return text.columns(rows, { true })
end

--- By label: the items taken from an observed stream, or the four counts of an observed process.
---@return table<string, integer|p3l.ProcessCounts>
function readers.observations()
    local by_label = {}
    for name, count in pairs(core.counters()) do
        local field, label = name:match("^(%l+):(.*)$")
        by_label[label] = by_label[label] or {}
        by_label[label][field] = count
    end
    for label, counts in pairs(by_label) do
        if counts.consumed then
            counts.taken, counts.produced = counts.taken or 0, counts.produced or 0
        else
            by_label[label] = counts.count
        end
    end
    return setmetatable(by_label, Observations)
end

return readers
