-- A run's statistics as a table that ends with a verdict.
local parts = require("p3l.parts")
local text = require("p3l.text")
local verdict = require("p3l.verdict")
local waste = require("p3l.waste")

local MAX_LISTED_WORKERS = 8
local MAX_NAME_WIDTH = 40

local stats = { verdict = verdict.of, waiting = verdict.waiting }

local function row(name, workers, load, counts)
    return {
        name,
        workers,
        text.count(counts.items),
        text.count(counts.batches),
        text.bytes(counts.bytes),
        text.percent(load),
        text.duration(counts.busy),
        text.duration(counts.cpu),
        text.duration(counts.starved),
        text.duration(counts.blocked),
        text.count(counts.retries),
    }
end

-- All of a few; of many, the two extremes.
local function listed_workers(replicas)
    local listed, most, least = {}, 1, 1
    for i, replica in ipairs(replicas) do
        listed[i] = { index = i, label = "  worker " .. i }
        most = replica.busy > replicas[most].busy and i or most
        least = replica.busy <= replicas[least].busy and i or least
    end
    if #replicas > MAX_LISTED_WORKERS then
        return { { index = most, label = "  busiest" }, { index = least, label = "  least busy" } }
    end
    return #replicas > 1 and listed or {}
end

---A heading, then a row of cells for each stage and its workers.
---@param run table what p3l.stats() returns
---@return string[][]
function stats.rows(run)
    local rows = {
        {
            "stage",
            "workers",
            "items",
            "batches",
            "bytes",
            "load",
            "busy",
            "cpu",
            "starved",
            "blocked",
            "retries",
        },
    }
    local labels = parts.labels(run)
    for _, stage in ipairs(run.stages) do
        local workers = stage.started == stage.degree and text.count(stage.degree)
            or ("%d of %d"):format(stage.started, stage.degree)
        rows[#rows + 1] = row(
            text.clip(labels[stage], MAX_NAME_WIDTH),
            workers,
            verdict.load(stage, run),
            stage.total
        )
        for _, worker in ipairs(listed_workers(stage.replicas)) do
            local replica = stage.replicas[worker.index]
            rows[#rows + 1] = row(worker.label, "", replica.busy / run.elapsed, replica)
        end
    end
    return rows
end

---@param run table what p3l.stats() returns
---@return string
function stats.summary(run)
    return ("%s in %s (%s/s), seed %s; waited %s for the source and %s for the sink"):format(
        text.plural(run.drawn, "item"),
        text.duration(run.elapsed),
        text.count(run.elapsed > 0 and run.drawn / run.elapsed or 0),
        tostring(run.seed),
        text.duration(run.source_wait),
        text.duration(run.sink_wait)
    )
end

---@param run table what p3l.stats() returns
---@return string? # nil if no worker waited
function stats.describe_waiting(run)
    local charges = {}
    for i, charge in ipairs(verdict.waiting(run)) do
        local cause = text.clip(charge.cause, MAX_NAME_WIDTH)
        charges[i] = ("%s to %s"):format(text.duration(charge.seconds), cause)
    end
    return charges[1] and "waiting is charged: " .. table.concat(charges, "; ")
end

---@param run table what p3l.stats() returns
---@return string
function stats.format(run)
    local lines = { stats.summary(run), text.columns(stats.rows(run), { true }) }
    lines[#lines + 1] = stats.describe_waiting(run)
    lines[#lines + 1] = waste.describe(run, parts.labels(run))
    lines[#lines + 1] = verdict.of(run).sentence
    return table.concat(lines, "\n")
end

return stats
