-- Speculation that came to nothing: what was computed, and never consumed.
local core = require("p3l.core")
local text = require("p3l.text")

local MOST_SAMPLES = 512

local waste = {}

--- Sets `wasted` in each stage: the items that it computed for results that nobody took. Behind a
--- stage that changes the number of items, this assumes that it does so evenly.
---@param run p3l.Stats
function waste.reckon(run)
    local used = run.taken -- of the results of the stage in hand
    for i = #run.stages, 1, -1 do
        local stage = run.stages[i]
        local items = stage.total.items
        local share = run.produced > 0 and run.consumed / run.produced or 0
        if run.consumed == run.drawn then
            share = 1
        elseif used then
            share = stage.produced > 0 and math.min(used / stage.produced, 1) or 0
        end
        stage.wasted = items - math.floor(items * share + 0.5)
        used = items > 0 and items - stage.wasted or used
    end
end

--- A line for the statistics of a run, or nil if it wasted nothing.
---@param run p3l.Stats
---@param labels table<p3l.StageStats, string>
---@return string?
function waste.describe(run, labels)
    local parts = {}
    for _, stage in ipairs(run.stages) do
        if (stage.wasted or 0) > 0 then
            parts[#parts + 1] = ("%s %s (%s)"):format(
                labels[stage],
                text.plural(stage.wasted, "item"),
                text.duration(stage.total.busy * stage.wasted / stage.total.items)
            )
        end
    end
    return parts[1]
        and ("%s computed and %s consumed; wasted work: %s"):format(
            text.plural(run.produced, "item"),
            text.count(run.consumed),
            table.concat(parts, ", ")
        )
end

---@class p3l.Sample
---@field time number seconds after `origin`
---@field counts table<string, p3l.ProcessCounts|{count: integer}>

--- Samples the observations whenever the program waits, ever more sparsely.
---@param origin number
---@return fun(): p3l.Sample[] finish takes a last one, and gives those that are not empty
function waste.record(origin)
    local readers = require("p3l.readers")
    local samples, interval, due = {}, 0.005, 0
    local function sample()
        local counts = {}
        for label, observed in pairs(readers.observations()) do
            counts[label] = readers.as_table(observed)
        end
        samples[#samples + 1] = next(counts) and { time = core.clock() - origin, counts = counts }
        if #samples == MOST_SAMPLES then
            for i = 1, MOST_SAMPLES do
                samples[i] = samples[2 * i]
            end
            interval = 2 * interval
        end
        due = core.clock() + interval
    end
    local feed = require("p3l.feeds").add({
        move = function()
            if core.clock() >= due then
                sample()
            end
            return false
        end,
    })
    return function()
        feed.move = nil
        sample()
        return samples
    end
end

return waste
